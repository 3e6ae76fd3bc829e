"""One concept's two sets for the OOD test: drawn, described, and compared."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import Notes
from icon_stats.core.types import Floats, Indices
from icon_stats.design.sample import NO_VARIATION, Sample
from icon_stats.reliance.draws import imbalance
from icon_stats.reliance.matched_sets import Limits, Matcher, Pair
from icon_stats.reliance.statistics import error_gap
from icon_stats.reliance.strata import Bins, balanceable_rows, concept_levels
from icon_stats.results.validation import WEAK_CORRELATION

_EFFECTS = ("error_ood", "error_control", "delta", "se", "pvalue")
_NOTABLE_SHIFT = 0.02


def draw_sets(
    sample: Sample, name: str, bins: Bins, limits: Limits, n_bins: int, keep: bool, seed: int
) -> tuple[Pair, pd.DataFrame | None]:
    """One concept's sets, as positions in the sample and as a table for the user."""
    pool, concept = sample.concept(name)
    if concept is None:
        return Pair.refused(NO_VARIATION), None
    kept, left_out = balanceable_rows(concept, bins.take(pool))
    pool, levels = pool[kept], concept_levels(concept, n_bins).take(kept)
    # A stream of its own keeps a concept's sets the same whichever others are tested.
    rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="replace"))])
    pair = Matcher(bins.take(pool), levels, limits, keep_distribution=keep).draw(rng)
    if pair.reason:
        return pair, None
    if left_out:
        sample.notes.warn(left_out)
    chosen = np.r_[pair.balanced, pair.control]
    rows = pool[chosen]
    table = {
        "set": np.repeat(["ood", "control"], len(pair.control)),
        "row": sample.positions[rows],
        "label": sample.table.index[rows].to_numpy(),
        "outcome": sample.table[sample.outcome.name].array[rows],
        "value": sample.table[name].array[rows],
        "bin": pd.Categorical.from_codes(bins.codes[rows], pd.Index(bins.labels), ordered=True),
        "level": pd.Categorical.from_codes(
            levels.codes[chosen], pd.Index(levels.labels), ordered=True
        ),
    }
    return pair.within(pool), pd.DataFrame(table)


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


def remark_on_sets(name: str, facts: dict[str, Any], notes: Notes) -> None:
    if facts["mix_shift"] > _NOTABLE_SHIFT:
        notes.warn(
            f"The two sets for {name!r} differ in their mix of levels, by {facts['mix_shift']:.0%} "
            "of the rows. A level that is merely harder to predict changes the error too; "
            "keep_distribution=True rules that out."
        )
    if facts["feasible"] and abs(facts["correlation_natural"]) < WEAK_CORRELATION:
        notes.add(
            f"{name!r} is barely correlated with the outcome here, so there is little to remove "
            "and the test can detect little."
        )


def set_effect(errors: Floats, pair: Pair, bins: Indices, units: Indices) -> dict[str, float]:
    if pair.reason:
        return dict.fromkeys(_EFFECTS, np.nan)
    weights = np.zeros(len(errors))
    weights[pair.balanced] += 1 / len(pair.balanced)
    weights[pair.control] -= 1 / len(pair.control)
    means = errors[pair.balanced].mean(), errors[pair.control].mean()
    return dict(zip(_EFFECTS, (*means, *error_gap(errors, weights, bins, units)), strict=True))
