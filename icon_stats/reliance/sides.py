"""A sample's outcome and concepts in the form that weights are found for."""

import numpy as np
import pandas as pd
from scipy.stats import chi2, rankdata

from icon_stats._util.errors import Notes
from icon_stats._util.spelling import arg
from icon_stats.core.basis import number_basis
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.columns import to_concept
from icon_stats.data.concepts.curves import curve, is_straight
from icon_stats.data.concepts.model import Concept
from icon_stats.data.concepts.separation import separation
from icon_stats.data.sample import Sample
from icon_stats.reliance.draws import association
from icon_stats.reliance.results import WEAK_CORRELATION
from icon_stats.reliance.statistics import curve_basis, time_basis
from icon_stats.reliance.weights import Side
from icon_stats.scoring.metrics import excess_events

_BINS = 5
_FALSE_ALARMS = 1e-4


def outcome_side(sample: Sample, rows: Indices, cases: object = None) -> Side:
    """The outcome on `rows`. With `cases`, only one class against the rest is decorrelated."""
    outcome, n_units = sample.outcome, int(sample.units(rows).max()) + 1
    basis = outcome.basis[rows]
    if sample.events is not None:
        times, events = np.asarray(outcome.values)[rows], sample.events[rows]
        excess = excess_events(times, events)
        codes, basis = (excess > 0).astype(np.intp), number_basis(excess)
        margins = np.c_[basis, time_basis(times, events, n_units)]
        return Side(basis, margins, codes, ("late or censored", "early event"))
    if outcome.codes is None:
        codes, labels = quantile_bins(np.asarray(outcome.values)[rows], _BINS)
        return Side(basis, curve_basis(basis[:, 0], n_units), codes, labels)
    if isinstance(cases, np.ndarray) and len(outcome.levels) > 2:
        codes = cases[rows].astype(np.intp)
        return Side(number_basis(codes), basis, codes, ("the rest", "the positive class"), True)
    codes = outcome.codes[rows]
    return Side(_signed(basis, codes), basis, codes, outcome.levels, True)


def concept_side(sample: Sample, concept: Concept, rows: Indices, outcome: Side) -> Side:
    """A concept that was encoded on `rows`, which are those of `outcome` too."""
    basis = concept.basis
    if concept.codes is not None:
        return Side(_signed(basis, concept.codes), basis, concept.codes, concept.levels, True)
    parts = sample.parts(concept.name, rows) if concept.kind == "group" else [concept]
    margins = np.hstack([basis, *(flexible(part) for part in parts)])
    if concept.values is not None:
        return Side(basis, margins, *quantile_bins(concept.values, _BINS))
    # Several columns overlap least along the direction that goes most with the outcome.
    leading = np.linalg.svd(basis.T @ np.c_[outcome.basis, np.zeros(len(basis))])[0][:, 0]
    codes, labels = quantile_bins(basis @ leading, _BINS)
    return Side(basis, margins, codes, tuple(f"Q{at + 1}" for at in range(len(labels))))


def flexible(concept: Concept, n_units: int = 0) -> Floats:
    """A number as a spline; any other concept as it is."""
    if concept.codes is not None or concept.values is None or not concept.df:
        return concept.basis
    return np.hstack([concept.basis, curve_basis(number_basis(concept.values)[:, 0], n_units)])


def quantile_bins(values: Floats, count: int) -> tuple[Indices, tuple[str, ...]]:
    """About `count` bins that never split equal values, each named by its range.

    >>> quantile_bins(np.array([1.0, 2, 3, 3, 3, 3]), 2)
    (array([0, 0, 1, 1, 1, 1]), ('1 to 2', '3'))
    """
    codes = np.unique(values, return_inverse=True)[1]
    if codes.max() >= count:
        quantiles = np.floor((rankdata(values) - 0.5) * count / len(values))
        codes = np.unique(quantiles, return_inverse=True)[1]
    ends = pd.Series(values).groupby(codes).agg(["min", "max"]).to_numpy()
    for digits in range(4, 18):
        texts = [dict.fromkeys(f"{end:.{digits}g}" for end in pair) for pair in ends]
        labels = tuple(map(" to ".join, texts))
        if len(set(labels)) == len(labels) and "e+" not in "".join(labels):
            break
    return codes, labels


def named_separation(sample: Sample, concept: Concept, rows: Indices) -> str:
    """What `separation` says of a concept on its `rows`, for an outcome of any type."""
    name = sample.outcome.name
    column = sample.table[name].iloc[rows]
    if sample.events is not None:
        name, column = "event", pd.Series(np.where(sample.events[rows], "yes", "no"))
    factor = sample.outcome.codes is not None
    return separation(to_concept(name, column, categorical=factor, notes=Notes()), concept)


def warn_of_curved_link(sample: Sample, concept: Concept, rows: Indices, outcome: Floats) -> None:
    """Say so if most of a number's link with the outcome is one that a correlation misses."""
    if not is_straight(concept):
        return
    bent, ones = curve([concept], True, {})[0].basis, np.ones(len(rows))
    line, whole = (abs(association(outcome, basis, ones)) for basis in (concept.basis, bent))
    chance = chi2.isf(_FALSE_ALARMS, bent.shape[1] * outcome.shape[1]) / (
        sample.units(rows).max() + 1
    )
    if whole > 2 * line and whole**2 - line**2 > max(chance, WEAK_CORRELATION**2):
        sample.notes.warn(
            f"The link of {concept.name!r} with {sample.outcome.name} is curved: its correlation "
            f"is {line:.2f} as a line and {whole:.2f} as a spline. This test removes only the "
            f"line; {arg('reweight', True)} with {arg('curved', True)} removes the curve."
        )


def _signed(basis: Floats, codes: Indices) -> Floats:
    """The second of two levels gives a correlation its sign."""
    return basis * (np.sign(basis[codes.argmax()]) if basis.shape[1] == 1 else 1)
