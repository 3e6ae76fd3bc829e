"""One concept with and without its link to the outcome, by drawn sets or by weights."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from icon_stats._util.errors import Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.curves import curve, is_straight
from icon_stats.data.concepts.model import Concept
from icon_stats.data.sample import NO_VARIATION, Sample
from icon_stats.reliance.matched_sets import Limits, Matcher
from icon_stats.reliance.sides import (
    Bins,
    Side,
    balanceable_rows,
    concept_side,
    named_separation,
    outcome_side,
)
from icon_stats.reliance.statistics import association, error_gap
from icon_stats.reliance.verdicts import WEAK_CORRELATION
from icon_stats.reliance.weights import LEAST_ROWS, Change, reweight
from icon_stats.scoring.metrics import RANKINGS, Mean, Metric
from icon_stats.scoring.scorer import Scored

SEVERAL = "it is several columns"
_NOTABLE_SHIFT = 0.02
_MOST_CELLS = 10**8
_UNREACHED = 0.05
_FALSE_ALARMS = 1e-4

# The columns of `sets`, as they stand for a concept that has no test.
_NO_TEST = {"feasible": False, "reason": "", "n": 0}
_CORRELATIONS = {f"correlation_{which}": np.nan for which in ("natural", "control", "ood")}
_GAPS = dict.fromkeys(["mean_gap", "variance_gap", "imbalance", "mix_shift"], np.nan)
_NOT_DRAWN = {**_NO_TEST, "n_shared": 0, **_CORRELATIONS, **_GAPS}
_WEIGHTS = {"n_left_out": 0, "left_out": "", "n_effective": np.nan, "max_weight": np.nan}
_NOT_WEIGHTED = {**_NO_TEST, **_WEIGHTS, **_CORRELATIONS}


@dataclass(frozen=True)
class Contrast:
    """A concept with and without its link to the outcome: a row of `sets`, and its `rows`."""

    facts: dict[str, Any]
    rows: pd.DataFrame | None = None
    change: Callable[[Metric], Change] = lambda _: Change()

    def test(self, scored: Scored, metric: str, alpha: float) -> dict[str, Any]:
        """A row of the result's table."""
        change = self.change(scored.metric)
        delta = (change.balanced - change.natural) * (-1 if metric in RANKINGS else 1)
        margin, pvalue = np.nan, np.nan
        if change.se > 0:
            margin = stats.t.isf(alpha / 2, change.df) * change.se
            pvalue = 2 * stats.t.sf(abs(delta) / change.se, change.df)
        elif change.se == 0:
            delta, pvalue = 0.0, 1.0
        return {
            **{key: self.facts[key] for key in ("feasible", "reason", "n")},
            "error_ood": change.balanced,
            "error_control": change.natural,
            "delta": delta,
            "se": change.se,
            "pvalue": pvalue,
            "lower": delta - margin,
            "upper": delta + margin,
            # No wrong class among many rows is evidence; any other metric without spread is stuck.
            "can_move": bool(scored.can_move and (change.se > 0 or metric == "error")),
        }


def draw_sets(
    sample: Sample, name: str, bins: Bins, limits: Limits, n_bins: int, keep: bool, seed: int
) -> Contrast:
    """One concept's two drawn sets."""
    complete, concept = sample.concept(name)
    reason = _why_not_balanced(sample, concept, several=False)
    if concept is None or reason:
        return Contrast(_NOT_DRAWN | {"reason": reason})
    _warn_of_curved_link(sample, concept, complete, bins.basis[complete])
    kept, left_out = balanceable_rows(concept, bins.take(complete))
    levels = concept_side(sample, concept, complete, bins.basis[complete], n_bins).take(kept)
    pool = complete[kept]
    # A stream of its own keeps a concept's sets the same whichever others are tested.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
    pair = Matcher(bins.take(pool), levels, limits, keep).draw(rng)
    if pair.reason:
        reason = "; ".join(filter(None, [pair.reason, named_separation(sample, concept, complete)]))
        return Contrast(_NOT_DRAWN | pair.figures | {"reason": reason})
    if left_out:
        sample.notes.warn(left_out)
    sets, units = np.zeros((2, len(bins.codes))), sample.units(np.arange(len(bins.codes)))
    sets[[[0], [1]], pool[np.array(pair.sets)]] = 1 / len(pair.sets[0])

    def change(metric: Metric) -> Change:
        # To first order, any metric is the mean of its slopes.
        errors = metric.values if isinstance(metric, Mean) else metric.slopes(sets.mean(axis=0))
        balanced, natural = metric.value(sets)
        if np.isnan(natural - balanced):
            return Change()
        return Change(natural, balanced, error_gap(errors, sets[0] - sets[1], bins.codes, units)[1])

    rows = _listed_rows(sample, name, pool, np.concatenate(pair.sets), bins.take(pool), levels)
    return Contrast(_NOT_DRAWN | pair.figures | {"feasible": True}, rows, change)


def weigh_rows(sample: Sample, name: str, reference: Bins | None, cases: object) -> Contrast:
    """One concept's weights. `reference` gives the outcome another distribution than its own."""
    pool, concept = sample.concept(name)
    base = np.ones(len(pool)) if reference is None else _towards(reference.take(pool))
    reason = _why_not_balanced(sample, concept, several=True)
    if concept is None or reason:
        return Contrast(_NOT_WEIGHTED | {"reason": reason})
    if len(pool) < LEAST_ROWS:
        reason = f"size: there are {len(pool):,} complete rows, fewer than {LEAST_ROWS}"
    elif not base.any():
        reason = "size: the data has no rows at many of the reference's outcome values"
    elif len(pool) * concept.df * (sample.outcome.df + 1) > _MOST_CELLS:
        reason = f"size: {concept.df:,} columns are too many to balance on {len(pool):,} rows"
    if reason:
        return Contrast(_NOT_WEIGHTED | {"reason": reason})

    outcome = outcome_side(sample, pool, cases)
    side = concept_side(sample, concept, pool, outcome.basis)
    _warn_of_curved_link(sample, concept, pool, outcome.basis)
    found = reweight(outcome, side, base, sample.units(pool))
    if found is None:
        apart = named_separation(sample, concept, pool)
        apart = apart or f"too few rows break its link with {sample.outcome.name}"
        natural = association(outcome.basis, side.basis, base)
        facts = {"reason": f"overlap: {apart}", "correlation_natural": natural}
        return Contrast(_NOT_WEIGHTED | facts)

    weights = np.zeros((2, len(pool)))
    weights[:, found.rows] = found.weights, found.base
    balanced, natural = (association(outcome.basis, side.basis, each) for each in weights)
    lost = np.setdiff1d(np.flatnonzero(base), found.rows)
    facts = _NOT_WEIGHTED | {
        "feasible": True,
        "n": len(found.rows),
        "n_left_out": len(lost),
        "left_out": _who({name: side, sample.outcome.name: outcome}, lost, found.rows),
        "n_effective": found.weights.sum() ** 2 / np.square(found.weights).sum(),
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
    rows = _listed_rows(sample, name, pool, twice, outcome, side).assign(weight=weights.ravel())
    return Contrast(facts, rows, lambda metric: found.change(metric.take(pool[found.rows])))


def _why_not_balanced(sample: Sample, concept: Concept | None, *, several: bool) -> str:
    """Why a concept can have no OOD test, if so. `several` allows it several columns."""
    if concept is None:
        return NO_VARIATION
    term = sample.terms.get(concept.name)
    if term and (len(term.terms[concept.name]) > 1 or sample.outcome.name in term.columns):
        return "it is an interaction, or holds the outcome"
    return SEVERAL * (not several and concept.codes is None and concept.df > 1)


def _warn_of_curved_link(sample: Sample, concept: Concept, rows: Indices, outcome: Floats) -> None:
    """Say so if most of a number's link with the outcome is one that a correlation misses."""
    if not is_straight(concept):
        return
    bent, ones = curve([concept], True, {})[0].basis, np.ones(len(rows))
    line, whole = (abs(association(outcome, basis, ones)) for basis in (concept.basis, bent))
    chance = stats.chi2.isf(_FALSE_ALARMS, bent.shape[1] * outcome.shape[1])
    chance /= sample.units(rows).max() + 1
    if whole > 2 * line and whole**2 - line**2 > max(chance, WEAK_CORRELATION**2):
        sample.notes.warn(
            f"The link of {concept.name!r} with {sample.outcome.name} is curved: its correlation "
            f"is {line:.2f} as a line and {whole:.2f} as a spline. This test removes only the "
            f"line; {arg('reweight', True)} with {arg('curved', True)} removes the curve."
        )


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


def _listed_rows(
    sample: Sample, name: str, pool: Indices, chosen: Indices, bins: Bins | Side, levels: Side
) -> pd.DataFrame:
    """For the user: the rows `chosen` from `pool` for the OOD set, then as many for the control."""
    rows, (column, *others) = pool[chosen], sample.members[name]
    table = {
        "set": np.repeat(["ood", "control"], len(rows) // 2),
        "row": sample.cohort.positions[rows],
        "label": sample.table.index[rows].to_numpy(),
        "outcome": sample.table[sample.outcome.name].array[rows],
        "value": np.nan if others else sample.table[column].array[rows],
    }
    for key, part in (("bin", bins), ("level", levels)):
        table[key] = pd.Categorical.from_codes(
            part.codes[chosen], pd.Index(part.labels), ordered=True
        )
    return pd.DataFrame(table)


def remark_on_sets(sets: dict[str, dict[str, Any]], notes: Notes) -> None:
    weak = []
    for name, facts in sets.items():
        if facts.get("mix_shift", 0) > _NOTABLE_SHIFT:
            notes.warn(
                f"The two sets for {name!r} differ in their mix of levels, by "
                f"{facts['mix_shift']:.0%} of the rows. A level that is merely harder to predict "
                f"changes the error too; {arg('keep_distribution', True)} rules that out."
            )
        if facts["feasible"] and abs(facts["correlation_natural"]) < WEAK_CORRELATION:
            weak.append(name)
    if weak:
        notes.add(
            f"{quoted(weak, 10)} {'is' if len(weak) == 1 else 'are'} barely correlated with the "
            "outcome here, so there is little to remove and the test can detect little."
        )
