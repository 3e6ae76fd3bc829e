"""The figures of an exploration and of leaks, with the user's images in whatever form."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import zoom

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError, arg, call
from icon_stats.core.types import Floats
from icon_stats.data.ids import id_text, index_labels
from icon_stats.data.layers.layer import as_numbers
from icon_stats.data.nifti.scans import is_image_name
from icon_stats.display.canvas import GRID, Canvas, row_pitch, set_rows
from icon_stats.display.labels import BODY, LITERAL, SMALL, fitted_label, label, labels
from icon_stats.display.palette import COLORS, in_turn
from icon_stats.networks.pictures import as_shown, read_image
from icon_stats.patterns.result import End, Exploration

_MOST_IMAGES, _LONGEST_SIDE = 100, 320
_CELL, _GAP, _CAPTION = 1.25, 0.06, 0.32  # inches
_FILLS = {
    "Repeats in both halves": {"facecolor": COLORS[0], "edgecolor": COLORS[0]},
    "Does not repeat": {"facecolor": "white", "edgecolor": "#777777"},
}


def pattern_shares(result: Exploration, ax: Axes | None) -> Figure:
    """A bar for each pattern."""
    table = result.to_frame()
    ticks = labels(table["pattern"]) or ["no pattern"]
    canvas = Canvas(ax, (3.6, row_pitch(ticks) * len(ticks) + 0.1))
    axes = canvas.axes[0]
    rows = set_rows(axes, ticks)[: len(table)]
    for repeats, fill in zip((True, False), _FILLS.values(), strict=True):
        chosen = (table["repeats"] == repeats).to_numpy()
        axes.barh(rows[chosen], table["share"][chosen], 0.7, linewidth=0.8, **fill)  # type: ignore[arg-type]
    axes.grid(axis="x", **GRID)
    axes.set_xlabel("Share of the layer's variance", fontsize=BODY)
    canvas.title(axes, f"Patterns that no concept names, in {result.layer}")
    return canvas.finish([Patch(**fill) for fill in _FILLS.values()], list(_FILLS))  # type: ignore[arg-type]


def pattern_rows(
    result: Exploration, x: str | None, y: str | None, color: str | None, ax: Axes | None
) -> Figure:
    """A point for each row."""
    free = iter(name for name in result.shares.index if name not in (x, y))
    x, y = x or next(free, None), y or next(free, None)
    if x is None or y is None:
        raise InputError(f"There are fewer than two patterns. Name {arg('x')} and {arg('y')}.")
    across, up = result.scores(x).to_numpy(), result.scores(y).to_numpy()
    color = color or result.outcome or str(result.concepts.columns[0])
    values = result.scores(color)
    if color in result.concepts and result.concepts[color].notna().all():
        values = result.concepts[color]

    canvas = Canvas(ax, (4.0, 3.4))
    axes = canvas.axes[0]
    axes.set_xlabel(label(x), fontsize=BODY, **LITERAL)
    axes.set_ylabel(label(y), fontsize=BODY, **LITERAL)
    canvas.title(axes, f"Rows of {result.layer}, coloured by {color}")
    size = float(np.clip(12000 / len(values), 4, 20))
    if not isinstance(values.dtype, pd.CategoricalDtype):
        points = axes.scatter(across, up, size, values.to_numpy(), linewidths=0, cmap="viridis")
        bar = canvas.figure.colorbar(points, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
        bar.ax.tick_params(labelsize=BODY)
        return canvas.finish()

    levels, codes = list(values.cat.categories), values.cat.codes.to_numpy()
    styles = in_turn(len(levels))
    for code in np.argsort(-np.bincount(codes), kind="stable"):  # Rare levels lie on top.
        rows, style = codes == code, styles[code]
        ink = "#999999" if style.color == "#ffffff" else style.color
        axes.scatter(across[rows], up[rows], size, ink, marker=style.marker, lw=0, alpha=0.8)
    shown = [style for style in styles if style.color != "#ffffff"]
    handles = [Line2D([], [], color=s.color, marker=s.marker, ls="", ms=5) for s in shown]
    return canvas.finish(handles, labels(levels[: len(shown)]))


def share_map(
    result: Exploration, name: str, shares: Floats, images: Any, ax: Axes | None
) -> Figure:
    """A volume is turned as its thumbnail is, and averaged over its last axis."""
    if shares.ndim > 3:
        raise InputError(f"A map of shape {shares.shape} cannot be drawn. Use {call('map()')}.")
    flat = np.rot90(shares.mean(axis=2)) if shares.ndim == 3 else np.atleast_2d(shares)
    under, n_rows = None if images is None else _mean_image(result, images), len(flat)
    height, width = (flat if under is None else under).shape[:2]
    canvas = Canvas(ax, (3.6, 3.6 * float(np.clip(height / width, 0.2, 2))))
    axes, top = canvas.axes[0], flat.max() or 1
    box: Any = {"extent": (0, flat.shape[1], n_rows, 0), "aspect": "auto"}
    if under is not None:
        axes.imshow(under, "gray", vmin=0, vmax=1, **box)
    alpha = None if under is None else 0.9 * np.sqrt(flat / top)
    drawn = axes.imshow(flat, "viridis", vmin=0, vmax=top, alpha=alpha, **box)
    bar = canvas.figure.colorbar(drawn, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
    bar.ax.tick_params(labelsize=BODY)
    axes.set(xticks=[], yticks=[])
    canvas.title(axes, f"Share of {name} at each position of {result.layer}")
    return canvas.finish()


def _mean_image(result: Exploration, images: Any) -> Any:
    n_rows, some = result.nobs + result.n_dropped, result.positions
    is_file = isinstance(images, str | os.PathLike) and Path(images).expanduser().is_file()
    is_one = getattr(images, "ndim", 0) > 1 and (images.ndim == 2 or len(images) != n_rows)
    if is_file or is_one or hasattr(images, "getpixel"):
        return _thumbnails([images], ["the mean"], [0], 1)[0]
    some = some.iloc[:: -(-len(some) // _MOST_IMAGES)]
    pictures = [np.atleast_3d(p) for p in _thumbnails(images, list(some.index), list(some), n_rows)]
    size = (*pictures[0].shape[:2], 3)
    return np.mean([zoom(p, np.divide(size, p.shape), order=0) for p in pictures], axis=0)


def leak_ratios(ratios: Floats, cutoff: float, ax: Axes | None) -> Figure:
    """Counts are on a log scale, where a few leaks show beside many other rows."""
    canvas = Canvas(ax, (3.6, 2.0))
    axes, groups = canvas.axes[0], [ratios[ratios < cutoff], ratios[ratios >= cutoff]]
    axes.hist(groups, 40, range=(0, 1), stacked=True, log=True, color=[COLORS[0], "#bbbbbb"])
    axes.set_xlabel("Distance to the nearest training row, over that to the sixth", fontsize=BODY)
    axes.set_ylabel("Test rows", fontsize=BODY)
    canvas.title(axes, f"{len(groups[0]):,} test rows lie below the cutoff of {cutoff:.2g}")
    return canvas.finish()


def leak_sheet(pairs: pd.DataFrame, sides: dict[str, tuple[Any, int]], n: int) -> Figure:
    """Each test image beside its training image. `sides` has each side's images and rows."""
    if not len(pairs := pairs[: check_count("n", n, 1, _MOST_IMAGES)]):
        raise InputError("No pair was named, so there is none to show.")
    cells = []
    for side, (images, n_rows) in sides.items():
        pictures = _thumbnails(images, list(pairs[side]), list(pairs[f"{side}_row"]), n_rows)
        remarks = [f"{side}, ratio {ratio:.2f}" for ratio in pairs["ratio"]]
        cells.append(list(zip(pictures, pairs[side], remarks, strict=True)))
    return _sheet([*chain(*zip(*cells, strict=True))], 4, f"The {len(pairs)} closest pairs")


def contact_sheet(result: Exploration, name: str, images: Any, n: int, end: End) -> Figure:
    """The images in rows, the most extreme first, each with its id and score."""
    ids = result.top_rows(name, check_count("n", n, 1, _MOST_IMAGES), end=end)
    n_rows = result.nobs + result.n_dropped
    pictures = _thumbnails(images, list(ids), result.positions.loc[ids].tolist(), n_rows)
    cells = zip(pictures, ids, result.scores(name).loc[ids].map("{:+.2f}".format), strict=True)
    return _sheet(list(cells), 5, f"The {len(ids)} rows that score {end}est on {name}")


def _sheet(cells: list[tuple[Any, Any, str]], columns: int, title: str) -> Figure:
    """Each cell is a picture, its id and a remark."""
    columns *= 1 + (len(cells) > 30)
    tall = _CELL * min(max(p.shape[0] / p.shape[1] for p, *_ in cells), 1.5)
    across, down = _CELL + _GAP, tall + _CAPTION
    size = (across * columns, down * -(-len(cells) // columns))
    canvas = Canvas(None, size)
    axes = canvas.axes[0]
    for at, (picture, id, remark) in enumerate(cells):
        middle, top = (at % columns + 0.5) * across, at // columns * down
        height, width = picture.shape[:2]
        scale = min(_CELL / width, tall / height)
        box = (middle - scale * width / 2, middle + scale * width / 2, top + scale * height, top)
        axes.imshow(picture, "gray", vmin=0, vmax=1, extent=box, aspect="auto")
        caption = f"{fitted_label(id_text(id), _CELL, SMALL, 1)}\n{remark}"
        axes.text(middle, box[2] + 0.03, caption, ha="center", va="top", size=SMALL, **LITERAL)
    axes.set(xlim=(0, size[0]), ylim=(size[1], 0))
    axes.set_axis_off()
    canvas.title(axes, title)
    return canvas.finish()


def _thumbnails(
    images: Any, ids: Sequence[object], positions: Sequence[int], n_rows: int
) -> list[NDArray[Any]]:
    """For each row a grey (h, w) or colour (h, w, 3) picture with values from 0 to 1.

    The rows have these `ids`, and these `positions` among the layer's `n_rows`.
    """
    names = [str(id_text(label)) for label in ids]
    if isinstance(images, str | os.PathLike):
        sources = _in_folder(Path(images).expanduser(), names)
    elif isinstance(images, Mapping) or (
        isinstance(images, pd.Series) and index_labels(images.index) is not None
    ):
        by_id = {id_text(label): image for label, image in images.items()}
        if lacking := [name for name in names if name not in by_id]:
            raise InputError(f"images has nothing for the id {lacking[0]!r}. Give one for each id.")
        sources = [by_id[name] for name in names]
    elif not hasattr(images, "__getitem__") or len(images) != n_rows:
        found = f"{len(images):,}" if hasattr(images, "__len__") else f"a {type(images).__name__}"
        raise InputError(
            f"images must hold one image or file for each of the layer's {n_rows:,} rows, in its "
            f"order; found {found}. Otherwise give a mapping of id to image or file."
        )
    else:
        sources = [images[int(position)] for position in positions]
    pairs = zip(sources, names, strict=True)
    pictures = [_picture(_pixels(source), name) for source, name in pairs]
    # Brightness may be the very pattern, so bytes keep their scale and other pictures share one.
    others = [p[np.isfinite(p)] for p in pictures if p.dtype != np.uint8 or p.max() <= 1]
    finite = np.concatenate([np.empty(0), *others])
    is_unit = ((finite >= 0) & (finite <= 1)).all()
    low, span = (0.0, 1.0) if is_unit else (finite.min(), np.ptp(finite) or 1)
    return [
        p / 255
        if p.dtype == np.uint8 and p.max() > 1
        else np.nan_to_num((p - low) / span).clip(0, 1)
        for p in pictures
    ]


def _in_folder(folder: Path, names: list[str]) -> list[Path]:
    """For each id the file of that name or, as in BIDS, the one that starts with it and ``_``."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give the folder that holds the images.")
    endings = Image.registered_extensions()
    files = [f for f in folder.rglob("*") if f.suffix.lower() in endings or is_image_name(f)]
    chosen = []
    for name in names:
        found = [f for f in files if name in (f.name, Path(f.name.removesuffix(".gz")).stem)]
        found = found or [file for file in files if file.name.startswith(f"{name}_")]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} images in {folder} are named after the id {name!r}, where one is "
                "needed. Give a mapping of id to file."
            )
        chosen.append(found[0])
    return chosen


def _pixels(source: Any) -> NDArray[Any]:
    import nibabel

    if isinstance(source, tuple):  # A dataset's (image, label).
        source = source[0]
    is_path = isinstance(source, str | os.PathLike)
    if is_path and not is_image_name(Path(source)):
        return np.asarray(read_image(source))
    if isinstance(source, Image.Image):
        return np.asarray(as_shown(source))
    try:
        source = nibabel.load(Path(source).expanduser()) if is_path else source
        if isinstance(source, nibabel.spatialimages.SpatialImage):
            if len(source.shape) > 2:
                source = nibabel.as_closest_canonical(source)  # type: ignore[no-untyped-call]
            volume = np.atleast_3d(np.asarray(source.dataobj))
            volume = volume.reshape(*volume.shape[:3], -1)[..., 0]
            return np.rot90(volume[:, :, volume.shape[2] // 2])
    except (OSError, EOFError, nibabel.filebasedimages.ImageFileError) as error:
        raise InputError(f"Cannot read the image {source}: {error}. Check the file.") from error
    return as_numbers(source, "an image")


def _picture(pixels: NDArray[Any], name: str) -> NDArray[Any]:
    pixels = np.squeeze(pixels)
    if pixels.ndim == 4:  # A volume with channels.
        pixels = pixels[0] if pixels.shape[0] <= pixels.shape[-1] else pixels[..., 0]
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[-1]:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[-1] > 4:
        pixels = np.rot90(pixels[:, :, pixels.shape[2] // 2])
    elif pixels.ndim == 3:
        pixels = pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :3]
    elif pixels.ndim != 2:
        raise InputError(
            f"The image of {name!r} has shape {pixels.shape}. Give a height and a width, with or "
            "without channels, or a volume."
        )
    step = max(max(pixels.shape) // _LONGEST_SIDE, 1)
    return pixels[::step, ::step].copy()
