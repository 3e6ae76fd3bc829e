"""From a design to a fit's result."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes
from icon_stats._util.progress import progress, with_progress
from icon_stats._util.spelling import arg
from icon_stats._util.threads import Runner, serial_blas
from icon_stats._version import __version__
from icon_stats.core.chance import effective_units
from icon_stats.core.decomposition import Decomposition, decompose, pool
from icon_stats.core.types import Floats
from icon_stats.data.layer_design import Design
from icon_stats.data.options import TableOptions
from icon_stats.shares import remarks
from icon_stats.shares.fitted_layers import Fitted, fit_layers, runner_for
from icon_stats.shares.imputed_designs import Imputed, draw_designs
from icon_stats.shares.record import ConceptRecord, FitRecord, LayerRecord
from icon_stats.shares.resampling.bootstrap import SaturatedReplicateError, bootstrap, draw_counts
from icon_stats.shares.resampling.groups import GROUPS, FittedLayer
from icon_stats.shares.resampling.intervals import variance_df
from icon_stats.shares.resampling.permutation import permutation_pvalues
from icon_stats.shares.result import IconResults
from icon_stats.shares.run_pairing import mark_rows


def estimate(
    design: Design,
    options: TableOptions,
    notes: Notes,
    *,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    seed: object = None,
    client: Any = None,
    fitted: Fitted | None = None,
    imputed: Imputed | None = None,
) -> IconResults:
    """Fit a design, unless it is `fitted` already, and add the evidence that was asked for.

    `options` made the design, and the result records them.
    """
    adjust = check_flag("adjust", adjust)
    n_boot, n_perm = check_count("n_boot", n_boot), check_count("n_perm", n_perm)
    seed, runner = choose_seed(seed), runner_for(client)
    fit_design = partial(
        fit_layers, adjust=adjust, select=options.select, scale=options.scale, client=client
    )
    fitted = fitted or fit_design(design, notes)
    copies, observed = [fitted], (design, fitted)
    if imputed is not None:
        observed = _fit_complete_rows(imputed, fit_design, n_perm, notes) or observed
        designs = imputed.supplied or draw_designs(design, fitted, seed, runner, notes)
        copies, design = [fit_design(each, Notes()) for each in designs], designs[0]
    fits = {name: pool([copy.fits[name] for copy in copies]) for name in design.layers}
    span, moments = copies[0].span, copies[0].moments
    units = _units(design)
    with serial_blas():
        remarks.remark_on_curves(*observed, notes)
        remarks.remark_on_shares(design, copies[0], fits, notes)
    if options.scale:
        remarks.remark_on_components(moments, design.n_rows, notes)
    if n_boot or n_perm:
        remarks.remark_on_units(design, fits, units, notes)
    remarks.remark_on_inference(design, span.rank, n_boot=n_boot, n_perm=n_perm, notes=notes)

    layers = []
    for name, fit in fits.items():
        ready = partial(_ready, name, seed=seed, runner=with_progress(runner, f"Reading {name!r}"))
        layers.append(_arrays(fit))
        with serial_blas():
            if n_boot:
                layers[-1] |= _replicates(name, list(map(ready, copies)), n_boot, adjust)
            if n_perm:
                layers[-1]["pvalues"] = permutation_pvalues(ready(observed[1]), n_perm)
    arrays = {key: np.stack([layer[key] for layer in layers], axis=-1) for key in layers[0]}
    if n_boot:
        remarks.remark_on_sparsity(design, arrays["interval_df"], notes)

    record = FitRecord(
        concepts=tuple(ConceptRecord(c.name, c.kind, c.df) for c in design.concepts),
        layers=tuple(
            LayerRecord(
                name,
                layer.n_columns,
                layer.n_columns - moments[name].n_varying,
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
        seed=seed if n_boot or n_perm or design.gaps else None,
        notes=notes.texts(),
        inputs=json.dumps(options.as_given(), default=_listed, skipkeys=True),
        versions={"icon_stats": __version__, "numpy": np.__version__, "pandas": pd.__version__},
        n_unmatched=design.cohort.n_unmatched,
        n_incomplete=design.cohort.n_joined - design.n_rows,
        n_imputations=len(copies) if imputed else 0,
        n_effective=effective_units(design.n_rows, None, design.weights),
        marks=mark_rows(design) if n_boot else None,
        boot_groups=_dealt(design) if n_boot else 0,
        perm_groups=_dealt(observed[0]) if n_perm else 0,
    )
    return IconResults(record)


def _fit_complete_rows(
    imputed: Imputed, fit_design: partial[Fitted], n_perm: int, notes: Notes
) -> tuple[Design, Fitted] | None:
    """The rows on which p-values and the curvature check rest, if they can be fitted.

    Imputed values take after the layer along straight lines, so a test against them rejects too
    often, and they hide a curve.
    """
    try:
        design = imputed.complete()
        fitted = fit_design(design, Notes(), select=False)
    except InputError as error:
        if not n_perm:
            notes.add("There are too few complete rows to check for curved effects.")
            return None
        raise InputError(
            f"With {arg('missing', 'multiple')} the p-values come from the complete rows, and "
            "those cannot be fitted. Leave out n_perm, and rely on the intervals. The cause: "
            f"{error}"
        ) from None
    if n_perm:
        notes.add(f"The p-values rest on the {design.n_rows:,} complete rows alone.")
    return design, fitted


def _units(design: Design) -> int:
    return design.n_rows if design.clusters is None else int(design.clusters.max()) + 1


def _dealt(design: Design) -> int:
    """How many random groups the rows or clusters are dealt into. Zero if they are few."""
    return GROUPS if _units(design) > GROUPS else 0


def _ready(name: str, copy: Fitted, *, seed: int, runner: Runner) -> FittedLayer:
    own = copy.moments[name], copy.fits[name], copy.selections.get(name)
    return FittedLayer(copy.layers[name], copy.span, *own, seed, runner)


def _replicates(
    name: str, copies: list[FittedLayer], count: int, adjust: bool
) -> dict[str, Floats]:
    """One layer's part of the arrays that `FitRecord` lists for ``n_boot``.

    `copies` are the fits of the imputations, or else the one fit. They share the replicates
    equally, which therefore vary with the imputation as well as with the sample.
    """
    first = copies[0]
    counts = np.array_split(draw_counts(first, count), min(len(copies), count))
    replicates = chain.from_iterable(map(bootstrap, copies, counts))
    try:
        drawn = np.array(list(progress(replicates, f"Bootstrap of {name!r}", count)))
    except SaturatedReplicateError:
        raise InputError(
            f"There are too few rows for intervals: a resample repeats some of the "
            f"{first.values.n_rows:,} rows, and the concepts' {first.span.rank:,} columns then fit "
            f"it exactly. Use fewer concepts, merge levels, or pass {arg('n_boot', 0)}."
        ) from None
    df = variance_df(first.units.sums(first.span.weighted(first.energy[:, None])))
    if len(first.units.sizes) > GROUPS:
        df = 1 / (1 / df + 1 / (GROUPS - 1))  # the dealing adds its own error to a variance's
    return {
        "replicates": drawn[:, 0],
        "other_replicates": drawn[:, 1:, :-1],
        "signed": np.mean([_signed(copy, adjust) for copy in copies], axis=0),
        "interval_df": np.array(df),
    }


def _signed(layer: FittedLayer, adjust: bool) -> Floats:
    """The estimates that the rows of a replicate belong to."""
    if layer.selection is None:
        return layer.fit.signed
    clusters = layer.fit.dependence.clusters
    unselected = decompose(layer.span, layer.moments, adjust=adjust, clusters=clusters)
    return np.vstack([layer.fit.signed, unselected.signed[:2]])


def _arrays(fit: Decomposition) -> dict[str, Floats]:
    names = ("importance", "direct", "unique", "marginal", "rsquared", "rsquared_adj", "inflation")
    arrays = {name: np.asarray(getattr(fit, name)) for name in names}
    return arrays | {"importance_raw": fit.raw, "selected": fit.kept.astype(np.float64)}


def _listed(value: Any) -> Any:
    """What JSON cannot hold as it is: other mappings and collections, NumPy numbers, dates."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, Iterable) else str(value)
