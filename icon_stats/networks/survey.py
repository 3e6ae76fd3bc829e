"""Trial passes that show what each module gives, and where its rows are, before the long run.

Shapes cannot tell the batch axis from a sequence of the same length, nor show that a model mixes
its rows. So two trial batches are run, the second shifted by one row. Along the true batch axis,
and only there, the rows that they share have the same values.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from icon_stats._util.errors import InputError, arg
from icon_stats.data.store.writer import changed_shape
from icon_stats.networks._torch import (
    is_packed,
    leaves,
    map_tensors,
    packed_mask,
    same_values,
    torch,
)
from icon_stats.networks.batches import Batches
from icon_stats.networks.network import ROW_AXES, Network
from icon_stats.networks.pooling import TokenMask, find_mask, pooled
from icon_stats.networks.sites import RowsError, Site

_TRIAL_ROWS = 3
# A row may move by this share of its size (rounding), or of its distance from other rows.
_ROUNDING, _HALF_ROUNDING, _NEGLIGIBLE = 1e-4, 2e-2, 1e-2


class Trial(NamedTuple):
    """A site's tensor in one batch of `size` rows, and that batch's token mask."""

    tensor: torch.Tensor
    size: int
    mask: torch.Tensor | None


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


def _candidates(name: str, site: Site, pool: str | None, trial: Trial) -> list[Tap]:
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


def _matching_tap(taps: list[Tap], first: Trial, second: Trial, *, half: bool) -> Tap | None:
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


class Survey:
    """The tensors that some modules give in two trial batches, the second shifted by a row.

    Attributes
    ----------
    batch
        The first trial batch.
    trials : dict
        Its tensors by site, in the order in which they were computed.
    calls : Counter
        How often each module ran.
    packs : bool
        Whether the model has packed sequences of unequal length.
    """

    def __init__(
        self,
        network: Network,
        batches: Batches,
        modules: Collection[str],
        token_mask: TokenMask,
    ) -> None:
        self.network, self.batches = network, batches
        self._token_mask = token_mask
        recurrent = (k for k, v in network.modules.items() if isinstance(v, torch.nn.RNNBase))
        self._modules = {*modules, *recurrent}
        self.packs = self._presorted = False
        self._try(batches.size if batches.fixed else min(batches.size, _TRIAL_ROWS))
        if self._presorted and self.size < (most := min(batches.size, batches.n_rows - 1)):
            self._try(most)  # The model may sort its rows, which a few of one length would hide.

    def _try(self, size: int) -> None:
        self.size, rows = size, self.batches.trial_rows(size + 1)
        self._rows = rows[:-1]
        self.batch = self.batches.take(self._rows)
        self.trials, self.calls = self._keep(self.batch)
        self._shifted = self._keep(self.batches.take(rows[1:]))[0] if size > 1 else self.trials

    def _keep(self, batch: Any) -> tuple[dict[Site, Trial], Counter[str]]:
        trials: dict[Site, Trial] = {}

        def keep(site: Site, trial: Trial) -> torch.Tensor:
            trials[site] = trial._replace(tensor=trial.tensor.detach().clone())
            return trial.tensor

        return trials, self.run(batch, self.size, self._modules, keep)

    def run(
        self, batch: Any, size: int, modules: Collection[str], visit: Callable[[Site, Trial], Any]
    ) -> Counter[str]:
        """Run a batch, and count each module's calls. What `visit` gives replaces each tensor."""
        batch = self.network.place(batch)
        mask = find_mask(batch, self._token_mask)

        def seen(module: str, call: int, value: Any) -> Any:
            packed = {part: leaf for part, leaf in leaves(value) if is_packed(leaf)}
            for leaf in packed.values():
                self.packs |= bool(leaf.batch_sizes[-1] < leaf.batch_sizes[0])
                self._presorted |= leaf.sorted_indices is None

            def one(part: str, tensor: torch.Tensor) -> Any:
                real = packed_mask(packed[part], mask) if part in packed else mask
                return visit(Site(module, call, part), Trial(tensor, size, real))

            return map_tensors(value, one)

        return self.network.run(batch, modules, seen, spread=self.batches.spread)

    def tap(self, name: str, site: Site, pool: str | None) -> Tap:
        """How to read this layer; an error if a row's values depend on the rest of its batch."""
        if site not in self._shifted:
            raise uneven_calls(site.module)
        first = self.trials[site]
        taps = _candidates(name, site, pool, first)
        tap = _matching_tap(taps, first, self._shifted[site], half=self.network.half_precision)
        if tap is None and self.is_random(site):
            axes = [tap for tap in taps if tap.axis is not None] or taps
            tap = axes[0] if len(axes) == 1 else None
        if tap is None:
            raise InputError(
                f"A row's values in layer {name!r} depend on the other rows of its batch, or its "
                "rows cannot be found. The usual causes are batch_first=False in a model that is "
                "given rows first, a norm that uses the batch's statistics, padding that is not "
                "masked, and sorting the rows by length. Correct that, or pass "
                f"{arg('batch_size', 1)}."
            )
        module = self.network.modules[site.module]
        if self.size > 1 and tap.axis is not None and module is not None:
            ROW_AXES.setdefault(module, {})[site.call, site.part] = tap.axis
        return tap

    @cached_property
    def _repeated(self) -> tuple[dict[Site, Trial], ...]:
        if pair := self.batches.varying(self.size):
            return tuple(self._keep(batch)[0] for batch in pair)
        return self.trials, self._keep(self.batches.take(self._rows))[0]

    def is_random(self, site: Site) -> bool:
        """Whether the same rows give other values at this site when they are loaded again."""
        if not all(site in trials for trials in self._repeated):
            return True
        one, other = (trials[site].tensor for trials in self._repeated)
        return not (same_values(one, other) or agree(one, other, half=self.network.half_precision))

    def describe(self, name: str, site: Site) -> tuple[tuple[int, ...] | None, str]:
        """The shape of a row at this site, and why it cannot be captured as it is, if so."""
        trial = self.trials[site]
        try:
            tap, note = self.tap(name, site, None), "varies at random" * self.is_random(site)
        except RowsError:
            return None, "no real values for each row"
        except InputError:
            if site in self._shifted and self._shifted[site].tensor.shape == trial.tensor.shape:
                return None, "depends on the other rows"
            tap, note = _candidates(name, site, None, trial)[0], "size varies: pool it"
        return tuple(tap.read(*trial).shape[1:]), note


def uneven_calls(module: str) -> InputError:
    """The error for a module that some batches take another path around."""
    return InputError(
        f"Module {module!r} does not run equally often, or give the same tensors, in every batch, "
        "so its rows cannot be compared. Choose a module that every row passes through once."
    )
