"""The tensors inside a batch or a module's output: tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from icon_stats.networks._torch import torch


def tensors(value: object, part: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Every tensor in `value`, with the subscripts that lead to it.

    >>> one = torch.ones(1)
    >>> [part for part, _ in tensors((one, None, {"state": one}))]
    ['[0]', '[2][state]']
    """
    if isinstance(value, torch.Tensor):
        yield part, value
    elif isinstance(value, torch.nn.utils.rnn.PackedSequence):
        # Its data are interleaved and sorted by length; padding puts the rows back in order.
        yield part, torch.nn.utils.rnn.pad_packed_sequence(value, batch_first=True)[0]
    else:
        for key, item in _items(value):
            yield from tensors(item, f"{part}[{key}]")


def map_tensors(
    value: Any, change: Callable[[str, torch.Tensor], torch.Tensor], part: str = ""
) -> Any:
    """`value` with each tensor replaced by ``change(part, tensor)``. The original is untouched."""
    if isinstance(value, torch.Tensor):
        return change(part, value)
    if isinstance(value, torch.nn.utils.rnn.PackedSequence):
        return value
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
    result = copy.copy(value)
    for key, new in changed.items():
        if hasattr(result, "__setitem__"):
            result[key] = new
        else:
            object.__setattr__(result, key, new)
    return result


def _items(value: object) -> list[tuple[Any, object]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple | list):
        return list(enumerate(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return []
