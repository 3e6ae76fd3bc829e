"""One concept's two sets for the OOD test: drawn, described, and compared."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from icon_stats._util.errors import Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats.core.types import Indices
from icon_stats.data.concepts.model import Concept
from icon_stats.data.sample import NO_VARIATION, Sample
from icon_stats.reliance.changes import Change, between_sets
from icon_stats.reliance.draws import imbalance
from icon_stats.reliance.matched_sets import Limits, Matcher, Pair
from icon_stats.reliance.results import WEAK_CORRELATION
from icon_stats.reliance.sides import named_separation, warn_of_curved_link
from icon_stats.reliance.strata import Bins, Levels, balanceable_rows, concept_levels
from icon_stats.reliance.weights import Side
from icon_stats.scoring.metric_names import RANKINGS
from icon_stats.scoring.metrics import Metric
from icon_stats.scoring.scorer import Scored

SEVERAL = "it is several columns"
_NOTABLE_SHIFT = 0.02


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


def why_not_balanced(sample: Sample, concept: Concept | None, *, several: bool) -> str:
    """Why a concept can have no OOD test, if so. `several` allows it several columns."""
    if concept is None:
        return NO_VARIATION
    term = sample.terms.get(concept.name)
    if term and (len(term.terms[concept.name]) > 1 or sample.outcome.name in term.columns):
        return "it is an interaction, or holds the outcome"
    return SEVERAL * (not several and concept.codes is None and concept.df > 1)


def draw_sets(
    sample: Sample, name: str, bins: Bins, limits: Limits, n_bins: int, keep: bool, seed: int
) -> Contrast:
    """One concept's two drawn sets."""
    complete, concept = sample.concept(name)
    reason = why_not_balanced(sample, concept, several=False)
    if concept is None or reason:
        return Contrast(describe_sets(Pair.refused(reason), None))
    warn_of_curved_link(sample, concept, complete, bins.basis[complete])
    kept, left_out = balanceable_rows(concept, bins.take(complete))
    pool, levels = complete[kept], concept_levels(concept, n_bins).take(kept)
    # A stream of its own keeps a concept's sets the same whichever others are tested.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
    pair = Matcher(bins.take(pool), levels, limits, keep_distribution=keep).draw(rng)
    if pair.reason:
        apart = named_separation(sample, concept, complete)
        reason = "; ".join(filter(None, [pair.reason, apart]))
        return Contrast(describe_sets(pair, None) | {"reason": reason})
    if left_out:
        sample.notes.warn(left_out)
    chosen = np.r_[pair.balanced, pair.control]
    rows = listed_rows(sample, concept, pool, chosen, bins.take(pool), levels)
    pair, units = pair.within(pool), sample.units(np.arange(len(bins.codes)))
    return Contrast(
        describe_sets(pair, rows),
        rows,
        lambda metric: between_sets(metric, pair, bins.codes, units),
    )


def listed_rows(
    sample: Sample,
    concept: Concept,
    pool: Indices,
    chosen: Indices,
    bins: Bins | Side,
    levels: Levels | Side,
) -> pd.DataFrame:
    """For the user: the rows `chosen` from `pool` for the OOD set, then as many for the control."""
    rows, (column, *others) = pool[chosen], sample.members[concept.name]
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


def describe_sets(pair: Pair, rows: pd.DataFrame | None) -> dict[str, Any]:
    shift = unbalanced = np.nan
    if rows is not None:
        size = len(pair.control)
        bins, levels = (rows[column].cat.codes.to_numpy(np.intp) for column in ("bin", "level"))
        counts = np.zeros((2, bins.max() + 1, levels.max() + 1))
        np.add.at(counts, (np.repeat([0, 1], size), bins, levels), 1 / size)
        ood, control = counts
        shift = np.abs(ood.sum(axis=0) - control.sum(axis=0)).sum() / 2
        unbalanced = imbalance(ood)
    return {
        "feasible": not pair.reason,
        "reason": pair.reason,
        "n": len(pair.control),
        "n_shared": len(np.intersect1d(pair.balanced, pair.control)),
        "correlation_natural": pair.correlation_natural,
        "correlation_control": pair.correlation_control,
        "correlation_ood": pair.correlation_balanced,
        "mean_gap": pair.mean_gap,
        "variance_gap": pair.variance_gap,
        "imbalance": unbalanced,
        "mix_shift": shift,
    }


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
