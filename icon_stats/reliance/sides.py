"""A sample's outcome and concepts in the forms that are balanced: columns, levels and bins."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.core.basis import number_basis
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept, to_concept
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import Sample, class_names, column_names, read_folds, read_sample
from icon_stats.inspection.association import separation
from icon_stats.reliance.statistics import curve_basis, time_basis
from icon_stats.scoring.metrics import excess_events

_BINS = 5
_BIN_WIDTH_IN_SD = 2 / 7.5  # the paper's 2 years, for ages whose SD is 7.5 years
_RARE = 0.05


@dataclass(frozen=True)
class Side:
    """The outcome or a concept, as it is balanced. All columns are of order one.

    Attributes
    ----------
    basis : ndarray, shape (n, k)
        What must be uncorrelated with the other side's.
    margins : ndarray, shape (n, m)
        What must keep its mean. It spans `basis`.
    codes : ndarray, shape (n,)
        Each row's level or bin, among `labels`. Rows without overlap are left out by these.
    exact : bool
        Whether `basis` spans the levels.
    """

    basis: Floats
    margins: Floats
    codes: Indices
    labels: tuple[str, ...]
    exact: bool = False

    def take(self, rows: Indices) -> "Side":
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        labels = tuple(self.labels[at] for at in present)
        return Side(self.basis[rows], self.margins[rows], codes, labels, self.exact)

    def among(self, rows: Indices, n: int) -> "Side":
        """A side that is known on `rows` only, on all `n`. Being unknown keeps its share."""
        own = np.c_[self.basis - self.basis.mean(axis=0), self.margins, np.ones(len(rows))]
        columns, codes = np.zeros((n, own.shape[1])), np.full(n, len(self.labels))
        columns[rows], codes[rows] = own, self.codes
        return Side(columns[:, : self.basis.shape[1]], columns, codes, (*self.labels, "unknown"))


@dataclass(frozen=True)
class Bins:
    """The outcome of the pool, binned, and the distribution that a drawn set should have.

    Attributes
    ----------
    codes : ndarray, shape (n,)
        Each row's position in `labels`.
    shares : ndarray, shape (bins,)
        The share of the reference in each bin.
    basis : ndarray, shape (n, k)
        Columns that span the outcome, with mean zero in the reference. A numeric outcome has
        one, with unit variance in the reference.
    sd : float or None
        The standard deviation of the reference; None for classes.
    """

    codes: Indices
    labels: tuple[str, ...]
    shares: Floats
    basis: Floats
    sd: float | None = None

    def take(self, rows: Indices) -> "Bins":
        return replace(self, codes=self.codes[rows], basis=self.basis[rows])


def sample_among(arguments: Mapping[str, Any], notes: Notes) -> Sample:
    """The sample that a public function's arguments describe."""
    curved = False if arguments.get("curved") is None else arguments["curved"]
    return read_sample(
        arguments["data"],
        TableOptions.among({**arguments, "curved": curved}),
        notes,
        outcome=arguments["outcome"],
        folds=read_folds(arguments["prediction"]) if "prediction" in arguments else {},
        concepts=column_names("concepts", arguments["concepts"]),
        event=arguments["event"],
        positive=arguments["positive"],
        curved=curved,
    )


def outcome_curve(sample: Sample, rows: Indices) -> Floats:
    """Columns that let a prediction follow the outcome on `rows` in any smooth way."""
    outcome, n_units = sample.outcome, int(sample.units(rows).max()) + 1
    if sample.events is not None:
        return time_basis(np.asarray(outcome.values)[rows], sample.events[rows], n_units)
    basis = outcome.basis[rows]
    return curve_basis(basis[:, 0], n_units) if outcome.codes is None else basis


def outcome_side(sample: Sample, rows: Indices, cases: object = None) -> Side:
    """The outcome on `rows`. With `cases`, only one class against the rest is decorrelated."""
    outcome, basis, curve = sample.outcome, sample.outcome.basis[rows], outcome_curve(sample, rows)
    if sample.events is not None:
        excess = excess_events(np.asarray(outcome.values)[rows], sample.events[rows])
        codes, basis = (excess > 0).astype(np.intp), number_basis(excess)
        return Side(basis, np.c_[basis, curve], codes, ("late or censored", "early event"))
    if outcome.codes is None:
        return Side(basis, curve, *quantile_bins(np.asarray(outcome.values)[rows], _BINS))
    if isinstance(cases, np.ndarray) and len(outcome.levels) > 2:
        codes = cases[rows].astype(np.intp)
        return Side(number_basis(codes), basis, codes, ("the rest", "the positive class"), True)
    codes = outcome.codes[rows]
    return Side(_signed(basis, codes), basis, codes, outcome.levels, True)


def concept_side(
    sample: Sample, concept: Concept, rows: Indices, outcome: Floats, n_bins: int = _BINS
) -> Side:
    """A concept that was encoded on `rows`. `outcome` is the outcome's basis on those."""
    basis = concept.basis
    if concept.codes is not None:
        return Side(_signed(basis, concept.codes), basis, concept.codes, concept.levels, True)
    parts = sample.parts(concept.name, rows) if concept.kind == "group" else [concept]
    margins = np.hstack([basis, *(flexible(part) for part in parts)])
    if concept.values is not None:
        return Side(basis, margins, *quantile_bins(concept.values, n_bins))
    # Several columns overlap least along the direction that goes most with the outcome.
    leading = np.linalg.svd(basis.T @ outcome)[0][:, 0]
    codes, labels = quantile_bins(basis @ leading, n_bins)
    return Side(basis, margins, codes, tuple(f"Q{at + 1}" for at in range(len(labels))))


def sampling_weights(sample: Sample) -> Floats:
    """The cohort's weights, or ones."""
    return np.ones(len(sample.table)) if sample.cohort.weights is None else sample.cohort.weights


def is_product(sample: Sample, name: str) -> bool:
    """Whether a concept is an interaction in a formula."""
    return name in sample.terms and len(sample.terms[name].terms[name]) > 1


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


def balanceable_rows(concept: Concept, bins: Bins, notes: Notes) -> Indices:
    """All rows but those of a factor's rare levels that part of the outcome's range lacks.

    No draw can balance such a level, and it would stop the others from being balanced.
    """
    if concept.codes is None or len(concept.levels) < 3:
        return np.arange(len(bins.codes))
    occurs = np.zeros((len(bins.labels), len(concept.levels)), dtype=bool)
    occurs[bins.codes, concept.codes] = True
    lacking, sizes = bins.shares @ ~occurs > _RARE, np.bincount(concept.codes)
    # Levels of equal size go or stay together.
    up_to_size = (sizes <= sizes[:, None]) @ (sizes * lacking)
    dropped = lacking & (up_to_size <= _RARE * len(bins.codes))
    if not dropped.any() or (~dropped).sum() < 2:
        return np.arange(len(bins.codes))
    notes.add(
        f"{sizes[dropped].sum():,} rows with {concept.name} = "
        f"{quoted(np.array(concept.levels)[dropped])} cannot be drawn: too rare to be "
        "balanced across the outcome."
    )
    return np.flatnonzero(~dropped[concept.codes])


def outcome_bins(
    sample: Sample, reference: "pd.Series[Any] | None" = None, width: float | None = None
) -> Bins:
    """Bin the sample's outcome. Without a reference, the sample is its own."""
    outcome = sample.outcome
    if sample.events is not None:
        return _time_bins(np.asarray(outcome.values), sample.events)
    if outcome.codes is None:
        values = outcome.values
        if reference is not None:
            values = to_concept(outcome.name, reference, notes=sample.notes).values
        if values is None:
            raise InputError(f"{outcome.name!r} is a number in the data, but not in the reference.")
        return _number_bins(np.asarray(outcome.values), values, width)

    code_of = dict(zip(sample.classes, outcome.codes, strict=True))
    names = sample.classes if reference is None else class_names(reference)
    if unknown := sorted(set(names) - set(code_of)):
        raise InputError(
            f"The reference has {outcome.name} = {quoted(unknown)}, which no row of the data has. "
            "Use the same labels in both, or leave those rows out of the reference."
        )
    shares = np.bincount([code_of[name] for name in names], minlength=len(code_of)) / len(names)
    present = np.flatnonzero(shares)
    # The second of two classes gives a correlation its sign. More are all kept, so that none is
    # singled out by its label.
    kept = present[1:] if len(present) == 2 else present
    basis = ((outcome.codes[:, None] == kept) - shares[kept]) / np.sqrt(shares * (1 - shares))[kept]
    return Bins(outcome.codes, outcome.levels, shares, basis)


def _number_bins(values: Floats, reference: Floats, width: float | None) -> Bins:
    """Bins of equal width that start at its multiples; only those that hold a row are kept."""
    sd = float(reference.std())
    width = width or _BIN_WIDTH_IN_SD * sd
    starts, codes = np.unique(np.floor(np.r_[values, reference] / width), return_inverse=True)
    digits = 3 + int(np.log10(np.abs(starts).max() + 1))
    labels = tuple(f"{at * width:.{digits}g} to {(at + 1) * width:.{digits}g}" for at in starts + 0)
    shares = np.bincount(codes[len(values) :], minlength=len(starts)) / len(reference)
    basis = ((values - reference.mean()) / sd)[:, None]
    return Bins(codes[: len(values)], labels, shares, basis, sd)


def _time_bins(times: Floats, events: Mask) -> Bins:
    """Quantile bins of the time, for events and for censored rows apart."""
    keys = np.zeros(len(times))
    for first, state in ((0, events), (_BINS, ~events)):
        keys[state] = first + (rankdata(times[state]) - 0.5) * _BINS // max(state.sum(), 1)
    found, codes = np.unique(keys.astype(np.intp), return_inverse=True)
    labels = tuple(f"{'censored' if at >= _BINS else 'event'} Q{at % _BINS + 1}" for at in found)
    basis = number_basis(excess_events(times, events))
    return Bins(codes, labels, np.bincount(codes) / len(codes), basis)


def _signed(basis: Floats, codes: Indices) -> Floats:
    """The second of two levels gives a correlation its sign."""
    return basis * (np.sign(basis[codes.argmax()]) if basis.shape[1] == 1 else 1)
