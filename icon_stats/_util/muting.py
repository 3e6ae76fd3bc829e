"""Ignoring a library's warnings without touching those of other threads."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import get_ident
from typing import Any


class _OwnMessages:
    """Stands in a filter for the pattern of messages, and matches in one thread only."""

    pattern = "(?!)"  # A library that rebuilds the filters elsewhere gets one that matches nothing.

    def __init__(self, start: str) -> None:
        self.start = start
        self.thread: int | None = get_ident()

    def match(self, message: str) -> bool:
        return self.thread == get_ident() and message.startswith(self.start)


@contextmanager
def muted(start: str = "") -> Iterator[None]:
    """Ignore the calling thread's warnings, or those whose text begins with `start`.

    `warnings.catch_warnings` acts on all threads, and two that overlap restore each other's
    filters, which can leave every warning switched off for good.
    """
    messages = _OwnMessages(start)
    rule = ("ignore", messages, Warning, None, 0)
    filters: Any = warnings.filters
    filters.insert(0, rule)
    try:
        yield
    finally:
        messages.thread = None  # Another thread may have copied the list.
        with suppress(ValueError):
            filters.remove(rule)
