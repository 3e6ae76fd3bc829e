"""The estimator on each layer of a design, with errors and notes in the user's terms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, phrase, position, quoted
from icon_stats._util.progress import with_progress
from icon_stats._util.threads import run_on_threads, runner_for, serial_blas
from icon_stats.core.backward_selection import Selection, residual_dimensions
from icon_stats.core.blocks import NonFiniteError, Rescaled, is_scaled
from icon_stats.core.chance import Clusters, effective_rows
from icon_stats.core.decomposition import Decomposition, decompose
from icon_stats.core.moments import Moments, layer_moments
from icon_stats.core.span import Span, aliased_sets, span_concepts
from icon_stats.core.types import Columns, Floats
from icon_stats.data.concepts.screening import gross_rows
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.layer import Layer, RowSubset

# What spoils a layer's shares must touch many of its columns, so a few strips of them show it.
_STRIPS, _STRIP_WIDTH = 8, 8
_MOST_CELLS = 2**20
_PILOT_ROWS = 128
_FEWEST_ACTIVE = 10
_CORNER = 32
_FEWEST_COLUMNS = 5
_NOTABLE_REPEATS = 0.05


@dataclass(frozen=True)
class Fitted:
    """The concepts' span, and each layer as it was read, with its moments and shares."""

    span: Span
    moments: Mapping[str, Moments]
    fits: Mapping[str, Decomposition]
    layers: Mapping[str, Columns]
    selections: Mapping[str, Selection]


def fit_layers(
    design: Design,
    notes: Notes,
    *,
    adjust: bool = True,
    select: bool = False,
    scale: bool | None = True,
    client: Any = None,
) -> Fitted:
    """Steps 1 to 6 for every layer. With a `scale` of None, principal components keep theirs."""
    runner, weights = runner_for(client), design.weights
    layers, moments, fits, selections = {}, {}, {}, {}
    names = [concept.name for concept in design.concepts]
    protected = np.array([k in design.given or n == design.outcome for k, n in enumerate(names)])
    with serial_blas():
        span = span_of(design)
        clusters = None if design.clusters is None else Clusters(design.clusters)
        _require_room(design, span, clusters)
        _remark_on_concepts(design, span, notes)
        membership = None if clusters is None else clusters.weighted_membership(weights)
        for name, source in design.layers.items():
            reader = with_progress(runner, f"Reading {name!r}")
            read = partial(
                layer_moments, basis=span.weighted(span.basis), membership=membership, runner=reader
            )
            layer: Columns = Rescaled(source, weights, scale is not False)
            with naming_bad_values(name, source):
                moments[name] = read(layer)
            if scale is None and _looks_like_components(moments[name], design.n_rows):
                moments[name] = read(layer := Rescaled(source, weights, False))
                notes.add(
                    f"The columns of {name!r} are uncorrelated and fall in variance, like "
                    "principal components, so each counts by its variance. "
                    f"{arg('scale', True)} would give the weakest as much weight as the strongest."
                )
            layers[name] = layer
            _require_variance(name, layer, moments[name])
            if select:
                dimensions = residual_dimensions(layer, span, moments[name], reader)
                selections[name] = Selection(protected, dimensions, moments[name].precision)
            fits[name] = decompose(
                span,
                moments[name],
                adjust=adjust,
                clusters=clusters,
                runner=with_progress(run_on_threads, f"Sharing out {name!r}"),
                selection=selections.get(name),
            )
    _remark_on_layers(design, moments, notes)
    return Fitted(span, moments, fits, layers, selections)


def span_of(design: Design) -> Span:
    """Step 2."""
    bases, names, kinds = zip(*((c.basis, c.name, c.kind) for c in design.concepts), strict=True)
    factors = [k for k, kind in enumerate(kinds) if kind not in ("numeric", "date", "spline")]
    return span_concepts(bases, names, design.weights, design.given, factors)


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


def _require_variance(name: str, layer: Columns, moments: Moments) -> None:
    if not moments.n_varying:
        raise InputError(
            f"Layer {name!r} is constant: none of its {layer.n_columns:,} columns varies over the "
            f"{layer.n_rows:,} rows used. Check how it was captured, or leave it out."
        )
    # Resampling takes fourth powers of the values, which float32 must hold.
    if not is_scaled(layer) and not 1e-16 < moments.total < 1e16:
        raise InputError(
            f"The total variance of layer {name!r} is {moments.total:.1e}, too extreme for "
            f"{arg('scale', False)}. Multiply the whole layer by one constant, which changes no "
            "share."
        )


@contextmanager
def naming_bad_values(name: str, layer: Layer) -> Iterator[None]:
    """Turn the core's complaint about a NaN or an infinity into one that a user can act on."""
    try:
        yield
    except NonFiniteError as error:
        found = phrase("NaN", r="NA or NaN") if np.isnan(error.value) else "an infinite value"
        names = layer.names
        column = repr(names[error.column]) if names[1:] else position(error.column)
        way_out = phrase(
            "remove it from both the activations and the concepts",
            r="leave it out with `subset`. na.action = na.omit leaves out every row with an NA",
        )
        raise InputError(
            f"Layer {name!r} has {found} in {layer.describe_row(error.row)}, column "
            f"{column}. Activations must be finite: repair that row, or {way_out}."
        ) from None


def _require_room(design: Design, span: Span, clusters: Clusters | None) -> None:
    """Refuse concepts that could explain nothing, or that leave nothing to measure chance by."""
    if not span.rank:
        raise InputError(
            f"No concept varies over the {design.n_rows:,} rows used. Supply one that does."
        )
    if design.n_rows - 1 - span.rank < 1:
        raise InputError(
            f"The concepts take {span.rank:,} columns and there are {design.n_rows:,} rows, so "
            "they would explain any layer in full. Use fewer concepts, or more rows."
        )
    if (effective := effective_rows(design.n_rows, design.weights)) < span.rank + 2:
        raise InputError(
            f"The weights are so uneven that the {design.n_rows:,} rows count as {effective:.1f}, "
            f"too few for the concepts' {span.rank:,} columns. Trim the largest weights."
        )
    if clusters is not None and clusters.between_df(span.basis, design.weights) < 1e-6:
        raise InputError(
            f"The concepts account for every difference between the {len(clusters.sizes):,} "
            f"clusters of {design.cluster!r}, so their shares cannot be told from chance. "
            f"{arg('cluster')} should name the repeated unit (a person, a lesion), with more units "
            "than the concepts have columns."
        )


def _remark_on_concepts(design: Design, span: Span, notes: Notes) -> None:
    """Name the constant and the aliased concepts."""
    names = np.array([concept.name for concept in design.concepts], dtype=object)
    if (constant := names[span.grouping.sizes == 0]).size:
        notes.add(f"Constant in the rows used, so given no share: {quoted(constant, 50)}.")
    for members in aliased_sets(span) if span.aliases.size else []:
        finer = span.finer[np.ix_(members, members)]
        if nested := bool((finer | finer.T).any(axis=0).all()):
            fate = "are nested, so the coarser is credited first and the finer gets what it adds"
        elif len(set(span.twins[members])) == 1:
            fate = "hold the same information, so they split one share equally"
        else:
            fate = (
                "are aliased: one is wholly or partly determined by the rest, so the data cannot "
                "say which of them earns what they have in common"
            )
        text = f"{quoted(names[members], 50)} {fate}. Side by side, they have no direct share."
        notes.add(text, warning=not nested)


def _remark_on_layers(design: Design, moments: Mapping[str, Moments], notes: Notes) -> None:
    """Count the constant columns that were left out."""
    counts = [
        f"{layer.n_columns - moments[name].n_varying:,} of {layer.n_columns:,} in {name!r}"
        for name, layer in design.layers.items()
        if moments[name].n_varying < layer.n_columns
    ]
    if counts:
        notes.add(f"Constant columns were left out: {'; '.join(counts)}.")


def screen_layers(design: Design) -> None:
    """Refuse distance matrices, rows that dominate a layer, and repeated rows."""
    for name, layer in design.layers.items():
        if design.cohort.options.is_real(name):
            continue
        squares, way_out = _squared_scores(layer), f"If it is right, pass {arg('as_is', [name])}."
        if _is_symmetric(layer):
            raise InputError(
                f"Layer {name!r} is square and symmetric, like a matrix of distances or "
                "similarities between the rows, but its columns would be used as features. Give "
                f"the features behind it, or all its principal coordinates. {way_out}"
            )
        rows, share = gross_rows(np.sqrt(squares.sum(axis=0)))
        if len(rows):
            named = "; ".join(layer.describe_row(int(row)) for row in rows[:5])
            more = f" and {len(rows) - 5} more" if len(rows) > 5 else ""
            raise InputError(
                f"In layer {name!r}, about {share:.0%} of the variance comes from {named}{more}, "
                "far from all the other rows, so the shares would say little about those. Look for "
                f"another unit or a failed scan, then correct it or leave it out. {way_out}"
            )
        if design.clusters is None and (repeats := _count_repeats(squares, design)):
            raise InputError(
                f"{repeats:,} of the {design.n_rows:,} rows repeat another row exactly, in layer "
                f"{name!r} and in the concepts, which would make chance look like evidence. Remove "
                f"the copies, or name their unit with {arg('cluster')}. {way_out}"
            )


def _squared_scores(layer: Layer) -> Floats:
    """Some columns' squared distances from their medians, each summing to one: (columns, n).

    Rarely active columns are left out, since their few rows always hold all of their variance.
    """
    width = min(_STRIP_WIDTH, max(_MOST_CELLS // (_STRIPS * layer.n_rows), 1))
    if layer.n_columns <= _STRIPS * width:
        strips = [layer.block(0, layer.n_columns)]
    else:
        starts = (np.arange(_STRIPS) + 0.5) / _STRIPS * layer.n_columns - width / 2
        strips = [layer.block(int(start), int(start) + width) for start in starts]
    # Each strip is gathered first, since a single column is as slow to read as a strip.
    values = np.concatenate([strip.copy().T for strip in strips], dtype=np.float64)
    pilot = np.sort(values[:, :: layer.n_rows // _PILOT_ROWS + 1])
    with np.errstate(all="ignore"):
        values -= pilot[:, pilot.shape[1] // 2, None]
        squares = np.square(values, out=values)
        totals = squares.sum(axis=1)
        usable = (np.count_nonzero(squares, axis=1) >= _FEWEST_ACTIVE) & np.isfinite(totals)
        squares /= totals[:, None]
        return squares if usable.all() else squares[usable]


def _is_symmetric(layer: Layer) -> bool:
    while isinstance(layer, RowSubset):
        layer = layer.source
    if len(layer.shape) != 2 or layer.n_rows != layer.n_columns or layer.n_rows < 4:
        return False
    corner = layer.block(0, min(_CORNER, layer.n_columns))[:_CORNER].astype(np.float64)
    above = np.triu_indices(len(corner), 1)
    return bool(np.ptp(corner[above])) and np.allclose(corner[above], corner.T[above], 1e-4, 0)


def _count_repeats(squares: Floats, design: Design) -> int:
    """How many rows are copies of others, or 0 if they are few or may be equal by chance."""
    # Rows that are at the median throughout, such as empty ones, are equal by nature.
    keys = (squares * np.arange(1, len(squares) + 1)[:, None] ** 0.5).sum(axis=0)
    rows = np.flatnonzero(keys)
    in_layer = len(pd.unique(keys[rows]))
    if len(rows) - in_layer < max(_NOTABLE_REPEATS * design.n_rows, 3):
        return 0
    # A basis holds equal values only to rounding.
    concepts = pd.DataFrame(np.hstack([c.basis[rows] for c in design.concepts]).round(9))
    in_concepts = len(concepts.drop_duplicates())
    in_both = len(concepts.assign(layer=keys[rows]).drop_duplicates())
    # A coarse layer repeats where the concepts differ, and one that coarse concepts determine
    # repeats wherever they do.
    is_coarse = in_both - in_layer > _NOTABLE_REPEATS * (len(rows) - in_layer)
    is_measured = any(
        len(set(c.values)) > in_both / 2 > 25 and (c.values % 1).any()
        for c in design.concepts
        if c.values is not None
    )
    # So do a few rounded columns, such as the petals of the iris.
    if len(squares) < _FEWEST_COLUMNS and not is_measured:
        is_coarse |= max(len(pd.unique(column)) for column in squares) < 0.9 * in_layer
    return 0 if is_coarse or (in_both == in_concepts and not is_measured) else len(rows) - in_both
