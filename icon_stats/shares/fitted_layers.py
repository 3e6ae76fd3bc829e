"""The estimator on each layer of a design, with errors and notes in the user's terms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.progress import with_progress
from icon_stats._util.spelling import arg, phrase, position
from icon_stats._util.threads import Runner, dask_runner, run_on_threads, serial_blas
from icon_stats.core.backward_selection import Selection, residual_dimensions
from icon_stats.core.blocks import NonFiniteError, Rescaled, is_scaled
from icon_stats.core.chance import Clusters, effective_units
from icon_stats.core.decomposition import Decomposition, decompose
from icon_stats.core.moments import Moments, layer_moments
from icon_stats.core.span import Span, aliased_sets, span_concepts
from icon_stats.core.types import Columns
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.feature_tables import feature_names
from icon_stats.data.layers.layer import Layer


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
        names = feature_names(layer)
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
    if (effective := effective_units(design.n_rows, None, design.weights)) < span.rank + 2:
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


def runner_for(client: Any) -> Runner:
    """Threads, or the workers of a Dask client."""
    if client is None:
        return run_on_threads
    return dask_runner(client)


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
