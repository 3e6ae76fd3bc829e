"""Trial passes that show what each module gives, before any long work starts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any

from icon_stats._util.errors import InputError, Notes
from icon_stats._util.spelling import arg
from icon_stats.networks._torch import torch
from icon_stats.networks.batches import Batches, same_values
from icon_stats.networks.nested import is_presorted, packed_masks, tensors
from icon_stats.networks.network import Network
from icon_stats.networks.pooling import TokenMask, find_mask
from icon_stats.networks.rows import Tap, Trial, agree, candidates, matching_tap
from icon_stats.networks.sites import Site

_TRIAL_ROWS = 3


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
    packed : set
        The sites that gave a packed sequence.
    """

    def __init__(
        self,
        network: Network,
        batches: Batches,
        modules: Collection[str],
        token_mask: TokenMask,
        notes: Notes,
    ) -> None:
        self._network, self._batches = network, batches
        self._modules = {*modules, *network.recurrent}
        self._token_mask, self._notes = token_mask, notes
        self.packed: set[Site] = set()
        self._presorted = False
        self._repeated: dict[Site, Trial] | None = None
        self._try(batches.size if batches.fixed else min(batches.size, _TRIAL_ROWS))
        if self._presorted and self.size < (most := min(batches.size, batches.n_rows - 1)):
            self._try(most)  # The model may sort its rows, which a few of one length would hide.

    def _try(self, size: int) -> None:
        self.size, rows = size, self._batches.trial_rows(size + 1)
        self._rows = rows[:-1]
        self.batch = self._batches.take(self._rows)
        self.trials, self.calls = self._run(self.batch)
        self._shifted = self._run(self._batches.take(rows[1:]))[0] if size > 1 else self.trials

    def _run(self, batch: Any) -> tuple[dict[Site, Trial], Counter[str]]:
        batch = self._network.place(batch)
        mask = find_mask(batch, self._token_mask)
        trials: dict[Site, Trial] = {}

        def keep(module: str, call: int, value: Any) -> None:
            masks = packed_masks(value, mask)
            self.packed.update(Site(module, call, part) for part in masks)
            self._presorted |= is_presorted(value)
            for part, tensor in tensors(value):
                trial = Trial(tensor.detach().clone(), self.size, masks.get(part, mask))
                trials[Site(module, call, part)] = trial

        spread = self._batches.spread
        _, calls = self._network.run(batch, self._modules, keep, spread=spread, notes=self._notes)
        return trials, calls

    def tap(self, name: str, site: Site, pool: str | None) -> Tap:
        """How to read this layer; an error if a row's values depend on the rest of its batch."""
        if site not in self._shifted:
            raise uneven_calls(site.module)
        first = self.trials[site]
        taps = candidates(name, site, pool, first)
        tap = matching_tap(taps, first, self._shifted[site], half=self._network.half_precision)
        if tap is not None and self.size > 1:
            return tap
        if self.is_random(site):
            self._notes.warn(
                "The same rows gave other values when they were run again: the dataset augments "
                "at random, or the model samples even in eval mode. That noise counts as "
                "unexplained. Turn it off for an audit."
            )
            axes = [tap for tap in taps if tap.axis is not None] or taps
            tap = tap or (axes[0] if len(axes) == 1 else None)
        if tap is None:
            raise InputError(
                f"A row's values in layer {name!r} depend on the other rows of its batch, or its "
                "rows cannot be found. The usual causes are batch_first=False in a model that is "
                "given rows first, a norm that uses the batch's statistics, padding that is not "
                "masked, and sorting the rows by length. Correct that, or pass "
                f"{arg('batch_size', 1)}."
            )
        return tap

    def is_random(self, site: Site) -> bool:
        """Whether the same rows give other values at this site when they are run again."""
        if self._repeated is None:
            self._repeated = self._run(self._batches.take(self._rows))[0]
        again = self._repeated.get(site)
        first = self.trials[site].tensor
        if again is None or same_values(first, again.tensor):
            return again is None
        return not agree(first, again.tensor, half=self._network.half_precision)

    def same_shape(self, site: Site) -> bool:
        """Whether this site's tensor kept its shape in the second trial."""
        return site in self._shifted and self._shifted[site].tensor.shape == self.tensor(site).shape

    def tensor(self, site: Site) -> torch.Tensor:
        """What the first trial batch gave at this site."""
        return self.trials[site].tensor


def uneven_calls(module: str) -> InputError:
    """The error for a module that some batches take another path around."""
    return InputError(
        f"Module {module!r} does not run equally often, or give the same tensors, in every batch, "
        "so its rows cannot be compared. Choose a module that every row passes through once."
    )
