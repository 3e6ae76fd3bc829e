"""Turning a user's names into figure text that stays text and fits."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from icon_stats._util.errors import muted

SMALL, BODY, TITLE = 7.0, 8.0, 9.0
"""Font sizes, in points."""

LINE = BODY * 1.3 / 72
"""The height of a line of body text, in inches."""

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties that keep matplotlib from reading ``$`` or ``_`` as markup."""

# Text snaps to whole pixels on a screen, which can make it wider than its outline.
_HINTING = 1.1
_BREAKS = " _./-"


def text_width(text: str, size: float = BODY) -> float:
    """The width in inches of the longest line of `text`."""
    return _measured(text, size, findfont(FontProperties()))


@lru_cache(maxsize=4096)
def _measured(text: str, size: float, font_file: str) -> float:
    font = FontProperties(fname=font_file, size=size)
    with muted("Glyph"):  # drawing will warn of it
        points = max(
            text_to_path.get_text_width_height_descent(line, font, False)[0]
            for line in text.split("\n")
        )
    return float(points) * _HINTING / 72


def label(name: object, width: int = 34, lines: int = 2) -> str:
    """`name` on at most `lines` lines of `width` characters, less its middle if need be.

    >>> label("left_hippocampus_volume", width=18)
    'left_hippocampus_\\nvolume'
    >>> label("left_hippocampus_volume", width=12, lines=1)
    'left_h…olume'
    """
    text = printable(name)
    words = re.findall(rf"[^{_BREAKS}]{{1,{width - 1}}}[{_BREAKS}]?|.", text)
    wrapped = [""]
    for word in words:
        if len((wrapped[-1] + word).rstrip()) > width:
            wrapped.append("")
        wrapped[-1] += word
    if len(wrapped) > lines:
        # The end is kept because names tend to differ there: "encoder.layer.11.output".
        rest = "".join(wrapped[lines - 1 :])
        start = rest[: width // 2] if lines == 1 else ""
        last = rest if len(rest) <= width else f"{start}…{rest[len(start) + 1 - width :]}"
        wrapped[lines - 1 :] = [last]
    return "\n".join(line.strip() for line in wrapped)


def printable(name: object) -> str:
    """`name` on one line, without the characters that neither a font nor XML can hold."""
    kept = (" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in str(name))
    return " ".join("".join(kept).split())


def labels(names: Iterable[object], width: int = 34, lines: int = 2) -> list[str]:
    """Labels for `names` that can be told apart, however they had to be shortened."""
    whole = [printable(name) for name in names]
    texts = [label(name, width, lines) for name in whole]
    counts = Counter(texts)
    alike = [i for i, text in enumerate(texts) if counts[text] > 1]
    common = os.path.commonprefix([whole[i] for i in alike])  # noqa: RUF071
    cut = len(re.sub(f"[^{_BREAKS}]*$", "", common))
    if cut and len({whole[i] for i in alike}) > 1:
        for i in alike:
            texts[i] = label("…" + whole[i][cut:], width, lines)
    counts = Counter(texts)
    return [f"{text} [{i}]" if counts[text] > 1 else text for i, text in enumerate(texts, 1)]


def fitted_label(name: object, inches: float, size: float, lines: int = 3) -> str:
    """`name`, wrapped so that it is no wider than `inches`."""
    width = max(4, int(inches * 72 / size / 0.5))
    while text_width(text := label(name, width, lines), size) > inches and width > 4:
        width -= 1
    return text


def height(texts: Iterable[str]) -> float:
    """The height in inches of the tallest of `texts`."""
    return LINE * max(text.count("\n") + 1 for text in texts)


class BoxedText(Text):
    """The first of several wordings that fits a box, or nothing.

    The choice is made on drawing, since the size of a caller's axes is not known before.
    """

    def __init__(
        self,
        center: tuple[float, float],
        box: tuple[float, float],
        wordings: list[str],
        **style: Any,
    ) -> None:
        x, y = center
        super().__init__(x, y, wordings[-1], ha="center", va="center", **LITERAL, **style)
        self.set_fontsize(SMALL)
        self.set_linespacing(1.1)
        self.set_in_layout(False)
        self._box = box
        self._wordings = [
            (text, text_width(text, SMALL), (text.count("\n") + 1) * SMALL * 1.15 / 72)
            for text in wordings
        ]

    def draw(self, renderer: RendererBase) -> None:
        origin, corner = self.get_transform().transform([(0, 0), self._box])
        wide, tall = abs(corner - origin) / renderer.points_to_pixels(72)
        fitting = (text for text, w, h in self._wordings if w + 0.015 <= wide and h <= tall)
        self.set_text(next(fitting, ""))
        super().draw(renderer)
