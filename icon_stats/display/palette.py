"""Which concepts get a colour of their own, and which colour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import is_color_like, to_hex, to_rgb
from matplotlib.typing import ColorType

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError, quoted, unknown_name

COLORS = (
    "#332288",
    "#cc6677",
    "#88ccee",
    "#ddcc77",
    "#117733",
    "#882255",
    "#44aa99",
    "#999933",
    "#aa4499",
)
"""Paul Tol's "muted" scheme, made to be told apart with any common colour blindness."""

LABELLED = 0.05
"""A share above this is labelled, and its concept is never merged with others."""

_VISIBLE = 0.01
_PATTERNS = (("", "o"), ("////", "s"), ("....", "^"))


@dataclass(frozen=True)
class Style:
    """How a concept is drawn. Beyond nine, colours return with another hatch and marker."""

    color: str
    hatch: str = ""
    marker: str = "o"

    def fill(self) -> dict[str, Any]:
        """The properties of a patch in this style."""
        edge = "#999999" if self.color == "#ffffff" else "white"
        return {"facecolor": self.color, "edgecolor": edge, "hatch": self.hatch, "linewidth": 0.5}

    @property
    def ink(self) -> str:
        """Black or white, whichever reads better on the colour."""
        luminance = np.dot(np.array(to_rgb(self.color)) ** 2.2, [0.2126, 0.7152, 0.0722])
        return "black" if luminance > 0.18 else "white"


UNEXPLAINED_STYLE = Style("#dddddd")
OTHERS_STYLE = Style("#ffffff", hatch="xxxx")
PLAIN_STYLE = Style("#555555")

_STYLES = [Style(color, *pattern) for pattern, color in product(_PATTERNS, COLORS)]


def palette(
    tables: Sequence[pd.DataFrame],
    top: int | None = None,
    colors: Mapping[str, ColorType] | None = None,
) -> dict[str, Style]:
    """The style of each concept to be drawn by itself, from tables of concepts by layers.

    The first table picks first, so a result keeps its colours whatever stands beside it.
    """
    peaks = [ranked(table) for table in tables]
    given = _given_styles(colors, [str(name) for peak in peaks for name in peak.index])
    first = peaks[0]
    overall = ranked(pd.concat(peaks, axis=1))
    leading = first if len(first) <= len(COLORS) else first[first >= _VISIBLE][: len(COLORS)]
    order = [*leading.index, *first[first > LABELLED].index, *overall.index]
    if top is not None:
        if (top := check_count("top", top, 1)) > len(_STYLES):
            raise InputError(
                f"top can be at most {len(_STYLES)}: no more colours can be told apart."
            )
        chosen = set(overall.index[:top])
    elif len(overall) <= len(COLORS):
        chosen = set(overall.index)
    else:
        chosen = {*leading.index, *overall[overall > LABELLED].index, *given, first.index[0]}
    taken = {style.color for style in given.values()}
    free = (style for style in _STYLES if style.hatch or style.color not in taken)
    names = [name for name in dict.fromkeys(order) if name in chosen]
    styles = {name: given.get(name) or next(free, None) for name in names}
    return {name: style for name, style in styles.items() if style}


def in_turn(count: int) -> list[Style]:
    """Styles for `count` things in a fixed order. Those beyond the 27th look alike."""
    return [*_STYLES, *[OTHERS_STYLE] * (count - len(_STYLES))][:count]


def ranked(table: pd.DataFrame) -> "pd.Series[float]":
    """Each concept's largest value in any column, in falling order."""
    return table.fillna(0).max(axis=1).sort_values(ascending=False, kind="stable")


def category_of(
    categories: Mapping[str, str | Sequence[str]], concepts: Sequence[str]
) -> dict[str, str]:
    """Each concept's category. A concept in none is a category by itself."""
    if not isinstance(categories, Mapping):
        raise InputError(
            "categories must map each category to its concepts, as in "
            f"{{'scanner': ['site', 'coil']}}; found a {type(categories).__name__}."
        )
    found: dict[str, str] = {}
    for category, members in categories.items():
        for name in map(str, members if pd.api.types.is_list_like(members) else [members]):
            if name not in concepts:
                hint = "Give each category its concepts, as in {'scanner': ['site', 'coil']}."
                raise InputError(f"{unknown_name('concept', name, concepts)} {hint}")
            if found.setdefault(name, str(category)) != str(category):
                raise InputError(
                    f"{name!r} is in the categories {quoted([found[name], category])}. Keep one."
                )
    return {name: found.get(name, name) for name in concepts}


def _given_styles(colors: Mapping[str, ColorType] | None, names: list[str]) -> dict[str, Style]:
    if colors is None:
        return {}
    if not isinstance(colors, Mapping):
        raise InputError("colors must map names to colours, as in {'site': 'orange'}.")
    for name, color in colors.items():
        if not is_color_like(color):
            raise InputError(f"{color!r}, given for {name!r}, is not a colour matplotlib knows.")
    # Unknown names are let through, so that one mapping can serve results that differ.
    given = {name: Style(to_hex(color)) for name, color in colors.items() if name in names}
    if colors and not given:
        raise unknown_name("concept or category", next(iter(colors)), names)
    return given
