"""From a design to a fit's result."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import Notes
from icon_stats._util.threads import serial_blas
from icon_stats._version import __version__
from icon_stats.api._steps import fit_remarks as remarks
from icon_stats.api._steps.evidence import layer_evidence
from icon_stats.api._steps.fitted_layers import Fitted, fit_layers, runner_for
from icon_stats.core.types import Floats
from icon_stats.design.model import Design
from icon_stats.design.options import TableOptions
from icon_stats.results.icon_results import IconResults
from icon_stats.results.record import ConceptRecord, FitRecord, LayerRecord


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
) -> IconResults:
    """Fit a design, unless it is `fitted` already, and add the evidence that was asked for.

    `options` made the design, and the result records them.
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
        inputs=json.dumps(options.as_given(), default=_listed, skipkeys=True),
        versions={"icon_stats": __version__, "numpy": np.__version__, "pandas": pd.__version__},
    )
    return IconResults(record)


def _listed(value: Any) -> Any:
    """What JSON cannot hold as it is: other mappings and collections, NumPy numbers, dates."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, Iterable) else str(value)
