"""What all result classes share."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import pandas as pd

from icon_stats._util.atomic import atomic_path

if TYPE_CHECKING:
    from icon_stats.display.text import Summary


class Results(ABC):
    """A result shows itself as its summary.

    Subclasses are frozen dataclasses, declared with ``repr=False, eq=False``, whose public tables
    are made anew on each access, so that changing one leaves the result as it was.
    """

    @abstractmethod
    def summary(self) -> "Summary":
        """The result for reading, with ``as_text()``, ``as_html()`` and ``as_latex()``."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as one tidy table."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `load` opens in this and every later release.

        An earlier file at `path` is replaced only by a complete one.
        """
        from icon_stats.results.storage import to_bytes

        with atomic_path(path) as draft:
            draft.write_bytes(to_bytes(self))

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
