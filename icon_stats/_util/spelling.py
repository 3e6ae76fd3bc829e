"""How a message names an option, a function or a row.

A message gives these as data, and the front end that is in use spells them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import SupportsInt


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
