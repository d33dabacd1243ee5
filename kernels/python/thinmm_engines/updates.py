"""Keeps a model from answering while it is half old and half new."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any


class Updates:
    """After an update has failed, a model is whole again once each of its packed weights was written."""

    def __init__(self, plans: Iterable[object] = ()) -> None:
        self._plans = weakref.WeakSet(plans)
        self._stale: weakref.WeakSet[object] = weakref.WeakSet()
        self._cause = ""

    def note_write(self, plan: object) -> None:
        self._stale.discard(plan)

    def note_failure(self, error: BaseException) -> None:
        self._cause, self._stale = f"{type(error).__name__}: {error}", self._plans.copy()

    def around_update(self, update: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return update(*args, **kwargs)
        except BaseException as error:
            self.note_failure(error)
            raise

    def around_step(self, step: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self._stale:
            raise RuntimeError(
                "thinmm refuses to serve: a weight update failed, so the model is partly old and partly new. Load a "
                f"whole checkpoint before the next request, or restart from it. The failure: {self._cause}"
            )
        return step(*args, **kwargs)
