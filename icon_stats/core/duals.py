"""Each concept's coefficients and own part in a batch of samples, any of which may be aliased."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from icon_stats.core.span import ALIASED_VARIANCE, Grouping
from icon_stats.core.types import Floats, Mask

_ALIAS_LENGTH = 1e5
_CLEARLY_INDEPENDENT = 1e5  # the largest variance inflation


@dataclass(frozen=True)
class Duals:
    """The dual basis of the concepts' columns: column j is orthogonal to every other column.

    Attributes
    ----------
    columns : ndarray, shape (b, r + a, D)
        The last a rows hold the aliases, magnified. An aliased combination then points almost
        wholly out of the concepts' space and explains nothing, which is the limit of a ridge.
    rank : int
        r.
    """

    columns: Floats
    rank: int
    grouping: Grouping

    @classmethod
    def of(cls, coordinates: Floats, grouping: Grouping) -> "Duals":
        """From `coordinates` of shape (b, r, D), where a level that is absent has left zeros."""
        gram = coordinates.mT @ coordinates
        np.einsum("bii->bi", gram)[~coordinates.any(axis=1)] = 1.0
        with suppress(np.linalg.LinAlgError):
            # Most samples have no alias, and an inverse costs a fraction of an eigendecomposition.
            inverse = np.linalg.inv(gram)
            if np.abs(inverse).max() < _CLEARLY_INDEPENDENT:
                return cls(coordinates @ inverse, coordinates.shape[1], grouping)
        variances, directions = np.linalg.eigh(gram)
        kept = variances > ALIASED_VARIANCE
        inverse = directions * (kept / np.where(kept, variances, 1.0))[:, None, :]
        count = int(np.count_nonzero(~kept, axis=1).max())
        aliases = (directions * ~kept[:, None, :])[:, :, :count].mT
        columns = [coordinates @ inverse @ directions.mT, _ALIAS_LENGTH * aliases]
        return cls(np.concatenate(columns, axis=1), coordinates.shape[1], grouping)

    @property
    def direct(self) -> Floats:
        """What turns the basis' coefficients into those of the columns, shape (b, r, D)."""
        return self.columns[:, : self.rank]

    def identified(self) -> Mask:
        """The concepts that take part in no alias, shape (b, q)."""
        involvement = self.grouping.total(np.sum(self.columns[:, self.rank :] ** 2, axis=1))
        return involvement < ALIASED_VARIANCE * _ALIAS_LENGTH**2

    def own(self) -> Floats:
        """A basis of what each concept adds to the others, shape (b, r, D), padded with zeros."""
        own = self.columns * _inverse_root(np.sum(self.columns**2, axis=1, keepdims=True))
        for concept in np.flatnonzero(self.grouping.sizes > 1):
            part = self.columns[:, :, self.grouping.slices[concept]]
            own[:, :, self.grouping.slices[concept]] = part @ orthonormaliser(part)
        return own[:, : self.rank]


def orthonormaliser(columns: Floats) -> Floats:
    """`T` such that ``columns @ T`` is orthonormal or zero: (..., r, d) to (..., d, d)."""
    squares, directions = np.linalg.eigh(columns.mT @ columns)
    return np.asarray(directions * _inverse_root(squares)[..., None, :])


def _inverse_root(squares: Floats) -> Floats:
    # The dual of orthonormal columns is never much shorter than one, unless it is zero.
    return np.where(squares > 1e-3, squares, np.inf) ** -0.5
