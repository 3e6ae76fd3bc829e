"""What a reader should be told about a fit: one note of each kind, for all concepts and layers."""

from collections.abc import Mapping

import numpy as np

from icon_stats._util.errors import Notes, arg, quoted
from icon_stats.core.decomposition import Decomposition, closest_rival
from icon_stats.core.types import Floats, Mask
from icon_stats.data.layer_design import Design
from icon_stats.shares.fitted_layers import Fitted
from icon_stats.shares.resampling.intervals import FEW_DF

_MOST_NAMED = 4
_NOTABLE = 0.02
_NEAR_DUPLICATE = 0.64  # of a concept's variance, a correlation of 0.8

Fits = Mapping[str, Decomposition]


def remark_on_inference(design: Design, *, n_boot: int, n_perm: int, notes: Notes) -> None:
    """Say where the intervals or the p-values cannot do what is expected of them."""
    if 0 < n_boot < 199:
        notes.add(
            f"With {arg('n_boot', n_boot)} the intervals' ends are rough. Use 1,000 for a report."
        )
    q = len(design.concepts)
    if n_perm and q / (n_perm + 1) > 0.05:
        notes.add(
            f"With {arg('n_perm', n_perm)} and {q} concept{'s' * (q > 1)}, no corrected p-value "
            f"can reach 0.05. That takes {arg('n_perm', 20 * q - 1)} or more."
        )


def remark_on_sparsity(design: Design, interval_df: Floats, notes: Notes) -> None:
    """Name the layers whose intervals rest on a handful of units."""
    if sparse := [name for name, df in zip(design.layers, interval_df, strict=True) if df < FEW_DF]:
        notes.add(
            f"A handful of {'rows' if design.clusters is None else 'clusters'} carry most of the "
            f"variance of {quoted(sparse)}, so the intervals there have been widened."
        )


def remark_on_shares(design: Design, fitted: Fitted, fits: Fits, notes: Notes) -> None:
    """`fits` are those of `fitted`, or their mean with the other imputations'."""
    names = [concept.name for concept in design.concepts]
    _remark_on_understatement(design, fitted, fits, notes)
    _remark_on_overlap(names, fitted, fits, notes)
    if fitted.selections:
        _remark_on_selection(names, fitted, fits, notes)


def _remark_on_understatement(design: Design, fitted: Fitted, fits: Fits, notes: Notes) -> None:
    sizes, wide = fitted.span.grouping.sizes, []
    for fit in fits.values():
        # What one degree of freedom of a direct share explains by chance.
        chance = fit.inflation * (1 - fit.rsquared) / max(design.n_rows - fitted.span.rank - 1, 1)
        noise = 4 * np.sqrt(chance * fit.direct) + 2 * np.sqrt(2 * sizes) * chance
        wide.append(
            fit.direct - fit.importance > np.maximum(fit.importance / 2, noise).clip(_NOTABLE)
        )
    gaps = np.array([fit.direct - fit.importance for fit in fits.values()])
    cases = [
        f"{design.concepts[k].name!r} ({fits[layer].importance[k]:.3f} in {layer!r}, against a "
        f"direct share of {fits[layer].direct[k]:.3f})"
        for k, layer in _flagged(np.array(wide), gaps, fits)
    ]
    if cases:
        notes.add(
            f"The share understates {_joined(cases)}. Concepts that go with it take the credit "
            "for its effect, or cancel it, so judge it by its direct share."
        )


def _remark_on_overlap(names: list[str], fitted: Fitted, fits: Fits, notes: Notes) -> None:
    span = fitted.span
    marginal = np.array([fit.marginal for fit in fits.values()])
    unique = np.array([fit.unique for fit in fits.values()])
    gap = np.abs(marginal - unique)
    # Unrelated concepts overlap a little by chance, and most of all in a small sample.
    chance = 8 * np.sqrt(span.grouping.sizes) / len(span.basis)
    notable = np.clip(np.maximum(marginal, unique) / 2, _NOTABLE, 0.1)
    flagged = _flagged(gap > np.maximum(notable, chance), gap, fits)
    cases = [
        f"{names[k]!r} from {names[closest_rival(span, fitted.moments[layer], k)]!r} "
        f"({fits[layer].marginal[k]:.3f} of {layer!r} alone, {fits[layer].unique[k]:.3f} beyond "
        "the others)"
        for k, layer in flagged[:_MOST_NAMED]
    ]
    if rest := [names[k] for k, _ in flagged[_MOST_NAMED:]]:
        cases.append(f"likewise {quoted(rest, 20)}")
    if cases:
        notes.add(
            f"Some concepts cannot be fully separated: {'; '.join(cases)}. Their shares rest on "
            "which is credited first. One with nothing beyond the others may be a mere correlate, "
            "or a cause that they nearly duplicate."
        )


def _remark_on_selection(names: list[str], fitted: Fitted, fits: Fits, notes: Notes) -> None:
    layers: dict[tuple[str, ...], list[str]] = {}
    for layer, fit in fits.items():
        layers.setdefault(tuple(np.array(names)[~fit.kept]), []).append(layer)
    cases = [
        f"{quoted(dropped, 10) or 'nothing'} from {quoted(where, 3)}"
        for dropped, where in layers.items()
    ]
    notes.add(f"Selection dropped {_joined(cases)}. A dropped concept's share is zero.")

    overlap = fitted.span.overlap / np.maximum(fitted.span.grouping.sizes, 1)[:, None]
    replaced: dict[tuple[int, int], list[str]] = {}
    for layer, fit in fits.items():
        among = overlap * fit.kept
        alike = ~fit.kept & (among.max(axis=1) > _NEAR_DUPLICATE) & (fit.marginal > _NOTABLE / 2)
        for k in np.flatnonzero(alike):
            replaced.setdefault((int(k), int(among[k].argmax())), []).append(layer)
    if replaced:
        cases = [
            f"{names[kept]!r} in place of {names[dropped]!r} in {quoted(where, 3)}"
            for (dropped, kept), where in replaced.items()
        ]
        notes.add(
            f"Selection kept a near-duplicate: {_joined(cases)}. Part of its share may belong to "
            "the concept that was dropped."
        )


def _flagged(flags: Mask, sizes: np.ndarray, fits: Fits) -> list[tuple[int, str]]:
    """The concepts with a flag, the largest first, each with the last layer that has it."""
    order = np.argsort(-np.where(flags, sizes, 0).max(axis=0), kind="stable")
    layers = list(fits)
    return [(k, layers[np.flatnonzero(flags[:, k])[-1]]) for k in order if flags[:, k].any()]


def _joined(cases: list[str]) -> str:
    more = [f"and {len(cases) - _MOST_NAMED:,} more"] if cases[_MOST_NAMED:] else []
    return "; ".join(cases[:_MOST_NAMED] + more)
