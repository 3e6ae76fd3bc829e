"""From a design to a fit's result."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes
from icon_stats._util.progress import with_progress
from icon_stats._util.spelling import arg
from icon_stats._util.threads import serial_blas
from icon_stats._version import __version__
from icon_stats.core.chance import effective_units
from icon_stats.core.decomposition import Decomposition, pool
from icon_stats.core.types import Floats
from icon_stats.data.layer_design import Design
from icon_stats.data.options import TableOptions
from icon_stats.shares import fit_remarks as remarks
from icon_stats.shares.evidence import groups_of, layer_evidence
from icon_stats.shares.fitted_layers import Fitted, fit_layers, runner_for
from icon_stats.shares.imputed_designs import Imputed, draw_designs
from icon_stats.shares.record import ConceptRecord, FitRecord, LayerRecord
from icon_stats.shares.result import IconResults
from icon_stats.shares.row_marks import mark_rows
from icon_stats.shares.share_remarks import remark_on_curves, remark_on_shares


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
    units = design.n_rows if design.clusters is None else int(design.clusters.max()) + 1
    with serial_blas():
        remark_on_curves(*observed, notes)
        remark_on_shares(design, copies[0], fits, notes)
    if options.scale:
        remarks.remark_on_components(moments, design.n_rows, notes)
    if n_boot or n_perm:
        remarks.remark_on_units(design, fits, units, notes)
    remarks.remark_on_inference(design, span.rank, n_boot=n_boot, n_perm=n_perm, notes=notes)

    layers = []
    for name, fit in fits.items():
        reader = with_progress(runner, f"Reading {name!r}")
        evidence = partial(layer_evidence, name, adjust=adjust, seed=seed, reader=reader)
        with serial_blas():
            found = evidence(copies, n_boot=n_boot, n_perm=0 if imputed else n_perm)
            found |= evidence([observed[1]], n_boot=0, n_perm=n_perm) if imputed else {}
        layers.append(_arrays(fit) | found)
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
        boot_groups=groups_of(copies[0]) if n_boot else 0,
        perm_groups=groups_of(observed[1]) if n_perm else 0,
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
