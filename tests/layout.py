"""Finding text that overlaps, is cut off, or has squeezed the axes, from its drawn extents."""

from unittest import mock

import numpy as np
from matplotlib.text import Text


def drawn_texts(figure):
    """Each piece of text that a drawing of `figure` puts on the page."""
    seen = {}
    draw = Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            seen[id(text)] = text

    with mock.patch.object(Text, "draw", record):
        figure.draw_without_rendering()
    return list(seen.values())


def layout_faults(figure):
    texts = drawn_texts(figure)
    boxes = np.array([text.get_window_extent().extents for text in texts])
    faults = []
    outside = (boxes[:, :2] < -0.5).any(axis=1) | (boxes[:, 2:] > figure.bbox.p1 + 0.5).any(axis=1)
    faults += [f"cut off: {texts[i].get_text()!r}" for i in np.flatnonzero(outside)]
    shared = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(
        boxes[:, None, :2], boxes[:, :2]
    )
    for i, j in np.argwhere(np.triu((shared > 0.5).all(axis=2), k=1)):
        faults.append(f"overlap: {texts[i].get_text()!r} and {texts[j].get_text()!r}")
    legends = figure.legends + [ax.get_legend() for ax in figure.axes if ax.get_legend()]
    for ax in figure.axes:
        if ax.bbox.width < 1.5 * figure.dpi or ax.bbox.height < 0.2 * figure.dpi:
            faults.append(f"squeezed: {ax.bbox.size / figure.dpi} inches")
        if any(legend.get_window_extent().overlaps(ax.bbox) for legend in legends):
            faults.append("a legend covers the data")
    return faults
