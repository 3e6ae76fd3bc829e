"""`fit`: from a user's inputs to a result."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from icon_stats._errors import InputError, Notes
from icon_stats._options import check_count, check_flag, choose_seed
from icon_stats._progress import with_progress
from icon_stats._version import __version__
from icon_stats.core.blocks import NonFiniteError
from icon_stats.core.chance import Clusters
from icon_stats.core.decomposition import Decomposition, decompose
from icon_stats.core.moments import Moments, layer_moments
from icon_stats.core.span import Span, span_concepts
from icon_stats.core.threads import Runner, run_on_threads, serial_blas
from icon_stats.core.types import Floats
from icon_stats.design.model import Design
from icon_stats.design.preparing import prepare
from icon_stats.inference.evidence import layer_evidence
from icon_stats.io.layer import Layer
from icon_stats.io.table_layers import feature_names
from icon_stats.results import remarks
from icon_stats.results.fit import IconResults
from icon_stats.results.record import ConceptRecord, FitRecord, LayerRecord


def fit(
    activations: Any,
    concepts: Any,
    outcome: Any = None,
    *,
    formula: str | None = None,
    id: str | None = None,
    categorical: str | Sequence[str] = (),
    groups: Mapping[str, Sequence[str]] | None = None,
    missing: Literal["drop", "raise", "impute"] = "drop",
    na_values: Any = None,
    join: Literal["exact", "inner"] = "exact",
    date_format: str | None = None,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    cluster: str | None = None,
    seed: int | None = None,
    client: Any = None,
) -> IconResults:
    """Split each layer's variance among the concepts, and say how much none of them explains.

    Parameters
    ----------
    activations : layer, mapping of name to layer, or store
        A layer is an array or a tensor with rows first, a table, or a file. Put the input side
        first. A lone layer is named ``"layer"``.
    concepts : table or path
        Each column is a concept, but for `id` and `cluster`, unless `formula` picks terms.
    outcome : str or vector, optional
        What the model predicts: a column of `concepts`, or a vector, then named ``"outcome"``.
        It is always among the concepts.
    formula : str, optional
        A right-hand side such as ``"sex + C(site) + bs(bmi, df=4)"``. Each term is a concept.
    id : str, optional
        The column on which rows are joined. Without it, labelled inputs are joined on their
        labels and others by position.
    categorical : list of str
        Columns whose numbers are codes for levels.
    groups : mapping of name to list of str, optional
        Columns that count as one concept.
    missing : {"drop", "raise", "impute"}
        What to do with rows that lack a concept's value.
    na_values : list, or mapping of column to list, optional
        Further values that mean "missing", such as -9999.
    join : {"exact", "inner"}
        ``"inner"`` uses the ids that both sides have, where ``"exact"`` refuses unmatched ones.
    date_format : str, optional
        For dates held as text, such as ``"%d/%m/%Y"``.
    adjust : bool
        Take from each share what the concept would explain by chance.
    n_boot : int
        Bootstrap replicates for `IconResults.conf_int`. 1,000 suits a report.
    n_perm : int
        Permutations for `IconResults.pvalues`.
    cluster : str, optional
        The column of repeated units, such as people with several scans.
    seed : int, optional
        For the bootstrap and the permutations. Without it one is drawn, and the summary gives it.
    client : dask.distributed.Client, optional
        Runs the passes over the layers on a cluster.

    Returns
    -------
    IconResults

    Examples
    --------
    The layer depends on age. Grip strength merely correlates with age, and gets nothing.

    >>> import numpy as np, icon_stats
    >>> random = np.random.default_rng(0)
    >>> age, noise = random.normal(size=(2, 2000))
    >>> layer = age[:, None] + random.normal(size=(2000, 16))
    >>> result = icon_stats.fit(layer, {"age": age, "grip": noise - age}, "age")
    >>> result.importance["layer"].round(1).to_dict()
    {'age': 0.5, 'grip': 0.0}
    """
    notes = Notes()
    inputs: dict[str, Any] = {
        "formula": formula,
        "id": id,
        "categorical": categorical,
        "groups": groups,
        "missing": missing,
        "na_values": na_values,
        "join": join,
        "date_format": date_format,
    }
    design = prepare(activations, concepts, outcome, cluster=cluster, notes=notes, **inputs)
    return estimate(
        design,
        notes,
        adjust=adjust,
        n_boot=n_boot,
        n_perm=n_perm,
        seed=seed,
        client=client,
        inputs=inputs,
    )


@dataclass(frozen=True)
class Fitted:
    """The concepts' span, and each layer's moments and shares."""

    span: Span
    moments: Mapping[str, Moments]
    fits: Mapping[str, Decomposition]


def estimate(
    design: Design,
    notes: Notes,
    *,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    seed: int | None = None,
    client: Any = None,
    fitted: Fitted | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> IconResults:
    """Fit a design, unless it is `fitted` already, and add the evidence that was asked for.

    `inputs` are the options that made the design, which the result records.
    """
    adjust = check_flag("adjust", adjust)
    n_boot, n_perm = check_count("n_boot", n_boot), check_count("n_perm", n_perm)
    seed = choose_seed(seed)
    fitted = fitted or fit_layers(design, notes, adjust=adjust, client=client)
    span, fits = fitted.span, fitted.fits
    units = design.n_rows if design.clusters is None else int(design.clusters.max()) + 1
    remarks.remark_on_overlap(design, span, fitted.moments, fits, notes)
    remarks.remark_on_inference(design, span.rank, units, n_boot=n_boot, n_perm=n_perm, notes=notes)

    layers: list[dict[str, Floats | float]] = []
    for name, layer in design.layers.items():
        shares, moments = fits[name], fitted.moments[name]
        with serial_blas():
            evidence = layer_evidence(
                name, layer, span, moments, shares, n_boot, n_perm, seed, runner_for(client)
            )
        layers.append(
            {
                "importance": shares.importance,
                "importance_raw": shares.raw,
                "unique": shares.unique,
                "marginal": shares.marginal,
                "rsquared": shares.rsquared,
                "rsquared_adj": shares.rsquared_adj,
                **evidence,
            }
        )

    arrays = {key: np.stack([layer[key] for layer in layers], axis=-1) for key in layers[0]}
    if n_boot:
        remarks.remark_on_sparsity(design, arrays["interval_df"], notes)

    record = FitRecord(
        concepts=tuple(ConceptRecord(c.name, c.kind, c.df) for c in design.concepts),
        layers=tuple(
            LayerRecord(
                name,
                layer.n_columns,
                layer.n_columns - fitted.moments[name].n_varying,
                fits[name].dependence.rho,
            )
            for name, layer in design.layers.items()
        ),
        arrays=arrays,
        outcome=design.outcome,
        cluster=design.cluster,
        nobs=design.n_rows,
        n_dropped=int(design.n_dropped),
        n_units=units,
        rank=span.rank,
        adjust=adjust,
        n_boot=n_boot,
        n_perm=n_perm,
        seed=seed if n_boot or n_perm else None,
        notes=notes.texts(),
        inputs=json.dumps(inputs or {}, default=_listed, skipkeys=True),
        versions={"icon_stats": __version__, "numpy": np.__version__, "pandas": pd.__version__},
    )
    return IconResults(record)


def fit_layers(design: Design, notes: Notes, *, adjust: bool = True, client: Any = None) -> Fitted:
    """Steps 1 to 6 for every layer."""
    runner = runner_for(client)
    moments, fits = {}, {}
    with serial_blas():
        span = span_concepts(
            [concept.basis for concept in design.concepts],
            [concept.name for concept in design.concepts],
        )
        clusters = None if design.clusters is None else Clusters(design.clusters)
        _require_room(design, span, clusters)
        remarks.remark_on_concepts(design, span, notes)
        for name, layer in design.layers.items():
            with naming_bad_values(name, layer):
                moments[name] = layer_moments(
                    layer,
                    span.basis,
                    membership=None if clusters is None else clusters.membership,
                    runner=with_progress(runner, f"Reading {name!r}"),
                )
            if not moments[name].n_varying:
                raise InputError(
                    f"Layer {name!r} is constant: none of its {layer.n_columns:,} columns varies "
                    f"over the {layer.n_rows:,} rows used. Check how it was captured, or leave it "
                    "out."
                )
            sharing = with_progress(run_on_threads, f"Sharing out {name!r}")
            fits[name] = decompose(
                span, moments[name], adjust=adjust, clusters=clusters, runner=sharing
            )
    remarks.remark_on_layers(design, moments, notes)
    return Fitted(span, moments, fits)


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
    if clusters is not None and clusters.between_df(span.basis) < 1e-6:
        raise InputError(
            f"The concepts account for every difference between the {len(clusters.sizes):,} "
            f"clusters of {design.cluster!r}, so their shares cannot be told from chance. "
            "cluster= should name the repeated unit (a person, a lesion), with more units than "
            "the concepts have columns."
        )


def _listed(value: Any) -> Any:
    """What JSON cannot hold as it is: other mappings and collections, NumPy numbers, dates."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, Iterable) else str(value)


def runner_for(client: Any) -> Runner:
    """Threads, or the workers of a Dask client."""
    if client is None:
        return run_on_threads
    from icon_stats._dask import dask_runner

    return dask_runner(client)
