"""A sheet of the images that show a pattern or a concept most."""

from typing import Any

from matplotlib.figure import Figure

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError
from icon_stats.data.ids import id_text
from icon_stats.display.canvas import Canvas
from icon_stats.display.labels import LITERAL, SMALL, fitted_label
from icon_stats.patterns.result import End, Exploration
from icon_stats.patterns.thumbnails import thumbnails

_COLUMNS = 5
_MOST_IMAGES = 100
_CELL, _GAP, _CAPTION = 1.25, 0.06, 0.32  # inches


def contact_sheet(result: Exploration, name: str, images: Any, n: int, end: End) -> Figure:
    """The images in rows, the most extreme first, each with its id and score."""
    if check_count("n", n, 1) > _MOST_IMAGES:
        raise InputError(f"A sheet holds at most {_MOST_IMAGES} images; got n={n}.")
    ids = result.top_rows(name, n, end=end)
    n_rows = result.nobs + result.n_dropped
    pictures = thumbnails(images, list(ids), result.positions.loc[ids].tolist(), n_rows)
    scores = result.scores(name).loc[ids]

    columns = _COLUMNS if len(ids) <= 30 else 2 * _COLUMNS
    tall = _CELL * min(max(p.shape[0] / p.shape[1] for p in pictures), 1.5)
    across, down = _CELL + _GAP, tall + _CAPTION
    size = (across * columns, down * -(-len(ids) // columns))
    canvas = Canvas(None, size)
    axes = canvas.axes[0]
    for at, (label, score, picture) in enumerate(zip(ids, scores, pictures, strict=True)):
        middle, top = (at % columns + 0.5) * across, at // columns * down
        height, width = picture.shape[:2]
        zoom = min(_CELL / width, tall / height)
        box = (middle - zoom * width / 2, middle + zoom * width / 2, top + zoom * height, top)
        axes.imshow(picture, "gray", vmin=0, vmax=1, extent=box, aspect="auto")
        caption = f"{fitted_label(id_text(label), _CELL, SMALL, 1)}\n{score:+.2f}"
        axes.text(middle, box[2] + 0.03, caption, ha="center", va="top", size=SMALL, **LITERAL)
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    canvas.title(axes, f"The {len(ids)} rows that score {end}est on {name}")
    return canvas.finish()
