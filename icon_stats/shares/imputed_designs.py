"""The designs of ``missing="multiple"``: one for each imputation, and one of the complete rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes
from icon_stats._util.progress import progress
from icon_stats._util.spelling import arg, position
from icon_stats._util.threads import Runner, serial_blas
from icon_stats.core.components import residual_components
from icon_stats.core.types import Floats
from icon_stats.data.incomplete import listed
from icon_stats.data.layer_design import Design, design_of, prepare
from icon_stats.data.options import TableOptions
from icon_stats.shares.fitted_layers import Fitted
from icon_stats.shares.shapes import Shaped, with_terms

IMPUTATIONS = 20
_MOST_SCORES = 30
_ROWS_PER_SCORE = 10


@dataclass(frozen=True)
class Imputed:
    """The user's own imputations, if any, and a way to the design of the complete rows."""

    supplied: Sequence[Design]
    complete: Callable[[], Design]


def prepare_imputed(
    activations: Any, concepts: Any, outcome: Any, options: TableOptions, notes: Notes
) -> tuple[Design, Imputed | None]:
    """As `prepare`, where `concepts` may also be a list of completed tables."""
    if isinstance(concepts, list | tuple) and any(isinstance(t, pd.DataFrame) for t in concepts):
        tables, concepts = concepts, _with_gaps(concepts, options)
        plain = replace(options, missing="drop")
        design = prepare(activations, tables[0], outcome, plain, notes)
        supplied = [design]
        supplied += [prepare(activations, t, outcome, plain, Notes()) for t in tables[1:]]
        notes.add(f"The shares are means over the {len(tables)} imputations that were supplied.")
        complete = partial(prepare, activations, concepts, outcome, plain, Notes())
        return design, Imputed(supplied, complete)
    design = prepare(activations, concepts, outcome, options, notes)
    return design, imputed_for(design)


def imputed_for(design: Design) -> Imputed | None:
    """What multiple imputation needs beside a design, if that has gaps to draw."""
    dropping = replace(design.cohort, options=replace(design.cohort.options, missing="drop"))
    if design.gaps is None:
        return None
    return Imputed((), lambda: design_of(dropping, design.plan, Notes()))


def _with_gaps(tables: Sequence[Any], options: TableOptions) -> pd.DataFrame:
    """The table before imputation: the cells in which the completed ones differ are missing."""
    if options.missing != "multiple" or len(tables) < 2:
        raise InputError(
            "A list of tables counts as the imputations of one table. Give at least two, with "
            f"{arg('missing', 'multiple')}."
        )
    first: pd.DataFrame = tables[0]
    for at, table in enumerate(tables):
        if not (
            isinstance(table, pd.DataFrame)
            and table.index.equals(first.index)
            and table.columns.equals(first.columns)
            and table.isna().equals(first.isna())
        ):
            raise InputError(
                f"Imputation {position(at)} is not a table with the rows, the columns and the "
                "remaining gaps of the first."
            )
    cells = np.array([table.to_numpy(object, na_value=None) for table in tables])
    differs = (cells != cells[0]).any(axis=0)
    for name in (options.id, options.cluster, options.weight_column):
        if name in first and differs[:, first.columns == name].any():
            raise InputError(f"Column {name!r} must be the same in every imputation.")
    return first.mask(differs)


def draw_designs(
    design: Design, shaped: Shaped, seed: int, runner: Runner, notes: Notes
) -> list[Design]:
    """Fill the design's gaps `IMPUTATIONS` times, from the other concepts and the layers."""
    from icon_stats.shares.resampling.imputation import imputations

    gaps, n = design.gaps, design.n_rows
    assert gaps is not None
    counts = {str(name): int(count) for name, count in design.cells.isna().sum().items()}
    (notes.warn if 2 * max(counts.values()) > n else notes.add)(
        f"Imputed missing values {IMPUTATIONS} times: {listed(counts)}, of {n:,} rows. This "
        "assumes that the other concepts and the layers account for which values are missing."
    )
    room = min(max((n - max(counts.values())) // _ROWS_PER_SCORE, 1), _MOST_SCORES)
    unit, weights = design.cohort.units, np.ones(n) if design.weights is None else design.weights
    with serial_blas():
        scores = _leading_scores(shaped.fitted, room, np.random.default_rng([seed, 5]), runner)
        # Drawn values would lose a product, so those of the design with its gaps filled stay.
        products = shaped.design.concepts[len(design.concepts) :]
        curves = [term for term in shaped.terms if term[0] == term[1]]
        bent = gaps.is_curved | np.isin(
            design.plan.columns, [design.concepts[k].name for k, _ in curves]
        )
        scores = np.hstack([scores, gaps.products])
        drawn = imputations(gaps.values, gaps.is_factor, bent, scores, unit, weights, seed)
        designs = (
            with_terms(replace(design, concepts=gaps.encode(values)), curves)
            for values in progress(islice(drawn, IMPUTATIONS), "Imputing", IMPUTATIONS)
        )
        return [replace(each, concepts=each.concepts + products) for each in designs]


def _leading_scores(
    fitted: Fitted, count: int, random: np.random.Generator, runner: Runner
) -> Floats:
    """The leading principal components of all the layers, each of which counts alike."""
    n = len(fitted.span.basis)
    joint = np.empty((n, 0))
    for name, layer in fitted.layers.items():
        total: Any = fitted.moments[name].total
        (own,) = residual_components(
            layer, np.empty((n, 0)), [np.arange(n)], count, total, random, runner
        )
        stacked = np.hstack([joint, own.scores * np.sqrt(own.shares)])
        left, sizes, _ = np.linalg.svd(stacked, full_matrices=False)
        joint = (left * sizes)[:, sizes > 1e-6 * sizes[0]][:, :count]
    # The regressions shrink towards zero, and so trust a weak component less.
    return np.asarray(joint / joint[:, 0].std())
