"""The result of `erase`, and the erased layer in the form in which the layer came."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import IconError, InputError, Notes, arg, call, quoted, warned
from icon_stats._util.progress import progress
from icon_stats.core.blocks import working_type
from icon_stats.core.types import Floats
from icon_stats.data.cohort import open_cohort, read_cohort
from icon_stats.data.joined import Joiner
from icon_stats.data.layers.layer import Layer, column_parts, is_instance, project
from icon_stats.data.layers.manifest import Grid
from icon_stats.data.layers.stored import Store, StoredLayer, open_store
from icon_stats.data.one_layer import column_order, read_layer
from icon_stats.data.options import TableOptions
from icon_stats.data.store.writer import StoreWriter
from icon_stats.data.tables import open_table
from icon_stats.data.tables.source import column_name
from icon_stats.display.text import Summary, TextTable, settings_table, share
from icon_stats.networks._torch import torch
from icon_stats.networks.edits import Edit, edited
from icon_stats.repair.coding import apply_coding
from icon_stats.repair.decoder import marking
from icon_stats.results.base import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_BATCH_VALUES = 2**23


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Eraser(Results):
    """Takes concepts out of one layer, on any rows. `erase` returns one.

    Attributes
    ----------
    layer : str
        The layer's name.
    shape : tuple of int
        The shape of one row.
    removed, kept : tuple of str
        The concepts.
    rank : int
        How many directions of the layer are changed.
    shrinkage : float
        From 0 to 1: how far the residual covariance was drawn towards independent columns.
    needs_labels : bool
        Whether the layer is too narrow to tell the removed concepts from the kept ones. Only
        `transform` with labels then works.
    nobs, n_dropped : int
        The rows used, and those left out.
    notes : tuple of str
        Every remark and warning about the data.

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> layer = np.random.default_rng(0).normal(size=(200, 3, 4))
    >>> eraser = icon_stats.erase(layer, {"site": list("abcd") * 50}, "site")
    >>> eraser.rank, eraser.transform(layer[:5]).shape
    (3, (5, 3, 4))
    """

    _table: pd.DataFrame
    _mean: Floats
    _sd: Floats
    _decoder: Floats
    _effects: Floats
    _error: Floats
    _design_effect: float
    _marks: Floats
    _columns: tuple[str, ...]
    _coding: Mapping[str, Any]
    _reading: Mapping[str, Any]
    layer: str
    shape: tuple[int, ...]
    removed: tuple[str, ...]
    kept: tuple[str, ...]
    rank: int
    shrinkage: float
    needs_labels: bool
    nobs: int
    n_dropped: int
    notes: tuple[str, ...]

    def transform(
        self,
        layer: Any,
        concepts: Any = None,
        *,
        id: str | None = None,
        out: str | os.PathLike[str] | None = None,
    ) -> Any:
        """The layer without the removed concepts, in its own shape and units.

        Parameters
        ----------
        layer : layer
            Any rows of the layer. Named columns may come in any order.
        concepts : table or path, optional
            The removed concepts for every row, read and joined as in `erase`. Their fitted effect
            is then subtracted. Where they are lacking, they are read from the layer itself.
        id : str, optional
            The column that identifies these rows, if it is not the one that `erase` was given.
        out : path, optional
            A folder for the result as a store.

        Returns
        -------
        array, tensor, DataFrame or Store
            A tensor for a tensor and a DataFrame for a table. A store, or a layer of one, gives a
            store of that one layer, which is temporary without `out`.
        """
        options = TableOptions(**self._reading, as_is=True)  # No row's result depends on another.
        options = options if id is None else replace(options, id=id)
        with warned() as notes:
            name, values, source = read_layer(layer, self.layer, options, notes)
            order = self._order(values)
            if concepts is None:
                scores = self._read(values)[0]
            else:
                scores = self._labels(values, source, concepts, options, notes)
            erased = Shifted(values, scores, self._effects[:, order])
            read = open_store(values._folder) if isinstance(values, StoredLayer) else None
            if read is None and out is None:
                return in_memory(erased, source, options.id)
            if read and out is not None and check_path("out", out).resolve() == read.path:
                raise InputError(
                    f"{out} is the store that is being read. Name another folder as {arg('out')}."
                )
            return in_store(erased, name, out, read.grid if read else None)

    def attach(
        self, model: "torch.nn.Module", name: str, *, pool: str | None = None
    ) -> AbstractContextManager[Any]:
        """A context in which a PyTorch model runs with this layer erased. It yields the model.

        Parameters
        ----------
        model : torch.nn.Module
            Its weights are not touched, and no hook is left behind.
        name : str
            The layer as `capture` names it, such as ``"layer4"`` or ``"relu#2"``.
        pool : str, optional
            As it was given to `capture`. It is needed only where the shape leaves that open. A
            pooled layer is erased at each position or token.
        """
        return edited(model, name, self._edit(), pool)

    def to_module(self, *, pool: str | None = None, dtype: Any = None) -> "torch.nn.Module":
        """The eraser as a module of plain PyTorch, to put after the layer and export with it.

        `pool` is as it was given to `capture`, if the module will see the layer before pooling.
        It computes in `dtype`, by default float32, and gives back the type that it gets.
        """
        return self._edit().module(pool, dtype or torch.float32)

    def to_frame(self) -> pd.DataFrame:
        """Each concept's ``role``, and its marginal and unique shares before and after erasure.

        These are of the rows used for fitting, where a removed concept has no unique share left.
        ``overlap`` is the part of the concept's own variance that the removed concepts explain.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """What is removed, and what that costs the other concepts."""
        facts = {
            "Shape of a row": " x ".join(f"{size:,}" for size in self.shape or (1,)),
            "Directions changed": self.rank,
            "Shrinkage": f"{self.shrinkage:.3g}",
        }
        table = self.to_frame()
        rows = [[*row[:3], *map(share, row[3:])] for row in table.itertuples(index=False)]
        headers = ["Concept", "Role", "df", "Marginal", "after", "Unique", "after", "Overlap"]
        shares = TextTable(rows, headers, title="Shares on the rows used for fitting", align="ll")
        guide = [
            f"Cost to {row['concept']!r}: its own effect stays, but a model can no longer draw on "
            f"the {row['overlap']:.0%} of its variance that the removed concepts explain."
            for row in table.to_dict("records")
            if row["role"] == "kept"
        ] or [
            "Nothing is kept, so whatever goes with a removed concept is weakened with it. If the "
            f"outcome does, compare with an eraser that names it in {arg('keep')}."
        ]
        guide += [
            "Marginal: the concept alone, with what it shares with others. Unique: beyond the "
            "others. After: of the erased layer. Overlap: how much of the concept the removed "
            "ones explain.",
            "On these rows a removed concept has no unique share left, by construction. Judge the "
            f"eraser on other rows: with {call('fit')}, with {call('erasure_test')}, and with a "
            "non-linear probe, since only linear traces are removed.",
        ]
        return Summary([settings("Eraser for", self, facts), shares], self.notes, guide=guide)

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Each concept's marginal share, before and after."""
        from icon_stats.repair.figures import shares_before_and_after

        return shares_before_and_after(self, ax)

    def _order(self, values: Layer) -> Any:
        return column_order(values, self.shape, self._columns)

    def _read(self, values: Layer) -> tuple[Floats, Floats]:
        """The removed concepts as the layer shows them, and the marks that identify its rows."""
        edit, order = self._edit(), self._order(values)
        directions = np.hstack([edit.decoder, marking(self._sd)])
        found = project(values, edit.mean[order], directions[order])
        return found[:, : len(self._effects)], found[:, len(self._effects) :]

    def _edit(self) -> Edit:
        if self.needs_labels:
            raise InputError(
                f"Layer {self.layer!r} has too few directions to tell the removed concepts from "
                "the kept ones. Give every row's concepts, or erase a wider layer."
            )
        return Edit(self.shape, self._mean, self._decoder, self._effects)

    def _labels(
        self, values: Layer, source: Any, concepts: Any, options: TableOptions, notes: Notes
    ) -> Floats:
        if not self._coding["columns"]:
            raise InputError(
                "The labels cannot be used, as "
                f"{quoted(self._coding['refused']) or 'their coding'} would mean something else on "
                "other rows. Compute such a term as a column of the table and erase that. Or "
                "transform without labels, by leaving the concepts out."
            )
        table = open_table(concepts)
        if values.ids is None and options.id not in (*table.header, *table.index_names):
            options = replace(options, id=None)
        columns = list(self._coding["columns"])
        factors = {*options.factors, *self._coding["categorical"]}.intersection(columns)
        options = replace(options, join="inner")  # The table may hold other rows too.
        table = open_cohort(table, options)
        cohort = read_cohort(table, options, notes, concepts=columns, factors=factors)
        joiner = Joiner(cohort, Notes() if options.id and values.ids else notes)
        (places,) = joiner.layers({"layer": values}, source).values()
        rows = np.full(values.n_rows, -1, np.intp)
        rows[places[places >= 0]] = np.flatnonzero(places >= 0)
        if (rows < 0).any():
            raise InputError(
                f"The concepts lack {np.sum(rows < 0):,} rows of the layer, first "
                f"{values.describe_row(int(rows.argmin()))}. Add them, or transform without "
                "labels, by leaving the concepts out."
            )
        frame = cohort.cells.iloc[rows][columns]
        gaps = frame.isna().any(axis=1).to_numpy()
        scores = np.empty((len(rows), len(self._effects)))
        if gaps.any():
            scores = self._read(values)[0]
            (notes.warn if gaps.mean() > 0.2 else notes.add)(
                f"{gaps.sum():,} of {len(gaps):,} rows lack a label, so theirs is read from the "
                "layer."
            )
        if not gaps.all():
            scores[~gaps] = apply_coding(self._coding, frame[~gaps], notes)
        return scores


def settings(title: str, result: Any, facts: Mapping[str, object]) -> TextTable:
    """What an eraser, or the test of one, removes and keeps, and some further `facts`."""
    roles = {"Removed": ", ".join(result.removed), "Kept": ", ".join(result.kept) or "nothing"}
    return settings_table(f"{title} {result.layer!r}", result, {**roles, **facts}.items())


class Shifted(Layer):
    """``source - scores @ effects``, worked out one block at a time."""

    fresh_blocks = True

    def __init__(self, source: Layer, scores: Floats, effects: Floats) -> None:
        self.shape, self.dtype, self.ids = source.shape, working_type(source), source.ids
        self.source, self._scores, self._effects = source, scores, effects

    def block(self, start: int, stop: int) -> NDArray[Any]:
        shift = self._scores @ self._effects[:, start:stop]
        return np.asarray(np.subtract(self.source.block(start, stop), shift, out=shift), self.dtype)


def in_memory(changed: Shifted, source: Any, id: str | None) -> Any:
    """A tensor for a tensor, a pandas table for any wide table, and otherwise an array."""
    values = np.empty((changed.n_rows, changed.n_columns), changed.dtype)
    for part in column_parts(changed):
        values[:, part] = changed.block(part.start, part.stop)
    if names := changed.source.names:
        return _as_frame(values, names, changed.ids, source, id)
    values = values.reshape(changed.shape)
    if is_instance(source, "torch", "Tensor"):
        dtype = source.dtype if source.is_floating_point() else None
        return sys.modules["torch"].from_numpy(values).to(source.device, dtype)
    is_half = getattr(source, "dtype", None) == np.dtype(np.float16)
    return values.astype(np.float16) if is_half else values


def _as_frame(
    values: NDArray[Any], names: Sequence[str], ids: Any, source: Any, id: str | None
) -> Any:
    if isinstance(source, pd.Series):
        return pd.Series(values[:, 0], source.index, name=source.name)
    if not isinstance(source, pd.DataFrame):
        index = None if ids is None else pd.Index(ids, name=id)
        return pd.DataFrame(values, index, list(names), copy=False)
    is_id = np.array([id is not None and column_name(name) == id for name in source.columns])
    frame = pd.DataFrame(values, source.index, source.columns[~is_id], copy=False)
    for place in np.flatnonzero(is_id).tolist():
        frame.insert(place, source.columns[place], source.iloc[:, place].array)
    return frame


def in_store(
    layer: Layer, name: str, out: str | os.PathLike[str] | None, grid: Grid | None
) -> Store:
    """A store of this one layer. It is read by columns and written by rows, by way of a file."""
    n, parts = layer.n_rows, column_parts(layer)
    step = max(_BATCH_VALUES // layer.n_columns, 1)
    with StoreWriter(out, grid=grid) as writer:
        try:
            with TemporaryFile(dir=out and Path(out).expanduser().resolve().parent) as file:
                for part in progress(parts, f"Erasing from {name!r}"):
                    file.write(np.ascontiguousarray(layer.block(part.start, part.stop)).data)
                for first in progress(range(0, n, step), f"Writing {name!r}"):
                    count = min(step, n - first)
                    batch = np.empty((count, layer.n_columns), layer.dtype)
                    for part in parts:
                        tile = batch[:, part]
                        file.seek((part.start * n + first * tile.shape[1]) * tile.itemsize)
                        tile[:] = np.fromfile(file, tile.dtype, tile.size).reshape(tile.shape)
                    ids = None if layer.ids is None else layer.ids[first : first + count]
                    writer.append({name: batch.reshape(count, *layer.shape[1:])}, ids=ids)
        except OSError as error:
            raise IconError(
                f"Cannot write the erased layer: {error.strerror}. It needs twice its size on "
                f"disk. Make room, or name another folder as {arg('out')}."
            ) from error
        return writer.finish()
