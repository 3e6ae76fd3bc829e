"""PyTorch, imported on first use, and the tensors inside a batch or a module's output."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from icon_stats._util.errors import require

if TYPE_CHECKING:
    import torch as torch
else:

    class _Deferred:
        def __getattr__(self, name):
            if name.startswith("__"):  # Tools such as doctest look for these in every global.
                raise AttributeError(name)
            value = getattr(require("torch", "torch"), name)
            setattr(self, name, value)
            return value

    torch = _Deferred()


def tensors(value: object) -> Iterator[tuple[str, torch.Tensor]]:
    """Every tensor in `value`, with the subscripts that lead to it.

    >>> one = torch.ones(1)
    >>> [part for part, _ in tensors((one, None, {"state": one}))]
    ['[0]', '[2][state]']
    """
    for place, leaf in leaves(value):
        yield place, _padded(leaf)[0] if is_packed(leaf) else leaf


def is_packed(value: object) -> bool:
    """Whether this is a packed sequence, which is a tuple too."""
    return isinstance(value, torch.nn.utils.rnn.PackedSequence)


def packed_mask(packed: Any, mask: torch.Tensor | None) -> torch.Tensor:
    """The steps of a packed sequence that are real and that `mask` keeps."""
    steps = len(packed.batch_sizes)
    real = torch.arange(steps) < _padded(packed)[1][:, None]
    if mask is not None and mask[..., :steps].shape == real.shape:
        return real * mask[:, :steps].cpu()
    return real


def leaves(value: object, part: str = "") -> Iterator[tuple[str, Any]]:
    """The same, with packed sequences left as they are."""
    if isinstance(value, torch.Tensor) or is_packed(value):
        yield part, value
    else:
        for key, item in _items(value):
            yield from leaves(item, f"{part}[{key}]")


def _padded(packed: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Packed data are interleaved and sorted by length; padding puts the rows back in order."""
    return torch.nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)


def _repacked(packed: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    padded, lengths = _padded(packed)
    if (new := change(padded)) is padded:
        return packed
    if (order := packed.sorted_indices) is not None:
        new, lengths = new[order.to(new.device)], lengths[order.cpu()]
    data = torch.nn.utils.rnn.pack_padded_sequence(new, lengths, batch_first=True).data
    order = order if order is None else order.to(data.device)
    return type(packed)(data, packed.batch_sizes, order)


def map_tensors(
    value: Any, change: Callable[[str, torch.Tensor], torch.Tensor], part: str = ""
) -> Any:
    """`value` with each tensor replaced by ``change(part, tensor)``. The original is untouched."""
    if isinstance(value, torch.Tensor):
        return change(part, value)
    if is_packed(value):
        return _repacked(value, lambda padded: change(part, padded))
    changed = {}
    for key, item in _items(value):
        new = map_tensors(item, change, f"{part}[{key}]")
        if new is not item:
            changed[key] = new
    if not changed:
        return value
    if isinstance(value, tuple):
        items = [changed.get(index, item) for index, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    try:
        result = copy.copy(value)
        for key, new in changed.items():
            if hasattr(result, "__setitem__"):
                result[key] = new
            else:
                object.__setattr__(result, key, new)
    except Exception:
        # A mapping may be read-only or, as torchio's images, able to copy a sample but no batch.
        if not isinstance(value, Mapping):
            raise
        return dict(value.items()) | changed
    return result


def _items(value: object) -> list[tuple[Any, object]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return []


def same_values(first: object, second: object) -> bool:
    """Whether two batches hold equal tensors. NaN equals NaN."""
    one, other = dict(tensors(first)), dict(tensors(second))
    pairs = ((one[part].cpu(), other[part].cpu()) for part in one)
    return one.keys() == other.keys() and all(
        a.equal(b) or (a.is_floating_point() and a.nan_to_num().equal(b.nan_to_num()))
        for a, b in pairs
    )
