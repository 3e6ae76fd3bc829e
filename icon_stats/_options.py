"""Checks of the options that several public functions share."""

import secrets
from numbers import Integral

import numpy as np

from icon_stats._errors import InputError


def check_flag(name: str, value: object) -> bool:
    """Refuse text such as "False", which would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_count(name: str, value: object, least: int = 0) -> int:
    """A whole number of at least `least`. It may come as a float, as it does from R."""
    if (
        isinstance(value, Integral | float)
        and not isinstance(value, bool)
        and float(value).is_integer()
        and int(value) >= least
    ):
        return int(value)
    raise InputError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def choose_seed(seed: object) -> int:
    """The user's seed, or a new one that is short enough to type and fits an R integer."""
    return secrets.randbelow(2**31 - 1) if seed is None else check_count("seed", seed)
