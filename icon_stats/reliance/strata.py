"""The bins of the outcome and the levels of a concept, within which rows are drawn."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from icon_stats._util.errors import quoted
from icon_stats.core.basis import number_basis
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept
from icon_stats.scoring.metrics import excess_events

# The paper's 2 and 0.05 years, for ages whose standard deviation is 7.5 years.
BIN_WIDTH_IN_SD = 2 / 7.5
MEAN_TOLERANCE_IN_SD = 0.05 / 7.5
_RARE = 0.05
_TIME_BINS = 5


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


@dataclass(frozen=True)
class Levels:
    """A concept's levels, or its quantile bins over the whole pool.

    Attributes
    ----------
    moments : ndarray, shape (n, k)
        What else, beside the levels, describes the concept's distribution.
    """

    codes: Indices
    labels: tuple[str, ...]
    basis: Floats
    moments: Floats

    def take(self, rows: Indices) -> "Levels":
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        labels = tuple(self.labels[at] for at in present)
        return Levels(codes, labels, self.basis[rows], self.moments[rows])


def balanceable_rows(concept: Concept, bins: Bins) -> tuple[Indices, str]:
    """All rows but those of a factor's rare levels that part of the outcome's range lacks.

    No draw can balance such a level, and it would stop the others from being balanced. The text
    says which rows were left out, if any.
    """
    if concept.codes is None or len(concept.levels) < 3:
        return np.arange(len(bins.codes)), ""
    occurs = np.zeros((len(bins.labels), len(concept.levels)), dtype=bool)
    occurs[bins.codes, concept.codes] = True
    lacking, sizes = bins.shares @ ~occurs > _RARE, np.bincount(concept.codes)
    # Levels of equal size go or stay together.
    up_to_size = (sizes <= sizes[:, None]) @ (sizes * lacking)
    dropped = lacking & (up_to_size <= _RARE * len(bins.codes))
    if not dropped.any() or (~dropped).sum() < 2:
        return np.arange(len(bins.codes)), ""
    left_out = (
        f"{sizes[dropped].sum():,} rows with {concept.name} = "
        f"{quoted(np.array(concept.levels)[dropped])} are left out of the draw: too rare to be "
        "balanced across the outcome."
    )
    return np.flatnonzero(~dropped[concept.codes]), left_out


def by_first_row(bins: Bins, levels: Levels) -> tuple[Bins, Levels]:
    """Number classes and levels as they first occur, so that a draw ignores how labels sort."""

    def renumber(strata: Bins | Levels) -> tuple[Indices, Indices, tuple[str, ...]]:
        order = np.argsort(
            np.unique(np.r_[strata.codes, : len(strata.labels)], return_index=True)[1]
        )
        return order, np.argsort(order)[strata.codes], tuple(strata.labels[at] for at in order)

    if bins.sd is None:
        order, codes, labels = renumber(bins)
        bins = replace(bins, codes=codes, labels=labels, shares=bins.shares[order])
    _, codes, labels = renumber(levels)
    return bins, replace(levels, codes=codes, labels=labels)


def number_bins(values: Floats, reference: Floats, width: float | None) -> Bins:
    """Bins of equal width that start at its multiples; only those that hold a row are kept."""
    sd = float(reference.std())
    width = width or BIN_WIDTH_IN_SD * sd
    starts, codes = np.unique(np.floor(np.r_[values, reference] / width), return_inverse=True)
    digits = 3 + int(np.log10(np.abs(starts).max() + 1))
    labels = tuple(f"{at * width:.{digits}g} to {(at + 1) * width:.{digits}g}" for at in starts + 0)
    shares = np.bincount(codes[len(values) :], minlength=len(starts)) / len(reference)
    basis = ((values - reference.mean()) / sd)[:, None]
    return Bins(codes[: len(values)], labels, shares, basis, sd)


def class_bins(codes: Indices, reference: Indices, labels: tuple[str, ...]) -> Bins:
    """One bin for each class."""
    shares = np.bincount(reference, minlength=len(labels)) / len(reference)
    present = np.flatnonzero(shares)
    # The second of two classes gives a correlation its sign. More are all kept, so that none is
    # singled out by its label.
    kept = present[1:] if len(present) == 2 else present
    centred = (codes[:, None] == kept) - shares[kept]
    return Bins(codes, labels, shares, centred / np.sqrt(shares * (1 - shares))[kept])


def time_bins(times: Floats, events: NDArray[np.bool_]) -> Bins:
    """Quantile bins of the time, for events and for censored rows apart."""
    keys = np.zeros(len(times))
    for first, state in ((0, events), (_TIME_BINS, ~events)):
        keys[state] = first + (rankdata(times[state]) - 0.5) * _TIME_BINS // max(state.sum(), 1)
    found, codes = np.unique(keys.astype(np.intp), return_inverse=True)
    labels = tuple(
        f"{'censored' if at >= _TIME_BINS else 'event'} Q{at % _TIME_BINS + 1}" for at in found
    )
    basis = number_basis(excess_events(times, events))
    return Bins(codes, labels, np.bincount(codes) / len(codes), basis)


def concept_levels(concept: Concept, n_bins: int) -> Levels:
    """A factor's levels, or about `n_bins` quantile bins that never split equal values."""
    if concept.codes is not None:
        # The sign of a correlation should be that of the second level, whatever the basis.
        basis = concept.basis
        if concept.df == 1:
            basis = basis * np.sign(basis[concept.codes.argmax()])
        return Levels(concept.codes, concept.levels, basis, basis[:, :0])
    assert concept.values is not None
    quantiles = np.floor((rankdata(concept.values) - 0.5) * n_bins / len(concept.values))
    found, codes = np.unique(quantiles, return_inverse=True)
    labels = tuple(f"Q{number + 1}" for number in range(len(found)))
    return Levels(codes, labels, concept.basis, np.hstack([concept.basis, concept.basis**2 / 2]))
