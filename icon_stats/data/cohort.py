"""The `Cohort`: a user's rows, read, typed, joined and encoded once, for every analysis."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from icon_stats._util.errors import Notes, arg
from icon_stats.core.types import Floats, Indices, Mask
from icon_stats.data.concepts.model import Concept, level_codes, on_rows, to_concept
from icon_stats.data.concepts.screening import PERSON_NAME, repeated_units, screen_column
from icon_stats.data.ids import index_labels, name_says
from icon_stats.data.layers.layer import Layer
from icon_stats.data.options import TableOptions
from icon_stats.data.tables import Table, load_table, open_table, table_ids
from icon_stats.data.tables.frames import take_rows, with_id
from icon_stats.data.tables.source import require_columns as require_columns


@dataclass(frozen=True)
class Cohort:
    """Some rows of a table, with the layers and the weights that were joined to them.

    Attributes
    ----------
    frame : DataFrame
        The typed columns, on the table's own index. The cluster is a column even if it was an
        index.
    factors : set of str
        The columns that are encoded by their levels, whatever they hold.
    positions : ndarray, shape (n,)
        Where each row stands among the `n_read` of the user's table.
    ids : ndarray of str, shape (n,), or None
        If the option ``id`` names them.
    is_labelled : bool
        Whether the rows have ids, or an index other than the default one.
    layers, layer_rows : mapping
        Each layer as the user gave it, and each row's position in it.
    weights : ndarray, shape (n,), or None
    n_unmatched, n_joined : int
        The rows of the first layer that the join left out, and the rows that it gave.
    """

    table: Table
    frame: pd.DataFrame
    options: TableOptions
    factors: frozenset[str]
    positions: Indices
    n_read: int
    ids: "np.ndarray | None" = None
    is_labelled: bool = False
    layers: Mapping[str, Layer] = field(default_factory=dict)
    layer_rows: Mapping[str, Indices] = field(default_factory=dict)
    weights: Floats | None = None
    n_unmatched: int = 0
    n_joined: int = 0
    # By column: the concept, its row for each position in the table, and the remarks on it.
    _encoded: dict[str, tuple[Concept, Indices, Notes]] = field(default_factory=dict)
    # The remarks on each column that has been screened, and under None those on the cluster.
    _screened: Mapping[str | None, Notes] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The frame on its ids, so that a message can name a row by one."""
        if self.ids is None:
            return self.frame
        return self.frame.set_axis(pd.Index(self.ids, dtype=object))

    @cached_property
    def clusters(self) -> Indices | None:
        """Each row's unit, numbered from 0 without gaps."""
        name = self.options.cluster
        return None if name is None else level_codes(self.frame[name])[0]

    @property
    def units(self) -> Indices:
        """Each row's cluster, or else the row itself."""
        return np.arange(len(self)) if self.clusters is None else self.clusters

    def has(self, columns: Iterable[str]) -> Mask:
        """Which rows have all of these columns."""
        return np.asarray(self.frame[list(columns)].notna().to_numpy(bool).all(axis=1))

    def take(self, rows: Indices) -> "Cohort":
        """These rows, in this order. What has been encoded is not encoded again."""
        return replace(
            self,
            frame=take_rows(self.frame, rows),
            positions=self.positions[rows],
            ids=None if self.ids is None else self.ids[rows],
            layer_rows={name: places[rows] for name, places in self.layer_rows.items()},
            weights=None if self.weights is None else self.weights[rows],
            _encoded=dict(self._encoded),
        )

    def screened(
        self, notes: Notes, concepts: list[str], outcomes: list[str], amounts: Collection[str] = ()
    ) -> "Cohort":
        """The cohort with these columns as they are meant, and with the cluster that its rows show.

        What would give a wrong number is refused. The `outcomes` and `amounts` are never codes.
        """
        frame, options, said = self.frame.copy(deep=False), self.options, dict(self._screened)
        declared = replace(options, categorical=self.factors)
        for name in dict.fromkeys([*outcomes, *concepts]):
            if name not in said:
                is_concept = name not in (*outcomes, *amounts, options.cluster)
                column, own = self.cells[name], said.setdefault(name, Notes())
                if (meant := screen_column(name, column, declared, own, is_concept)) is not column:
                    frame[name] = meant.array
            notes.include(said[name])
        signs = () if options.cluster else repeated_units(frame, concepts, outcomes)
        for name, units, shared in islice(signs, 1):
            if not options.is_real(name):
                frame[name], options = units, replace(options, cluster=name)
                said.setdefault(None, Notes()).add(
                    f"Rows with the same {shared} seem to be repeats of one person, so the "
                    f"{len(self):,} rows count as {frame[name].nunique():,} clusters. Name "
                    f"another unit with {arg('cluster')}, or if the rows are independent, pass "
                    f"{arg('as_is', [name])}."
                )
        notes.include(said.get(None, Notes()))
        encoded = {n: e for n, e in self._encoded.items() if frame[n].dtype == self.frame[n].dtype}
        return replace(self, frame=frame, options=options, _screened=said, _encoded=encoded)

    def concept(self, name: str, notes: Notes, rows: Indices | None = None) -> Concept:
        """A column on some of the rows that have it, by default all of those.

        The first call encodes it; later ones repeat its remarks and cut it to `rows`.
        """
        if name not in self._encoded:
            column, own = self.cells[name], Notes()
            having = np.flatnonzero(column.notna())
            places = np.full(self.n_read, -1)
            places[self.positions[having]] = np.arange(len(having))
            column = take_rows(column, having)
            concept = to_concept(name, column, categorical=name in self.factors, notes=own)
            self._encoded[name] = concept, places, own
        concept, places, own = self._encoded[name]
        notes.include(own)
        places = places[self.positions if rows is None else self.positions[rows]]
        return on_rows(concept, places[places >= 0])


def open_cohort(source: object, options: TableOptions) -> Table:
    """The user's table with its header read, and its id column under the name they gave."""
    return with_id(open_table(source), options.id)


def read_cohort(
    table: Table,
    options: TableOptions,
    notes: Notes,
    *,
    concepts: Sequence[str],
    factors: Collection[str],
    whole: bool = False,
) -> Cohort:
    """Read the columns `concepts`, or the `whole` table, with the id, cluster and weights.

    The columns in `factors` are never parsed as numbers or dates. Nor is the cluster, unless it is
    among `concepts` too.
    """
    cluster, id = options.cluster, options.id
    require_columns([cluster], [*table.header, *table.index_names])
    require_columns([options.weight_column], table.header)
    whole = whole and (table.chosen is None or set(concepts) <= set(table.names))
    # Where every named column is used, one that has lost its name must not be passed over.
    roles = {*concepts, id, cluster, options.weight_column}
    whole = whole or (table.chosen is None and roles >= set(table.names))
    unused = () if cluster else (name for name in table.header if name not in roles)
    people = [name for name in unused if name_says(name, PERSON_NAME)][:3]
    chosen = table if whole else table.select(concepts, [cluster, options.weight_column, *people])
    labels = {*factors, *people, *([cluster] if cluster and cluster not in concepts else [])}
    lenient = replace(options, as_is=options.as_is is True or [*options.as_is, *people])
    frame = load_table(chosen, lenient, categorical=labels, strict=True, notes=notes)
    if cluster is not None and cluster not in frame:
        require_columns([cluster], [str(name) for name in frame.index.names if name is not None])
        frame = frame.assign(**{cluster: frame.index.get_level_values(cluster).array})
    ids, n = None if id is None else np.array(table_ids(frame, id, table), object), len(frame)
    labelled = ids is not None or index_labels(frame.index) is not None
    factors = frozenset(factors)
    return Cohort(table, frame, options, factors, np.arange(n), n, ids, labelled, n_joined=n)
