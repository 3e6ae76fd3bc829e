"""Lists of names on a command line."""

from collections.abc import Iterable


def split_names(values: Iterable[str] | None) -> list[str]:
    """The names in a repeatable option, each use of which may list several with commas.

    >>> split_names(["age, sex", "site"])
    ['age', 'sex', 'site']
    """
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
