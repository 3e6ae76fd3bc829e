"""A user's collate_fn, watched for changing the order of its samples."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import arg
from icon_stats.networks._torch import torch
from icon_stats.networks.nested import tensors


def watched(collate: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, but one that refuses a batch whose rows it has reordered."""
    return collate if collate is torch.utils.data.default_collate else _Watched(collate)


@dataclass(frozen=True)
class _Watched:
    """Collates every batch backwards too: a sort by length shows only where lengths differ."""

    collate: Callable[..., Any]

    def __call__(self, samples: Any) -> Any:
        if not isinstance(samples, list) or len(samples) < 2:
            return self.collate(samples)
        # The function may pop a sample's keys.
        backwards = [one.copy() if type(one) in (dict, list) else one for one in reversed(samples)]
        batch, reordered = self.collate(samples), False
        with suppress(Exception):  # Such as packing, which wants the longest first.
            reordered = _reordered(batch, self.collate(backwards), len(backwards))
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
