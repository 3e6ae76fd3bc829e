"""Options that several public functions take, each declared once with its default and help.

A function takes them as ``**shared: Unpack[SomeTypedDict]``, which type checkers read, and
`with_keywords` shows them to ``help()``, from which the command line and R take them in turn.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Keyword:
    """The metadata of a TypedDict's key. `kind` is its type as a docstring gives it."""

    default: Any
    kind: str
    help: str


def defaults_of(keywords: Any) -> dict[str, Any]:
    """The default of each key of a TypedDict."""
    return {name: keyword.default for name, (_, keyword) in _declared(keywords).items()}


def _declared(keywords: Any) -> dict[str, tuple[Any, Keyword]]:
    return {k: get_args(hint) for k, hint in get_type_hints(keywords, include_extras=True).items()}


def with_keywords(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Spell out the last parameter in the signature and the docstring, and fill in its defaults."""
    signature = inspect.signature(function)
    *own, shared = signature.parameters.values()
    (keywords,) = get_args(shared.annotation)
    declared, defaults = _declared(keywords), defaults_of(keywords)
    own += [
        inspect.Parameter(name, shared.KEYWORD_ONLY, default=keyword.default, annotation=hint)
        for name, (hint, keyword) in declared.items()
    ]

    @functools.wraps(function)
    def checked(*args: Any, **given: Any) -> _Result:
        for name in given.keys() - {parameter.name for parameter in own}:
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        return function(*args, **(defaults | given))

    entries = "".join(
        f"\n{name} : {keyword.kind}\n{textwrap.indent(textwrap.fill(keyword.help, 92), '    ')}"
        for name, (_, keyword) in declared.items()
    )
    text = inspect.getdoc(function) or ""
    checked.__doc__ = re.sub(r"(?=\n\nReturns\n---)", lambda _: entries, text, count=1)
    checked.__signature__ = signature.replace(parameters=own)  # type: ignore[attr-defined]
    return checked
