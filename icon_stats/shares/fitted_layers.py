"""The estimator on each layer of a design, with errors and notes in the user's terms."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats._util.progress import with_progress
from icon_stats._util.spelling import arg
from icon_stats._util.threads import Runner, dask_runner, run_on_threads, serial_blas
from icon_stats.core.backward_selection import Selection, residual_dimensions
from icon_stats.core.blocks import NonFiniteError, Rescaled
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
    scale: bool = True,
    client: Any = None,
) -> Fitted:
    """Steps 1 to 6 for every layer."""
    runner = runner_for(client)
    moments, fits, selections = {}, {}, {}
    weights, names = design.weights, [concept.name for concept in design.concepts]
    layers: Mapping[str, Columns] = {
        name: layer if scale and weights is None else Rescaled(layer, weights, scale)
        for name, layer in design.layers.items()
    }
    protected = np.array([k in design.given or n == design.outcome for k, n in enumerate(names)])
    with serial_blas():
        span = span_concepts([c.basis for c in design.concepts], names, weights, design.given)
        clusters = None if design.clusters is None else Clusters(design.clusters)
        _require_room(design, span, clusters)
        _remark_on_concepts(design, span, notes)
        membership = None if clusters is None else clusters.weighted_membership(weights)
        for name, layer in layers.items():
            reader = with_progress(runner, f"Reading {name!r}")
            with naming_bad_values(name, design.layers[name]):
                moments[name] = layer_moments(
                    layer, span.weighted(span.basis), membership=membership, runner=reader
                )
            _require_variance(name, layer, moments[name], scale)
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


def _require_variance(name: str, layer: Columns, moments: Moments, scale: bool) -> None:
    if not moments.n_varying:
        raise InputError(
            f"Layer {name!r} is constant: none of its {layer.n_columns:,} columns varies over the "
            f"{layer.n_rows:,} rows used. Check how it was captured, or leave it out."
        )
    # Resampling takes fourth powers of the values, which float32 must hold.
    if not scale and not 1e-16 < moments.total < 1e16:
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
        found = "NaN" if np.isnan(error.value) else "an infinite value"
        column = repr(names[error.column]) if (names := feature_names(layer)) else error.column
        raise InputError(
            f"Layer {name!r} has {found} in {layer.describe_row(error.row)}, column "
            f"{column}. Activations must be finite: repair that row, or remove it from "
            "both the activations and the concepts."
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


def _remark_on_layers(design: Design, moments: Mapping[str, Moments], notes: Notes) -> None:
    """Count the constant columns that were left out."""
    counts = [
        f"{layer.n_columns - moments[name].n_varying:,} of {layer.n_columns:,} in {name!r}"
        for name, layer in design.layers.items()
        if moments[name].n_varying < layer.n_columns
    ]
    if counts:
        notes.add(f"Constant columns were left out: {'; '.join(counts)}.")
