"""Checks of the options that several public functions share."""

import os
import secrets
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path

import numpy as np

from icon_stats._util.errors import InputError, arg, phrase

_SEEDS = 2**31 - 1
# More would only fill the memory: the error from sampling is negligible long before.
_MOST = {"n_boot": 1_000_000, "n_perm": 10_000_000, "n_orders": 1_000_000}


def _named(subject: str) -> str:
    """The subject of a sentence: an option's bare name as the front end spells it, or a phrase."""
    return arg(subject).rstrip("= ") if subject.isidentifier() else subject


def check_flag(name: str, value: object) -> bool:
    """Refuse text such as "False", which would count as true."""
    if not isinstance(value, bool | np.bool_):
        flags = phrase("True or False", r="TRUE or FALSE")
        raise InputError(f"{_named(name)} must be {flags}; got {value!r}.")
    return bool(value)


def check_count(name: str, value: object, least: int = 0, most: float = np.inf) -> int:
    """A whole number of at least `least`. It may come as a float, as it does from R."""
    if (
        isinstance(value, Integral | float)
        and not isinstance(value, bool)
        and (isinstance(value, Integral) or value.is_integer())
        and int(value) >= least
    ):
        if int(value) > (most := _MOST.get(name, most)):
            raise InputError(f"{_named(name)} can be at most {most:,}; got {value!r:.30}.")
        return int(value)
    raise InputError(f"{_named(name)} must be a whole number, {least} or more; got {value!r}.")


def choose_seed(seed: object) -> int:
    """The user's seed, or one that is short enough to type and fits an R integer.

    A NumPy generator gives up one number, so that the result can record a seed that repeats it.
    """
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(_SEEDS))
    return secrets.randbelow(_SEEDS) if seed is None else check_count("seed", seed)


def check_path(name: str, value: object) -> Path:
    """A file's or folder's path, with ``~`` expanded."""
    if not isinstance(value, str | os.PathLike) or value == "" or "\0" in str(value):
        raise InputError(f"{_named(name)} must be a path; got {value!r:.60}.")
    return Path(os.path.expanduser(value))  # noqa: PTH111 (Path's own raises on "~$cohort.xlsx")


def check_between(option: str, value: object, low: float = 0, high: float = np.inf) -> float:
    """A number strictly between two others."""
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    limits = [f" above {low:g}"] * (low > -np.inf) + [f" below {high:g}"] * (high < np.inf)
    raise InputError(f"{_named(option)} must be a number{' and'.join(limits)}; got {value!r}.")


def check_choice(option: str, value: object, choices: Sequence[str]) -> None:
    """One of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{_named(option)} must be {' or '.join(map(repr, choices))}, not {value!r}."
        )
