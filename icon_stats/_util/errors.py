"""Errors, warnings, and the wording that they share."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType

_PACKAGE = Path(__file__).parents[1]


class IconError(Exception):
    """Any refusal by icon_stats. Where the input is at fault it is a ``ValueError`` too."""


class InputError(IconError, ValueError):
    """The input is at fault. The message names the place, what was found, and the way out."""


class MissingExtraError(IconError, ImportError):
    """An optional dependency is not installed."""


class IconWarning(UserWarning):
    """Something that may change how a result reads. It stands in the result's notes too."""


def warn(message: str) -> None:
    """Issue an `IconWarning` that points at the first caller outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IconWarning, stacklevel=level)


class Notes:
    """The remarks gathered during one call, each once, for the result's summary."""

    def __init__(self) -> None:
        self._texts: dict[str, None] = {}

    def add(self, text: str) -> None:
        """Record a remark."""
        self._texts[text] = None

    def warn(self, text: str) -> None:
        """Record a remark and issue it as a warning."""
        if text not in self._texts:
            self.add(text)
            warn(text)

    def texts(self) -> tuple[str, ...]:
        """The remarks in the order they were made."""
        return tuple(self._texts)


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
