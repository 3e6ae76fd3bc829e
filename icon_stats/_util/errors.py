"""Errors, warnings, and the wording that they share.

A message holds the options and functions that it names as data, for each front end to spell.
"""

import difflib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from threading import get_ident
from types import FrameType, ModuleType
from typing import Any, SupportsInt

_PACKAGE = Path(__file__).parents[1]
# Invisible, and escaped by repr(), so a quoted name holds neither.
_OPEN, _CLOSE = "\u2062", "\u2063"


def private(text: str) -> str:
    """Mark a row's id or value in a message, so that a file for others can leave it out.

    >>> note = unmarked(f"One row is odd: {private(repr('P07'))}.")
    >>> note, note.shareable()
    ("One row is odd: 'P07'.", 'One row is odd: [withheld].')
    """
    return f"{_OPEN}{text.replace(_OPEN, '').replace(_CLOSE, '')}{_CLOSE}"


class Note(str):
    """A message that knows which of its parts are `private`."""

    marked: str

    def shareable(self) -> str:
        return re.sub(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}", "[withheld]", self.marked)


def unmarked(text: str) -> str:
    """A message as the user sees it: a `Note`, if a part of it is private."""
    if _OPEN not in text:
        return text
    note = Note(text.replace(_OPEN, "").replace(_CLOSE, ""))
    note.marked = text
    return note


class IconError(Exception):
    """Any refusal by icon_stats. Where the input is at fault it is a ``ValueError`` too."""

    def __init__(self, message: object = "") -> None:
        super().__init__(unmarked(str(message)))


class InputError(IconError, ValueError):
    """The input is at fault. The message names the place, what was found, and the way out."""


class MissingExtraError(IconError, ImportError):
    """An optional dependency is not installed."""


class IconWarning(UserWarning):
    """Something that may change how a result reads. It stands in the result's notes too."""


class Notes:
    """The remarks of one call, each once. Gathering them has no side effect: see `warned`."""

    def __init__(self, whole: "Notes | None" = None) -> None:
        self._is_warning: dict[str, bool] = {}
        self._whole = whole

    def add(self, text: str, *, warning: bool = False) -> None:
        """Record a remark."""
        text = unmarked(text)
        self._is_warning[text] = warning or self._is_warning.get(text, False)
        if self._whole is not None:
            self._whole.add(text, warning=warning)

    def warn(self, text: str) -> None:
        """Record a remark that may change a conclusion."""
        self.add(text, warning=True)

    def include(self, other: "Notes") -> None:
        """Record all the remarks of `other`."""
        for text, warning in other._is_warning.items():
            self.add(text, warning=warning)

    def part(self) -> "Notes":
        """The notes of one analysis among several. Its remarks are recorded here too."""
        return Notes(self)

    def texts(self) -> tuple[str, ...]:
        """The remarks in the order they were made."""
        return tuple(self._is_warning)

    def warnings(self) -> tuple[str, ...]:
        """Those that `warn` recorded."""
        return tuple(text for text, warning in self._is_warning.items() if warning)


@contextmanager
def warned() -> Iterator[Notes]:
    """A public function's notes. Their warnings are issued as it ends, since one may explain an
    error too, and point at the first caller outside the package."""
    notes = Notes()
    try:
        yield notes
    finally:
        # Above this generator stands contextlib's frame.
        frame: FrameType | None = sys._getframe(2)
        level = 3
        while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
            frame, level = frame.f_back, level + 1
        for text in notes.warnings():
            warnings.warn(text, IconWarning, stacklevel=level)


def quoted(items: Iterable[object], limit: int = 5) -> str:
    """List names for a message.

    >>> quoted("abcd", limit=2)
    "'a', 'b' and 2 more"
    """
    names = [repr(str(item)) for item in items]
    if len(names) > limit:
        names = [*names[:limit], f"{len(names) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def unknown_name(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, suggesting the nearest.

    >>> print(unknown_name("column", "Agee", ["age", "sex"]))
    There is no column 'Agee'. Did you mean 'age'?
    """
    names = [str(item) for item in known]
    folded = {item.casefold(): item for item in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[nearest[0]]!r}?" if nearest else f"Found: {quoted(names, 10)}."
    return InputError(f"There is no {what} {str(name)!r}. {hint}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which could not be imported ({error}). Install it with "
            f'`pip install ".[{extra}]"` in your clone of icon_stats.'
        ) from error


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


class Dialect:
    """Python's spelling. The command line and R each have a subclass."""

    def option(self, name: str, value: object) -> str:
        return f"{name}=" if value is ... else f"{name}={value!r}"

    def function(self, name: str) -> str:
        return name

    def position(self, index: int) -> str:
        return f"{index} (counting from 0)"

    def phrase(self, python: str, r: str | None, shell: str | None) -> str:
        return python


_spoken = [Dialect()]


@contextmanager
def speaking(dialect: Dialect) -> Iterator[None]:
    """Spell every message of this process, its threads included, in a front end's way."""
    _spoken.append(dialect)
    try:
        yield
    finally:
        _spoken.remove(dialect)


def arg(name: str, value: object = ...) -> str:
    """An option, alone or with a value.

    >>> print(arg("id"), arg("categorical", ["site"]))
    id= categorical=['site']
    """
    return _spoken[-1].option(name, value)


def call(name: str) -> str:
    """A public function or method, such as ``ood_test`` or ``to_frame()``."""
    return _spoken[-1].function(name)


def position(index: SupportsInt) -> str:
    """The place of a row or a column, given from 0."""
    return _spoken[-1].position(int(index))


def phrase(python: str, *, r: str | None = None, shell: str | None = None) -> str:
    """Advice that differs between the front ends. Python's stands in for any that is not given."""
    return _spoken[-1].phrase(python, r, shell)
