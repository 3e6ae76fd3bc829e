"""What a reader should be told about a fit, in plain words."""

from collections.abc import Mapping

import numpy as np

from icon_stats._util.errors import Notes, quoted
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments
from icon_stats.core.overlap import aliased_sets, closest_rival
from icon_stats.core.span import Span
from icon_stats.core.types import Floats
from icon_stats.design.model import Design
from icon_stats.inference.intervals import FEW_DF

_MAX_OVERLAP_NOTES = 5
# Of what a concept explains alone, a share this small is nothing to quote.
_LEFTOVER = 0.02
_FEW_UNITS = 30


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


def remark_on_overlap(
    design: Design,
    span: Span,
    moments: Mapping[str, Moments],
    fits: Mapping[str, Decomposition],
    notes: Notes,
) -> None:
    """Name the concepts whose shares rest on the order, and the concept each competes with."""
    names, layers = [concept.name for concept in design.concepts], list(fits)
    marginal = np.array([fit.marginal for fit in fits.values()])
    unique = np.array([fit.unique for fit in fits.values()])
    gap = np.abs(marginal - unique)
    # Unrelated concepts overlap a little by chance, and most of all in a small sample.
    chance = 8 * np.sqrt(span.grouping.sizes) / design.n_rows
    notable = np.clip(np.maximum(marginal, unique) / 2, 0.02, 0.1)
    wide = gap > np.maximum(notable, chance)
    flagged = [k for k in np.argsort(-(gap * wide).max(axis=0), kind="stable") if wide[:, k].any()]
    for k in flagged[:_MAX_OVERLAP_NOTES]:
        *others, last = [layers[at] for at in np.flatnonzero(wide[:, k])]
        rival = names[closest_rival(span, moments[last], k)]
        fit = fits[last]
        if max(fit.importance[k], fit.unique[k]) < _LEFTOVER * fit.marginal[k]:
            meaning = (
                "they get the credit. A mere correlate looks like this, but so can a cause that "
                "the others nearly duplicate."
            )
        else:
            meaning = (
                f"its share of {fit.importance[k]:.3f} rests on which concept is credited first."
            )
        notes.add(
            f"{names[k]!r} cannot be fully separated from {rival!r}. In {last!r} it explains "
            f"{fit.marginal[k]:.3f} alone but {fit.unique[k]:.3f} beyond the other concepts, so "
            + meaning
            + (f" It overlaps with other concepts in {quoted(others, 3)} too." if others else "")
        )
    if rest := [names[k] for k in flagged[_MAX_OVERLAP_NOTES:]]:
        notes.add(
            f"Also not fully separable from other concepts: {quoted(rest, 20)}. Compare their "
            "unique and marginal shares."
        )


def remark_on_inference(
    design: Design, rank: int, units: int, *, n_boot: int, n_perm: int, notes: Notes
) -> None:
    """Say where the intervals or the p-values cannot do what is expected of them."""
    if (n_boot or n_perm) and units < _FEW_UNITS:
        notes.warn(
            f"There are only {units} {_units(design)}. With fewer than {_FEW_UNITS}, intervals can "
            "be too narrow and p-values too small."
        )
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
