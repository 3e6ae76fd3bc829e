"""What a reader should be told about a fit, in plain words."""

from collections.abc import Mapping

import numpy as np

from icon_stats._util.errors import Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments
from icon_stats.core.overlap import aliased_sets
from icon_stats.core.span import Span
from icon_stats.core.types import Floats
from icon_stats.data.layer_design import Design
from icon_stats.shares.resampling.intervals import FEW_DF

_FEW_UNITS = 30
_FEW_EVEN_UNITS = 10
_TRIM = "Trim the largest weights."


def remark_on_concepts(design: Design, span: Span, notes: Notes) -> None:
    """One warning for all constant and aliased concepts."""
    names = np.array([concept.name for concept in design.concepts], dtype=object)
    sentences = []
    constant = names[span.grouping.sizes == 0]
    if constant.size:
        sentences.append(f"Constant in the rows used, so given no share: {quoted(constant, 50)}.")
    for members in aliased_sets(span) if span.aliases.size else []:
        if len(set(span.twins[members])) == 1:
            fate = "hold the same information, so they split one share equally"
        else:
            fate = (
                "are aliased: one is wholly or partly determined by the rest, so the data cannot "
                "say which of them earns what they have in common"
            )
        sentences.append(f"{quoted(names[members], 50)} {fate}.")
    if span.aliases.size:
        sentences.append(f"Unless {arg('select')} drops one of them, they have no direct share.")
    if sentences:
        notes.warn(" ".join(sentences))


def remark_on_layers(design: Design, moments: Mapping[str, Moments], notes: Notes) -> None:
    """Count the constant columns that were left out."""
    counts = [
        f"{layer.n_columns - moments[name].n_varying:,} of {layer.n_columns:,} in {name!r}"
        for name, layer in design.layers.items()
        if moments[name].n_varying < layer.n_columns
    ]
    if counts:
        notes.add(f"Constant columns were left out: {'; '.join(counts)}.")


def remark_on_components(moments: Mapping[str, Moments], n: int, notes: Notes) -> None:
    """Warn of layers that look like principal components, which standardising distorts."""
    if names := [name for name, own in moments.items() if _looks_like_components(own, n)]:
        notes.warn(
            f"The columns of {quoted(names)} are uncorrelated and fall in variance, like principal "
            "components. Standardising gives the weakest as much weight as the strongest, which "
            f"inflates the unexplained share. Pass {arg('scale', False)}."
        )


def _looks_like_components(moments: Moments, n: int) -> bool:
    variance, k = moments.leading_variance, len(moments.leading_variance)
    if k < 2 or not variance[0] > 2 * variance[-1] > 0:
        return False
    above = np.triu_indices(k, 1)
    falling = np.mean(variance[above[0]] >= variance[above[1]])
    squares = np.mean(moments.leading_correlation[above] ** 2)
    # Components that were found on other rows are in order, and uncorrelated, only roughly.
    exact = falling == 1 and squares < 1e-8
    return bool(exact or (k >= 8 and falling > 0.9 and squares < 3 / n + 0.002))


def remark_on_units(
    design: Design, fits: Mapping[str, Decomposition], units: int, notes: Notes
) -> None:
    """Warn where too few independent units, or a few large ones, decide the evidence."""
    if units < _FEW_UNITS:
        notes.warn(
            f"There are only {units} {_units(design)}. With fewer than {_FEW_UNITS}, intervals can "
            "be too narrow and p-values too small."
        )
    elif min(fit.dependence.evenness(design.n_rows) for fit in fits.values()) < _FEW_EVEN_UNITS:
        unit = np.arange(design.n_rows) if design.clusters is None else design.clusters
        sizes = np.bincount(unit, design.weights)
        notes.warn(
            f"A few of the {units:,} {_units(design)} outweigh the rest: the largest holds "
            f"{sizes.max() / sizes.sum():.1%} of the total. Intervals can then be too narrow and "
            "p-values too small. "
            + ("Keep fewer rows of each large cluster." if design.weights is None else _TRIM)
        )


def remark_on_inference(
    design: Design, rank: int, *, n_boot: int, n_perm: int, notes: Notes
) -> None:
    """Say where the intervals or the p-values cannot do what is expected of them."""
    if n_boot and design.n_rows < 5 * rank:
        notes.warn(
            f"The concepts take {rank:,} df of {design.n_rows:,} rows. With under 5 rows for each "
            "df, the intervals are not calibrated: use fewer concepts or merge levels."
        )
    if 0 < n_boot < 199:
        notes.add(f"With n_boot={n_boot} the intervals' ends are rough. Use 1,000 for a report.")
    q = len(design.concepts)
    if n_perm and q / (n_perm + 1) > 0.05:
        notes.add(
            f"With n_perm={n_perm} and {q} concept{'s' * (q > 1)}, no corrected p-value can reach "
            f"0.05. That takes n_perm={20 * q - 1} or more."
        )


def remark_on_sparsity(design: Design, interval_df: Floats, notes: Notes) -> None:
    """Warn of layers whose intervals rest on a handful of units."""
    sparse = [name for name, df in zip(design.layers, interval_df, strict=True) if df < FEW_DF]
    if sparse:
        notes.warn(
            f"A handful of {_units(design)} carry most of the variance of {quoted(sparse)}, so "
            "the intervals there are rough and have been widened. Look for outliers, or for "
            "columns that are rarely active."
        )


def _units(design: Design) -> str:
    return "rows" if design.clusters is None else "clusters"
