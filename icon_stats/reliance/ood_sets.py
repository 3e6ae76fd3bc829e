"""One concept with and without its link to the outcome, by drawn sets or by weights."""

import zlib
from collections import UserDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

from icon_stats._util.errors import Notes, arg, quoted
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept, curve, is_straight
from icon_stats.data.sample import NO_VARIATION, Sample
from icon_stats.reliance import sides
from icon_stats.reliance.matched_sets import Limits, Matcher
from icon_stats.reliance.sides import Bins, Side
from icon_stats.reliance.statistics import association, error_gap
from icon_stats.reliance.verdicts import WEAK_CORRELATION
from icon_stats.reliance.weights import LEAST_ROWS, Change, reweight
from icon_stats.scoring.metrics import RANKINGS, Mean, Metric
from icon_stats.scoring.scorer import Scored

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


class Listings(UserDict[str, Any]):
    """By concept, its table of rows, which is made only when it is read."""

    def __getitem__(self, concept: str) -> Any:
        return self.data[concept]()


@dataclass(frozen=True)
class Balancing:
    """A concept with and without its link to the outcome: a row of `sets`, and its `rows`."""

    facts: dict[str, Any]
    rows: Callable[[], pd.DataFrame] | None = None
    change: Callable[[Metric], Change] = lambda _: Change()

    def test(self, scored: Scored, metric: str, alpha: float) -> dict[str, Any]:
        """A row of the result's table."""
        change = self.change(scored.metric)
        delta = (change.balanced - change.natural) * (-1 if metric in RANKINGS else 1)
        margin = widest = pvalue = np.nan
        if change.se > 0:
            widest = margin = stats.t.isf(alpha / 2, change.df) * change.se
            pvalue = 2 * stats.t.sf(abs(delta) / change.se, change.df)
            if metric in RANKINGS and 0 < (level := change.balanced) < 1:
                # Near one, a lucky sample has a small error too. The log-odds allow for that.
                widest = max(margin, level - expit(logit(level) - margin / level / (1 - level)))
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
            "upper": delta + widest,
            # No wrong class among many rows is evidence; any other metric without spread is stuck.
            "can_move": bool(scored.can_move and (change.se > 0 or metric == "error")),
        }


def draw_sets(
    sample: Sample, name: str, bins: Bins, limits: Limits, n_bins: int, keep: bool, seed: int
) -> Balancing:
    """One concept's two drawn sets."""
    complete, concept = sample.concept(name)
    reason = _why_not_balanced(sample, concept, several=False)
    if concept is None or reason:
        return Balancing(_NOT_DRAWN | {"reason": reason})
    if _bent(sample, concept, complete, bins.basis[complete]):
        sample.notes.warn(
            f"The link of {name!r} with {sample.outcome.name} is mostly curved, and drawn sets "
            f"remove only a straight line. {arg('reweight', True)} removes the curve."
        )
    kept = sides.balanceable_rows(concept, bins.take(complete), sample.notes)
    levels = sides.concept_side(sample, concept, complete, bins.basis[complete], n_bins).take(kept)
    pool = complete[kept]
    # A stream of its own keeps a concept's sets the same whichever others are tested.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
    pair = Matcher(bins.take(pool), levels, limits, keep).draw(rng)
    if pair.reason:
        apart = sides.named_separation(sample, concept, complete)
        reason = "; ".join(filter(None, [pair.reason, apart]))
        return Balancing(_NOT_DRAWN | pair.figures | {"reason": reason})
    sets, units = np.zeros((2, len(bins.codes))), sample.units(np.arange(len(bins.codes)))
    sets[[[0], [1]], pool[np.array(pair.sets)]] = 1 / len(pair.sets[0])

    def change(metric: Metric) -> Change:
        # To first order, any metric is the mean of its slopes.
        errors = metric.values if isinstance(metric, Mean) else metric.slopes(sets.mean(axis=0))
        balanced, natural = metric.value(sets)
        if np.isnan(natural - balanced):
            return Change()
        return Change(natural, balanced, *error_gap(errors, sets[0] - sets[1], bins.codes, units))

    rows = _listed_rows(sample, name, pool, np.concatenate(pair.sets), bins.take(pool), levels)
    return Balancing(_NOT_DRAWN | pair.figures | {"feasible": True}, rows, change)


def weigh_rows(sample: Sample, name: str, reference: Bins | None, cases: object) -> Balancing:
    """One concept's weights. `reference` gives the outcome another distribution than its own."""
    pool, concept = sample.concept(name)
    base = sides.sampling_weights(sample)[pool]
    base = base if reference is None else _towards(reference.take(pool))
    reason = _why_not_balanced(sample, concept, several=True)
    if concept is None or reason:
        return Balancing(_NOT_WEIGHTED | {"reason": reason})
    if len(pool) < LEAST_ROWS:
        reason = f"size: there are {len(pool):,} complete rows, fewer than {LEAST_ROWS}"
    elif not base.any():
        reason = "size: the data has no rows at many of the reference's outcome values"
    elif len(pool) * concept.df * (sample.outcome.df + 1) > _MOST_CELLS:
        reason = f"size: {concept.df:,} columns are too many to balance on {len(pool):,} rows"
    if reason:
        return Balancing(_NOT_WEIGHTED | {"reason": reason})

    outcome = sides.outcome_side(sample, pool, cases)
    if bent := _bent(sample, concept, pool, outcome.basis):
        sample.notes.add(f"The link of {name!r} with {sample.outcome.name} is removed as a curve.")
    side = sides.concept_side(sample, bent or concept, pool, outcome.basis)
    found = reweight(outcome, side, base, sample.units(pool))
    if found is None:
        apart = sides.named_separation(sample, concept, pool)
        apart = apart or f"too few rows break its link with {sample.outcome.name}"
        natural = association(outcome.basis, side.basis, base)
        facts = {"reason": f"overlap: {apart}", "correlation_natural": natural}
        return Balancing(_NOT_WEIGHTED | facts)

    weights = np.zeros((2, len(pool)))
    weights[:, found.rows] = found.weights, found.base
    balanced, natural = (association(outcome.basis, side.basis, each) for each in weights)
    lost = np.flatnonzero((base > 0) & (weights[1] == 0))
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
    listed = _listed_rows(sample, name, pool, np.tile(np.arange(len(pool)), 2), outcome, side)
    rows = partial(listed, weight=weights.ravel())
    return Balancing(facts, rows, lambda metric: found.change(metric.take(pool[found.rows])))


def _why_not_balanced(sample: Sample, concept: Concept | None, *, several: bool) -> str:
    """Why a concept can have no OOD test, if so. `several` allows it several columns."""
    if concept is None:
        return NO_VARIATION
    term = sample.terms.get(concept.name)
    if sides.is_product(sample, concept.name) or (term and sample.outcome.name in term.columns):
        return "it is an interaction, or holds the outcome"
    return "it is several columns" * (not several and concept.codes is None and concept.df > 1)


def _bent(sample: Sample, concept: Concept, rows: Indices, outcome: Floats) -> Concept | None:
    """A number as a spline, if most of its link with the outcome is one that a line misses."""
    if not is_straight(concept):
        return None
    (bent,), weights = curve([concept], True, {}), sides.sampling_weights(sample)[rows]
    line, whole = (abs(association(outcome, each.basis, weights)) for each in (concept, bent))
    chance = stats.chi2.isf(_FALSE_ALARMS, bent.df * outcome.shape[1])
    least = max(chance / (sample.units(rows).max() + 1), WEAK_CORRELATION**2)
    return bent if whole > 2 * line and whole**2 - line**2 > least else None


def _towards(reference: Bins) -> Floats:
    """Weights that give each bin its share of the reference; zero if too many have no rows."""
    sizes = np.bincount(reference.codes, minlength=len(reference.labels))
    reached = reference.shares[sizes == 0].sum() <= _UNREACHED
    return np.asarray(reached * reference.shares[reference.codes] / sizes[reference.codes])


def _who(both: dict[str, Side], lost: Indices, kept: Indices) -> str:
    """The levels and bins that were left out whole, and whether other rows went with them."""
    parts, named = [], np.zeros(len(lost), bool)
    for name, side in both.items():
        is_gone = ~np.isin(side.codes[lost], side.codes[kept])
        named |= is_gone
        gone = [side.labels[at] for at in pd.Series(side.codes[lost][is_gone]).value_counts().index]
        parts += [f"{name} = {quoted(gone, 8)}"] * bool(gone)
    numbers = " or ".join(name for name, side in both.items() if not side.exact)
    return ", or ".join(parts + [f"the most extreme values of {numbers}"] * (not named.all()))


def _listed_rows(
    sample: Sample, name: str, pool: Indices, chosen: Indices, bins: Bins | Side, levels: Side
) -> Callable[..., pd.DataFrame]:
    """For the user: the rows `chosen` from `pool` for the OOD set, then as many for the control."""
    table, (column, *others) = sample.table, sample.members[name]
    columns = {"row": sample.cohort.positions, "label": table.index}
    columns |= {"outcome": table[sample.outcome.name].array, "value": table[column].array}
    strata = {
        key: pd.Categorical.from_codes(part.codes[chosen], pd.Index(part.labels), ordered=True)
        for key, part in (("bin", bins), ("level", levels))
    }
    return partial(
        _listing, columns, pool[chosen], **strata, **({"value": np.nan} if others else {})
    )


def _listing(columns: dict[str, Any], rows: Indices, **more: Any) -> pd.DataFrame:
    sets = {"set": np.repeat(["ood", "control"], len(rows) // 2)}
    return pd.DataFrame(sets | {name: column[rows] for name, column in columns.items()} | more)


def remark_on_sets(sets: dict[str, dict[str, Any]], notes: Notes) -> None:
    """Say which rows were left out, and where the sets differ in more than the link."""
    for name, facts in sets.items():
        if lost := facts.get("n_left_out"):
            notes.add(
                f"The reweighted test of {name!r} leaves out {lost:,} rows where it and the "
                f"outcome overlap too little: those with {facts['left_out']}. It says nothing "
                "about them.",
                warning=lost > _UNREACHED * (lost + facts["n"]),
            )
        if facts.get("mix_shift", 0) > _NOTABLE_SHIFT:
            notes.warn(
                f"The two sets for {name!r} differ in their mix of levels, by "
                f"{facts['mix_shift']:.0%} of the rows. A level that is merely harder to predict "
                f"changes the error too; {arg('keep_distribution', True)} rules that out."
            )
