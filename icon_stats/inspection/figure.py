"""The map of how strongly the concepts go together."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError
from icon_stats.display.canvas import Canvas
from icon_stats.display.labels import BODY, LINE, LITERAL, BoxedText, height, labels
from icon_stats.display.palette import Style, ranked

_MOST_ANNOTATED = 16
_COLORMAP = colormaps["Blues"].with_extremes(bad="#dddddd")


def _square_table(source: object) -> pd.DataFrame:
    """The square table in `source`, once it is known to be one."""
    table = source if isinstance(source, pd.DataFrame) else getattr(source, "associations", None)
    if (
        not isinstance(table, pd.DataFrame)
        or not (len(table) and table.index.is_unique and table.index.equals(table.columns))
        or not all(map(pd.api.types.is_numeric_dtype, table.dtypes))
        or (table.abs() > 1 + 1e-6).any(axis=None)
    ):
        raise InputError(
            "Expected what icon_stats.inspect_table(concepts) returns, or a square table of "
            "associations from -1 to 1 with the same concepts as rows and as columns."
        )
    return table.astype(np.float64).abs()


def associations(source: object, *, top: int | None = 60, ax: Axes | None = None) -> Figure:
    """Draw how strongly each pair of concepts is associated, from 0 to 1.

    Parameters
    ----------
    source : Inspection or DataFrame
        What `inspect_table` returned, or a square table such as ``concepts.corr()``, whose
        signs are dropped. Missing values are grey.
    top : int or None
        Draw only the concepts with the strongest associations. None draws all.
    ax : Axes, optional
        Where to draw. By default a new figure, sized to its labels.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import icon_stats
    >>> concepts = icon_stats.datasets.brain_age(n=300).concepts
    >>> figure = icon_stats.plots.associations(icon_stats.inspect_table(concepts))
    >>> figure.axes[0].images[0].get_array().shape
    (5, 5)
    """
    table = _square_table(source)
    total = len(table)
    if top is not None:
        strongest = ranked(table.mask(np.eye(total, dtype=bool))).index
        kept = table.index.isin(strongest[: check_count("top", top, 1)])
        table = table.loc[kept, kept]
    count = len(table)
    few = count <= _MOST_ANNOTATED
    ticks = labels(table.index, width=24, lines=2) if few else labels(table.index, 36, lines=1)
    side = count * (max(0.36, 1.8 / count, height(ticks)) if few else max(LINE, 4.5 / count))
    canvas = Canvas(ax, (side, side))
    (axes,) = canvas.axes
    values = table.to_numpy()
    image = axes.imshow(values, cmap=_COLORMAP, vmin=0, vmax=1, aspect="auto", interpolation="none")
    axes.set_xticks(range(count), ticks, rotation=90, multialignment="right", **LITERAL)
    axes.set_yticks(range(count), ticks, **LITERAL)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if few:
        for (row, column), value in np.ndenumerate(values):
            if row != column and not np.isnan(value):
                ink = Style(to_hex(_COLORMAP(value))).ink
                axes.add_artist(BoxedText((column, row), (1, 1), [f"{value:.2f}"], color=ink))
    if count < total:
        canvas.title(axes, f"The {count} most associated of {total:,} concepts")

    beside = axes.transAxes + ScaledTranslation(0.12, 0, canvas.figure.dpi_scale_trans)
    length = min(1, 2.5 / side)
    scale = axes.inset_axes((1, 1 - length, 0.12 / side, length), transform=beside)
    colorbar = canvas.figure.colorbar(image, cax=scale, ticks=[0, 0.5, 1])
    colorbar.set_label("Strength of association", fontsize=BODY)
    scale.tick_params(labelsize=BODY, length=3, width=0.6)
    scale.spines[:].set_linewidth(0.6)
    return canvas.finish()
