"""The user's data as batches whose rows are in a known order."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count
from icon_stats._util.errors import InputError, Notes, arg
from icon_stats.data.ids import index_labels
from icon_stats.data.nifti import scans
from icon_stats.networks._torch import same_values, tensors, torch
from icon_stats.networks.network import Network
from icon_stats.networks.pictures import Pictures

_BATCH_SIZE = 32
_SCAN_BATCH_SIZE = 2
_RELOADED_ROWS = 32  # A flip of every other image would escape a trial of three.


class Batches(ABC):
    """Rows 0 to `n_rows` of the data, `size` at a time.

    Attributes
    ----------
    fixed : bool
        Whether the model takes batches of exactly `size` rows.
    spread : bool
        Whether every item of a tuple batch is an argument of the model, or only the first.
    """

    n_rows: int
    size: int
    ids: tuple[str, ...] | None = None
    fixed = False
    spread = False

    @abstractmethod
    def take(self, rows: Sequence[int]) -> Any:
        """These rows as one batch."""

    def trial_rows(self, count: int) -> list[int]:
        """Rows for a trial run, spread out because neighbours are often alike."""
        if self.n_rows < count:
            return [row % self.n_rows for row in range(count)]
        return [int(row) for row in np.linspace(0, self.n_rows - 1, count)]

    def varying(self, size: int) -> tuple[Any, Any] | None:
        """Two loads of the same `size` rows that differ, if any do."""
        return None

    def plan(self) -> list[list[int]]:
        """The rows of each batch. A short last batch repeats its last row where it has to."""
        starts = range(0, self.n_rows, self.size)
        plan = [list(range(start, min(start + self.size, self.n_rows))) for start in starts]
        # A lone row loses its batch axis in a model that calls squeeze().
        least = self.size if self.fixed else min(2, self.size)
        plan[-1] += plan[-1][-1:] * (least - len(plan[-1]))
        return plan

    def __iter__(self) -> Iterator[Any]:
        return map(self.take, self.plan())


class _Tensors(Batches):
    """A tensor or array, or a tuple or mapping of them, with rows first."""

    spread = True

    def __init__(self, data: Any, size: int) -> None:
        self._keys = list(data) if isinstance(data, Mapping) else None
        self._alone = not isinstance(data, Mapping | tuple)
        values = [data] if self._alone else data.values() if self._keys is not None else data
        self._columns = [_column(value) for value in values]
        lengths = [len(column) for column in self._columns]
        if len(set(lengths)) > 1:
            raise InputError(
                f"The parts of the data differ in their number of rows: {lengths}. Put the rows "
                "on the first axis of each."
            )
        self.n_rows, self.size = max(lengths, default=0), size

    def take(self, rows: Sequence[int]) -> Any:
        parts = [_gather(column, list(rows)) for column in self._columns]
        if self._keys is not None:
            return dict(zip(self._keys, parts, strict=True))
        return parts[0] if self._alone else tuple(parts)


def _for_bags() -> str:
    return (
        f"For bags of unequal size, give a list of them or a Dataset, with {arg('batch_size', 1)} "
        f"and {arg('pool', 'tokens')}, which averages a layer over each bag's tiles."
    )


def _column(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise InputError(
                "The rows of the data differ in length. Pad them; a tokenizer does so with "
                f'padding=True, return_tensors="pt". {_for_bags()}'
            ) from error
    if value.ndim == 0:
        raise InputError(f"The data holds a single value, {value!r}, where rows are expected.")
    return value


def _gather(column: Any, rows: list[int]) -> Any:
    values = column[rows]
    if isinstance(values, torch.Tensor):
        return values.detach()
    if values.dtype.kind not in "biufc":
        return values.tolist()
    return torch.from_numpy(np.ascontiguousarray(values, dtype=values.dtype.newbyteorder("=")))


class _Indexed(Batches):
    """A map-style dataset, read in its own order with the settings of the user's loader."""

    def __init__(self, dataset: Any, size: int, loader: Any = None) -> None:
        self._dataset, self.n_rows, self.size = dataset, len(dataset), size
        self._collate = _collate(loader)
        names = ("num_workers", "worker_init_fn", "timeout", "multiprocessing_context")
        self._workers = {} if loader is None else {name: getattr(loader, name) for name in names}
        # A dataset with a worker_init_fn may open its files only there.
        self._trial = self._workers if self._workers.get("worker_init_fn") else {}

    def _load(self, plan: list[list[int]], **workers: Any) -> Iterator[Any]:
        loader = torch.utils.data.DataLoader(
            self._dataset, batch_sampler=plan, collate_fn=self._collate, **workers
        )
        try:
            yield from loader
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"The dataset's samples could not be made into a batch ({type(error).__name__}: "
                f"{error}). Give samples of one shape: resize images, or pad sequences in a "
                f"DataLoader's collate_fn. {_for_bags()}"
            ) from error

    def take(self, rows: Sequence[int]) -> Any:
        (batch,) = self._load([list(rows)], **self._trial)
        return batch

    def __iter__(self) -> Iterator[Any]:
        return self._load(self.plan(), **self._workers)

    def varying(self, size: int) -> tuple[Any, Any] | None:
        rows = self.trial_rows(size * max(min(_RELOADED_ROWS, self.n_rows) // size, 1))
        plan = [rows[start : start + size] for start in range(0, len(rows), size)]
        pairs = zip(self._load(plan, **self._trial), self._load(plan, **self._trial), strict=True)
        return next((pair for pair in pairs if not same_values(*pair)), None)


class _Stream(Batches):
    """An iterable dataset, read in this process: workers would interleave or repeat its rows."""

    def __init__(self, dataset: Any, size: int, collate: Callable[..., Any]) -> None:
        self._dataset, self.size, self._collate = dataset, size, collate
        self._head = list(islice(dataset, size + 1))
        self.n_rows = len(dataset) if hasattr(dataset, "__len__") else sum(1 for _ in dataset)

    def check_repeatable(self, *, keyed: bool) -> None:
        """Refuse a stream that runs dry, or is shuffled without the ids in its samples."""
        again = list(islice(self._dataset, self.size + 1))
        if len(again) != len(self._head):
            raise InputError(
                "This IterableDataset can be read only once. Let its __iter__ start anew each "
                "time, or give a Dataset with __getitem__."
            )
        first, second = ([self._collate([one]) for one in run] for run in (self._head, again))
        if not keyed and not same_values(first, second):
            raise InputError(
                "This IterableDataset gives other samples each time it is read, so its rows "
                "cannot be linked to the cohort. Turn off its shuffling and augmentation, or "
                f"yield dicts that hold the id and name its key, as in {arg('ids', 'subject')}."
            )

    def trial_rows(self, count: int) -> list[int]:
        return [row % len(self._head) for row in range(count)]

    def take(self, rows: Sequence[int]) -> Any:
        return self._collate([self._head[row] for row in rows])

    def __iter__(self) -> Iterator[Any]:
        stream = iter(self._dataset)
        for rows in self.plan():
            samples = list(islice(stream, len(set(rows))))
            ends = len(samples) < len(set(rows))
            if ends or (rows[-1] == self.n_rows - 1 and list(islice(stream, 1))):
                raise InputError(
                    f"The IterableDataset gave {'fewer' if ends else 'more'} samples than the "
                    f"{self.n_rows:,} expected. Correct its __len__, and let it give the same "
                    "samples each time."
                )
            yield self._collate(samples + samples[-1:] * (len(rows) - len(samples)))


def _stacked(volumes: list[Any]) -> torch.Tensor:
    """NIfTI volumes as (rows, 1, x, y, z)."""
    return torch.from_numpy(np.array(volumes, np.float32, order="C")[:, None])


def as_batches(data: Any, network: Network, options: Mapping[str, Any], notes: Notes) -> Batches:
    """Batches of whatever `capture` takes, by its `options`."""
    ids, batch_size, preprocess = map(options.get, ("ids", "batch_size", "preprocess"))
    fixed, as_is = network.fixed_batch, options.get("as_is") is True
    if batch_size is not None:
        batch_size = check_count("batch_size", batch_size, 1)
    if fixed is not None and batch_size not in (None, fixed):
        raise InputError(
            f"The model was exported for batches of exactly {fixed}, not {batch_size}. Leave "
            f"{arg('batch_size')} out, or export with a dynamic batch axis."
        )
    size = fixed or batch_size
    if preprocess is None and not _is_paths(data):
        batches = _source(data, size, ids)
    else:
        files, ids = scans.listed(
            data, ids, kinds=scans.PICTURES + scans.NIFTI * (preprocess is None)
        )
        if preprocess is None and any(
            isinstance(f, Path) and scans.is_image_name(f) for f in files
        ):
            found = scans.find_scans(files, ids, notes, as_is)
            batches = _Stream(found, size or _SCAN_BATCH_SIZE, _stacked)
            batches.ids = found.ids
        else:
            pictures = Pictures(files, preprocess, network.model, as_is)
            batches = _Indexed(pictures, size or _BATCH_SIZE)
            batches.ids = scans.named_ids(files, ids, len(files))
    batches.fixed = fixed is not None
    batches.ids = batches.ids or row_ids(data, ids, batches.n_rows)
    return batches


def row_ids(data: Any, ids: Any, n_rows: int) -> tuple[str, ...] | None:
    """The ids that were given, unless they are a key, or else the labels of a pandas index."""
    if n_rows == 0:
        raise InputError("The data has no rows.")
    if ids is None and isinstance(data, pd.DataFrame | pd.Series):
        ids = index_labels(data.index)
    if ids is None or isinstance(ids, str):
        return None
    hint = " For a Subset, that is [ids[i] for i in subset.indices]." * hasattr(data, "dataset")
    return scans.given_ids(ids, n_rows, "rows of data", hint)


def _source(data: Any, size: int | None, ids: Any) -> Batches:
    utilities = torch.utils.data
    loader = data if isinstance(data, utilities.DataLoader) else None
    if loader is not None:
        _check_loader(loader)
        data, size = loader.dataset, size or loader.batch_sampler.batch_size  # type: ignore[union-attr]
    size = size or _BATCH_SIZE

    if isinstance(data, utilities.IterableDataset):
        batches = _Stream(data, size, _collate(loader))
        batches.check_repeatable(keyed=isinstance(ids, str))
        return batches
    if loader is not None:
        return _Indexed(data, size, loader)
    if isinstance(data, pd.DataFrame):
        for name in data.select_dtypes(exclude=["number", "bool"]):
            raise InputError(
                f"Column {name!r} of the data is not numeric. Keep only the model's inputs; ids "
                "can be the index."
            )
        data = data.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(data, torch.Tensor | np.ndarray | Mapping | tuple):
        return _Tensors(data, size)
    if hasattr(data, "__getitem__") and hasattr(data, "__len__"):
        return _Indexed(data, size)
    raise InputError(
        f"Cannot take rows from data of type {type(data).__name__}. Give a tensor, a dict of "
        "tensors, a Dataset with a length, a DataLoader or image files."
    )


def _is_paths(data: Any) -> bool:
    if isinstance(data, str | os.PathLike):
        return True
    is_list = isinstance(data, list | tuple | pd.Series | np.ndarray) and np.iterable(data)
    items = data.values() if isinstance(data, Mapping) else data if is_list else ()
    first: Any = next(iter(items), None)
    is_text = isinstance(first, str | os.PathLike)
    if is_text and not scans.is_image_name(Path(first), scans.PICTURES + scans.NIFTI):
        raise InputError(
            f"The data is text, such as {str(first)[:40]!r}, and only JPEG, PNG, TIFF and NIfTI "
            "files are read by name. Tokenise text first; load other files in a Dataset."
        )
    return is_text


def _check_loader(loader: Any) -> None:
    """Refuse a loader that does more than batch, shuffle and drop the last rows."""
    utilities = torch.utils.data
    if type(loader).__iter__ is not utilities.DataLoader.__iter__:
        raise InputError(
            f"{type(loader).__name__} has its own way to iterate, so the order of its rows is "
            f"unknown. Give its dataset, and put any preprocessing of batches in {arg('forward')}."
        )
    if type(loader.batch_sampler) is not utilities.BatchSampler:
        raise InputError(
            f"This DataLoader has a batch_sampler of its own, or {arg('batch_size', None)}, so its "
            "rows cannot be linked to the cohort. Give a DataLoader with a batch_size."
        )
    if isinstance(loader.dataset, utilities.IterableDataset):
        return
    sampler: Any = loader.batch_sampler.sampler
    plain = type(sampler) in (utilities.SequentialSampler, utilities.RandomSampler)
    if not plain or getattr(sampler, "replacement", False) or len(sampler) != len(loader.dataset):
        raise InputError(
            f"This DataLoader's sampler ({type(sampler).__name__}) may skip, repeat or reorder "
            "rows, so they cannot be linked to the cohort. Leave the sampler out; to use some "
            "rows only, give torch.utils.data.Subset(dataset, indices) and those rows' ids."
        )


def _collate(loader: Any) -> Callable[..., Any]:
    """The loader's collate_fn, made to refuse a batch whose rows it has reordered."""
    default = torch.utils.data.default_collate
    own = default if loader is None else loader.collate_fn
    return default if own is default else partial(_watched, own)


def _watched(collate: Callable[..., Any], samples: Any) -> Any:
    """Collates every batch backwards too: a sort by length shows only where lengths differ."""
    if not isinstance(samples, list) or len(samples) < 2:
        return collate(samples)
    # The function may pop a sample's keys.
    backwards = [one.copy() if type(one) in (dict, list) else one for one in reversed(samples)]
    batch, reordered = collate(samples), False
    with suppress(Exception):  # Such as packing, which wants the longest first.
        reordered = _reordered(batch, collate(backwards), len(backwards))
    if reordered:
        raise InputError(
            "The DataLoader's collate_fn changes the order of a batch's samples, as sorting "
            "them by length does, so rows would get the ids of others. Keep their order (pack "
            f"with enforce_sorted=False), or pass {arg('batch_size', 1)}."
        )
    return batch


def _reordered(batch: Any, backwards: Any, size: int) -> bool:
    """Whether the two hold the same rows, but not in reverse. The largest tensor to tell decides.

    Random augmentation and concatenated rows tell nothing, and are left to the survey.
    """
    others = dict(tensors(backwards))
    for part, tensor in sorted(tensors(batch), key=lambda item: -item[1].numel()):
        if tensor.ndim == 1 and tensor[0] == 0 and tensor.equal(tensor.sort()[0]):
            continue  # Offsets or row numbers are the same for any samples.
        for axis in (axis for axis, length in enumerate(tensor.shape[:2]) if length == size):
            one, other = (_fingerprints(values, axis) for values in (tensor, others[part]))
            if one == other == one[::-1]:
                break
            if sorted(one) == sorted(other):
                return one != other[::-1]
    return False


def _fingerprints(tensor: torch.Tensor, axis: int) -> list[int]:
    rows = tensor.detach().as_subclass(torch.Tensor).cpu().unbind(axis)
    return [hash(row.flatten().contiguous().view(torch.uint8).numpy().tobytes()) for row in rows]
