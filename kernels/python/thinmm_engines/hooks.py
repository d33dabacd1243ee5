"""Wraps an engine's functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

Around = Callable[..., Any]  # Gets the wrapped function, then its arguments.


def wrap(owner: Any, name: str, around: Around) -> None:
    """Of a module, a class or one object."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    setattr(owner, name, wrapper)


@contextlib.contextmanager
def wrapped(owner: type, name: str, around: Around) -> Iterator[None]:
    """Of a class that defines the method itself, until the block ends."""
    original = vars(owner)[name]
    wrap(owner, name, around)
    try:
        yield
    finally:
        setattr(owner, name, original)
