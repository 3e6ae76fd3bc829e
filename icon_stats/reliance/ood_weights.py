"""One concept's weights for the reweighted OOD test: found and described."""

from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import quoted
from icon_stats.core.types import Floats, Indices
from icon_stats.data.sample import Sample
from icon_stats.reliance.changes import Reweighted
from icon_stats.reliance.draws import association
from icon_stats.reliance.ood_sets import Contrast, listed_rows, why_not_balanced
from icon_stats.reliance.sides import (
    concept_side,
    named_separation,
    outcome_side,
    warn_of_curved_link,
)
from icon_stats.reliance.strata import Bins
from icon_stats.reliance.weights import Side, reweight

_LEAST_ROWS = 30
_MOST_CELLS = 10**8
_UNREACHED = 0.05


def weigh_rows(sample: Sample, name: str, reference: Bins | None, cases: object) -> Contrast:
    """One concept's weights. `reference` gives the outcome another distribution than its own."""
    pool, concept = sample.concept(name)
    facts: dict[str, Any] = {"feasible": False, "reason": "", "n": 0, "n_left_out": 0}
    facts |= {"left_out": "", "n_effective": np.nan, "max_weight": np.nan}
    facts |= {f"correlation_{which}": np.nan for which in ("natural", "control", "ood")}
    base = np.ones(len(pool)) if reference is None else _towards(reference.take(pool))
    reason = why_not_balanced(sample, concept, several=True)
    if concept is None or reason:
        return Contrast(facts | {"reason": reason})
    if len(pool) < _LEAST_ROWS:
        reason = f"size: there are {len(pool):,} complete rows, fewer than {_LEAST_ROWS}"
    elif not base.any():
        reason = "size: the data has no rows at many of the reference's outcome values"
    elif len(pool) * concept.df * (sample.outcome.df + 1) > _MOST_CELLS:
        reason = f"size: {concept.df:,} columns are too many to balance on {len(pool):,} rows"
    if reason:
        return Contrast(facts | {"reason": reason})

    outcome = outcome_side(sample, pool, cases)
    side = concept_side(sample, concept, pool, outcome)
    warn_of_curved_link(sample, concept, pool, outcome.basis)
    found = reweight(outcome, side, base)
    if found is None:
        apart = named_separation(sample, concept, pool)
        apart = apart or f"too few rows break its link with {sample.outcome.name}"
        natural = association(outcome.basis, side.basis, base)
        return Contrast(facts | {"reason": f"overlap: {apart}", "correlation_natural": natural})

    weights = np.zeros((2, len(pool)))
    weights[:, found.rows] = found.weights, found.base
    balanced, natural = (association(outcome.basis, side.basis, each) for each in weights)
    lost = np.setdiff1d(np.flatnonzero(base), found.rows)
    facts |= {
        "feasible": True,
        "n": len(found.rows),
        "n_left_out": len(lost),
        "left_out": _who({name: side, sample.outcome.name: outcome}, lost, found.rows),
        "n_effective": found.effective_size,
        "max_weight": found.weights.max(),
        "correlation_natural": natural,
        "correlation_control": natural,
        "correlation_ood": balanced,
    }
    if len(lost):
        apart = named_separation(sample, concept, pool)
        sample.notes.warn(
            f"The test of {name!r} leaves out {len(lost):,} of {len(pool):,} rows, where it and "
            f"{sample.outcome.name} overlap too little: those with {facts['left_out']}. It says "
            "nothing about them." + f" In the data, {apart}." * bool(apart)
        )
    twice = np.tile(np.arange(len(pool)), 2)
    rows = listed_rows(sample, concept, pool, twice, outcome, side).assign(weight=weights.ravel())
    in_sample = pool[found.rows]
    change = Reweighted(found, sample.units(in_sample))
    return Contrast(facts, rows, lambda metric: change(metric.take(in_sample)))


def _towards(reference: Bins) -> Floats:
    """Weights that give each bin its share of the reference; zero if too many have no rows."""
    sizes = np.bincount(reference.codes, minlength=len(reference.labels))
    reached = reference.shares[sizes == 0].sum() <= _UNREACHED
    return np.asarray(reached * reference.shares[reference.codes] / sizes[reference.codes])


def _who(sides: dict[str, Side], lost: Indices, kept: Indices) -> str:
    """The levels and bins that were left out whole."""
    parts = []
    for name, side in sides.items():
        sizes = pd.Series(side.codes[lost]).value_counts()
        gone = sizes.index[~sizes.index.isin(side.codes[kept])]
        parts += [f"{name} = {quoted((side.labels[at] for at in gone), 8)}"] * bool(len(gone))
    return ", or ".join(parts)
