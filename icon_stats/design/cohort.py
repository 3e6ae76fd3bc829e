"""The one path from a user's table to typed columns, ids and clusters, for every function."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from icon_stats._util.errors import Notes, unknown_name
from icon_stats.core.types import Indices
from icon_stats.design.columns import level_codes
from icon_stats.design.options import TableOptions
from icon_stats.io.tables import Table, load_table, open_table, table_ids
from icon_stats.io.tables.frames import with_id


@dataclass(frozen=True)
class Cohort:
    """The columns that a function needs, typed. The cluster is a column even if it was an index."""

    table: Table
    frame: pd.DataFrame
    options: TableOptions

    @cached_property
    def ids(self) -> tuple[str, ...] | None:
        """Each row's id, complete and unique, if the option ``id`` names them."""
        id = self.options.id
        return None if id is None else table_ids(self.frame, id, self.table)

    def labelled(self) -> pd.DataFrame:
        """The frame on its ids, so that a message can name a row by one."""
        return (
            self.frame
            if self.ids is None
            else self.frame.set_axis(pd.Index(self.ids, dtype=object))
        )

    def clusters(self, rows: Indices) -> Indices | None:
        """The unit of each of `rows`, numbered from 0 without gaps."""
        name = self.options.cluster
        return None if name is None else level_codes(self.frame[name].iloc[rows])[0]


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
    """Read the columns `concepts`, or the `whole` table, with the id and the cluster.

    The columns in `factors` are never parsed as numbers or dates. Nor is the cluster, unless it is
    among `concepts` too.
    """
    cluster = options.cluster
    require_columns([cluster], [*table.header, *table.index_names])
    chosen = table if whole else table.select(concepts, also=[cluster])
    labels = {*factors, *([cluster] if cluster and cluster not in concepts else [])}
    frame = load_table(chosen, options, categorical=labels, strict=True, notes=notes)
    if cluster is not None and cluster not in frame:
        require_columns([cluster], [str(name) for name in frame.index.names if name is not None])
        frame = frame.assign(**{cluster: frame.index.get_level_values(cluster).array})
    return Cohort(table, frame, options)


def require_columns(names: Iterable[str | None], known: Collection[str]) -> None:
    """Refuse a name that is not among `known`, suggesting the nearest."""
    for name in sorted(set(filter(None, names)) - set(known)):
        raise unknown_name("column", name, filter(None, known))
