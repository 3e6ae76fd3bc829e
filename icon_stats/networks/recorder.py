"""Reading the chosen layers, and the output's gradients, from one batch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.networks._torch import torch
from icon_stats.networks.nested import map_tensors, packed_masks, tensors
from icon_stats.networks.network import Network
from icon_stats.networks.pooling import TokenMask, find_mask, warn_of_padding
from icon_stats.networks.rows import Tap, agree
from icon_stats.networks.sites import Site
from icon_stats.networks.state import differentiable
from icon_stats.networks.survey import Survey, uneven_calls

Arrays = dict[str, NDArray[Any]]
_Masks = dict[Site, "torch.Tensor | None"]
Gradients = bool | int | Iterable[int] | None

_MOST_OUTPUTS = 20


@dataclass(frozen=True)
class OutputScores:
    """The output that is differentiated, and which of its columns."""

    tap: Tap
    columns: tuple[int, ...]


def find_scores(gradients: Gradients, survey: Survey, output: str) -> OutputScores:
    """Read the `gradients` option against the model's output."""
    sites = [site for site in survey.trials if site.module == output]
    sites = [site for site in sites if site.part == "[logits]"] or sites
    tap = survey.tap(output, sites[0], None) if len(sites) == 1 else None
    shape = () if tap is None else tap.read(*survey.trials[tap.site]).shape[1:]
    if tap is None or max(shape) != np.prod(shape):
        found = f"{len(sites)} tensors" if tap is None else f"shape {tuple(shape)} for each row"
        raise InputError(
            f"Gradients need one score for each row and class, but the model gives {found}. "
            "Return the scores from forward=lambda model, batch: ..."
        )
    width = max(shape)
    if isinstance(gradients, bool | np.bool_):
        if width > _MOST_OUTPUTS:
            raise InputError(
                f"The model has {width:,} outputs, and each one's gradients are as large as the "
                "layers. Name the classes that you need, as in gradients=[0, 7]."
            )
        return OutputScores(tap, tuple(range(width)))
    given = list(gradients) if isinstance(gradients, Iterable) else [gradients]
    columns = [c for c in given if isinstance(c, int | np.integer) and 0 <= c < width]
    if not given or len(columns) < len(given):
        raise InputError(
            f"gradients must be True, or classes from 0 to {width - 1}, not {gradients!r}."
        )
    return OutputScores(tap, tuple(dict.fromkeys(map(int, columns))))


@dataclass(frozen=True)
class Recorder:
    """Runs batches through a network, expecting of each what the survey found."""

    network: Network
    taps: list[Tap]
    calls: Mapping[str, int]
    scores: OutputScores | None
    token_mask: TokenMask
    spread: bool
    notes: Notes
    _buffers: dict[str, torch.Tensor] = field(default_factory=dict)

    def record(self, batch: Any, size: int) -> tuple[Arrays, dict[str, Arrays]]:
        """Each layer's `size` rows, valid until the next call, and their gradients by class."""
        with nullcontext() if self.scores is None else differentiable(self.network.model):
            values, nudges, masks, output = self._forward(batch, size)
            return values, self._backward(output, nudges, size, masks)

    def check_gradients(self, survey: Survey) -> None:
        """Refuse a model whose output changes when its layers are made differentiable."""
        if self.scores is None or survey.is_random(self.scores.tap.site):
            return
        site = self.scores.tap.site
        output = dict(tensors(self._forward(survey.batch, survey.size)[3]))[site.part]
        if not agree(survey.tensor(site), output, half=self.network.half_precision):
            raise InputError(
                "The model changes one of these layers in place under another name, so its "
                "gradient is not defined. Use inplace=False there, or choose other layers."
            )

    def _forward(
        self, batch: Any, size: int
    ) -> tuple[Arrays, dict[Site, torch.Tensor], _Masks, Any]:
        batch = self.network.place(batch)
        mask = find_mask(batch, self.token_mask)
        values: Arrays = {}
        masks: _Masks = {}
        nudges: dict[Site, torch.Tensor] = {}

        def visit(module: str, call: int, value: Any) -> Any:
            parts = dict(tensors(value))
            wanted = [t for t in self.taps if t.site[:2] == (module, call) and t.site.part in parts]
            own = packed_masks(value, mask)
            for tap in wanted:
                masks[tap.site] = own.get(tap.site.part, mask)
                values[tap.name] = self._copy(tap, parts[tap.site.part], size, masks[tap.site])
            if self.scores is None:
                return None

            def nudged(part: str, tensor: torch.Tensor) -> torch.Tensor:
                # The gradient by an added zero is that by this module's output alone: it is
                # defined in a frozen model, survives an in-place ReLU, and leaves out a skip
                # connection that shares the tensor.
                site = Site(module, call, part)
                if not tensor.is_floating_point() or all(tap.site != site for tap in wanted):
                    return tensor
                nudges[site] = tensor.new_zeros(()).expand(tensor.shape).requires_grad_()
                return tensor + nudges[site]

            return map_tensors(value, nudged)

        modules = {tap.site.module for tap in self.taps}
        output, calls = self.network.run(
            batch, modules, visit, spread=self.spread, notes=self.notes
        )
        for tap in self.taps:
            module = tap.site.module
            if calls[module] != self.calls[module] or tap.name not in values:
                raise uneven_calls(module)
        return {tap.name: values[tap.name] for tap in self.taps}, nudges, masks, output

    def _copy(
        self, tap: Tap, tensor: torch.Tensor, size: int, mask: torch.Tensor | None
    ) -> NDArray[Any]:
        rows = tap.read(tensor, size, mask)
        if tap.site.module != self.network.input:
            warn_of_padding(
                tap.rows_first(tensor.detach(), size), tap.pool, mask, tap.name, self.notes
            )
        # The next module may overwrite the tensor, so the copy cannot wait. Fresh memory for it in
        # every pass would fragment the heap and slow the model's own allocations.
        buffer = self._buffers.get(tap.name)
        if buffer is None or (buffer.shape, buffer.dtype) != (rows.shape, rows.dtype):
            buffer = self._buffers[tap.name] = torch.empty(
                rows.shape, dtype=rows.dtype, device="cpu"
            )
        return buffer.copy_(rows).numpy()

    def _backward(
        self, output: Any, nudges: dict[Site, torch.Tensor], size: int, masks: _Masks
    ) -> dict[str, Arrays]:
        if self.scores is None:
            return {}
        scoring = self.scores.tap
        scores = scoring.rows_first(dict(tensors(output))[scoring.site.part], size)
        gradients = {}
        for column in self.scores.columns:
            # The rows are independent, so one backward pass of their sum serves them all.
            slopes = _differentiate(scores.reshape(size, -1)[:, column].sum(), nudges)
            if cut := [tap.name for tap in self.taps if tap.site not in slopes]:
                raise InputError(
                    f"The output has no gradient by {quoted(cut)}. Such a layer holds integers, "
                    "does not lead to the output, or is followed by detach() or no_grad(). Leave "
                    "it out, or capture without gradients."
                )
            rows = {
                tap.name: tap.read(slopes[tap.site], size, masks[tap.site], gradient=True)
                for tap in self.taps
            }
            gradients[str(column)] = {name: slope.cpu().numpy() for name, slope in rows.items()}
        return gradients


def _differentiate(
    score: torch.Tensor, nudges: dict[Site, torch.Tensor]
) -> dict[Site, torch.Tensor]:
    if not nudges or not score.requires_grad:
        return {}
    try:
        slopes = torch.autograd.grad(
            score, list(nudges.values()), retain_graph=True, allow_unused=True
        )
    except RuntimeError as error:
        raise InputError(
            f"The model's output cannot be differentiated ({str(error).splitlines()[0]}). Capture "
            "later layers, or capture without gradients."
        ) from error
    return {site: slope for site, slope in zip(nudges, slopes, strict=True) if slope is not None}
