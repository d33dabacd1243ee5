"""Keeps a model from answering while it is half old and half new."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any


class Updates:
    """After an update has failed, a model is whole again once each of its packed matrices was written."""

    def __init__(self, matrices: Mapping[Any, set[int]]) -> None:
        """Each plan comes with the first rows of its matrices."""
        self._matrices = weakref.WeakKeyDictionary({plan: rows for plan, rows in matrices.items() if rows})
        self._stale: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
        self._cause = ""

    def note_write(self, plan: object, row: int) -> None:
        if (rows := self._stale.get(plan)) is not None:
            rows.discard(row)
            if not rows:
                del self._stale[plan]

    def note_failure(self, error: BaseException) -> None:
        self._cause = f"{type(error).__name__}: {error}"
        self._stale.update({plan: set(rows) for plan, rows in self._matrices.items()})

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
