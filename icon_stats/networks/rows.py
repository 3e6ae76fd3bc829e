"""Finding the rows in a module's output, by experiment.

Shapes cannot tell the batch axis from a sequence of the same length, nor show that a model mixes
its rows. So two trial batches are run, the second shifted by one row. Along the true batch axis,
and only there, the rows that they share have the same values.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from icon_stats._util.errors import InputError
from icon_stats.networks._torch import torch
from icon_stats.networks.pooling import pooled
from icon_stats.networks.sites import Site

# A row may move by this share of its size (rounding), or of its distance from other rows.
_ROUNDING, _HALF_ROUNDING, _NEGLIGIBLE = 1e-4, 2e-2, 1e-2


class Trial(NamedTuple):
    """A site's tensor in one trial batch of `size` rows, and that batch's token mask."""

    tensor: torch.Tensor
    size: int
    mask: torch.Tensor | None


class RowsError(InputError):
    """A tensor does not hold one set of values for each row."""


@dataclass(frozen=True)
class Tap:
    """How one layer is read.

    `axis` is its batch axis; None where each row's slices or windows follow one another on the
    first axis.
    """

    name: str
    site: Site
    pool: str | None
    axis: int | None

    def rows_first(self, tensor: torch.Tensor, size: int) -> torch.Tensor:
        """A view of the tensor with its `size` rows on the first axis."""
        if self.axis is None and (tensor.ndim == 0 or len(tensor) % size == 0):
            return tensor.reshape(size, -1, *tensor.shape[1:])
        if self.axis is None or tensor.shape[self.axis : self.axis + 1] != (size,):
            raise RowsError(
                f"Layer {self.name!r} has shape {tuple(tensor.shape)} in a batch of {size}, so it "
                "does not see every row once. Choose a layer that every row passes through."
            )
        return tensor.movedim(self.axis, 0)

    def read(
        self, tensor: torch.Tensor, size: int, mask: torch.Tensor | None, *, gradient: bool = False
    ) -> torch.Tensor:
        """The layer's rows, pooled, in 32 bits or more. It may be a view of the tensor."""
        values = self.rows_first(_as_float(tensor, self.name), size)
        if self.axis is None and self.pool == "spatial" and values.ndim > 2:
            values = values.transpose(1, 2)  # The slices of a row are positions too.
        values = pooled(values, self.pool, mask, self.name, gradient=gradient)
        return values[:, None] if values.ndim == 1 else values


def _as_float(tensor: torch.Tensor, name: str) -> torch.Tensor:
    """NumPy has no bfloat16, and a sum in float16 overflows."""
    if tensor.is_complex() or tensor.is_nested:
        kind = "complex" if tensor.is_complex() else "ragged (a nested tensor)"
        raise RowsError(f"Layer {name!r} is {kind}. Choose a layer of real numbers in one shape.")
    tensor = tensor.detach().as_subclass(torch.Tensor)  # MONAI's would slice its metadata too.
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if tensor.dtype in (torch.int32, torch.int64):
        return tensor.cpu().double()  # Not every device has float64.
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def candidates(name: str, site: Site, pool: str | None, trial: Trial) -> list[Tap]:
    """The ways in which the tensor's shape could hold the rows, likeliest first."""
    shape = () if trial.tensor.is_nested else tuple(trial.tensor.shape)
    axes: list[int | None] = [axis for axis, length in enumerate(shape) if length == trial.size]
    folded = shape and shape[0] > trial.size and shape[0] % trial.size == 0
    if folded or trial.tensor.is_nested or (trial.size == 1 and not axes):
        axes.append(None)
    if not axes or trial.tensor.numel() == 0:
        raise RowsError(
            f"Layer {name!r} has shape {shape} in a batch of {trial.size}: it has no values for "
            "each row. Choose another layer."
        )
    return [Tap(name, site, pool, axis) for axis in axes]


def matching_tap(taps: list[Tap], first: Trial, second: Trial, *, half: bool) -> Tap | None:
    """The first candidate under which the rows that the two trials share agree."""
    errors = []
    for tap in taps:
        try:
            one, other = tap.read(*first), tap.read(*second)
            if one.shape != other.shape:
                raise changed_shape(tap.name, one.shape[1:], other.shape[1:])
        except InputError as error:
            errors.append(error)
            continue
        half = half or first.tensor.dtype.itemsize == 2
        spacing = _norm(one[1:] - one[:-1])
        if first.size == 1 or agree(one[1:], other[:-1], half=half, slack=_NEGLIGIBLE * spacing):
            return tap
    if errors and (len(errors) == len(taps) or not isinstance(errors[0], RowsError)):
        raise errors[0]
    return None


def agree(one: torch.Tensor, other: torch.Tensor, *, half: bool, slack: float = 0.0) -> bool:
    """Whether two tensors are equal but for rounding."""
    if one.shape != other.shape:
        return False
    one, other = _as_float(one, ""), _as_float(other, "")
    return _norm(one - other) <= max(slack, (_HALF_ROUNDING if half else _ROUNDING) * _norm(one))


def _norm(values: torch.Tensor) -> float:
    return float(values.cpu().nan_to_num(0.0, 0.0, 0.0).double().norm())


def changed_shape(name: str, first: tuple[int, ...], second: tuple[int, ...]) -> InputError:
    """The error for a layer whose rows differ in shape."""
    return InputError(
        f"Layer {name!r} has shape {tuple(first)} for some rows and {tuple(second)} for others, so "
        "its columns do not line up. Pool it (pool='tokens' or 'spatial'), or give inputs of one "
        "size."
    )
