"""The long run of a PyTorch model: its layers, and its output's gradients, batch by batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icon_stats._util.errors import InputError, Notes, arg, quoted, unknown_name
from icon_stats._util.progress import progress
from icon_stats.data.ids import as_ids
from icon_stats.data.tables.source import CellOptions
from icon_stats.networks import pooling
from icon_stats.networks._torch import tensors, torch
from icon_stats.networks.batches import Batches
from icon_stats.networks.checkpoints import Weights, load_weights
from icon_stats.networks.network import Network, differentiable
from icon_stats.networks.sites import Request, RowsError, Site, choose, readable
from icon_stats.networks.survey import Survey, Tap, Trial, agree, uneven_calls

Arrays = dict[str, NDArray[Any]]
Rows = tuple[tuple[str, ...] | None, Arrays, dict[str, Arrays]]
"""Some rows: their ids, their values by layer, and their gradients by class and layer."""
Gradients = bool | int | Iterable[int] | None

_MOST_OUTPUTS = 20


class Recorder:
    """Settles on a few rows what each layer is and how to read it, and expects that of all."""

    def __init__(
        self, network: Network, batches: Batches, asked: list[Request], options: Any, notes: Notes
    ) -> None:
        """`options` are those of `capture`."""
        pool, token_mask, gradients = map(options.get, ("pool", "token_mask", "gradients"))
        self._network, self._notes = network, notes
        self._options = CellOptions(as_is=options["as_is"])
        self._modules = {network.output, *(name for one in asked for name in one.modules)}
        self._survey = survey = Survey(network, batches, self._modules, token_mask)
        chosen = choose(asked, list(survey.trials), survey.calls)
        pools = pooling.pools_by_layer(pool, {name: site for name, (site, _) in chosen.items()})
        self._taps = readable(chosen, lambda name, site: self._tap(name, site, pools[name]))
        has_decoder = any(part.startswith("[decoder_input") for part, _ in tensors(survey.batch))
        if has_decoder and token_mask is None and set(pools.values()) & set(pooling.TOKEN_POOLS):
            raise InputError(
                "The batch has tokens for an encoder and a decoder. Say which mask fits the layers "
                f"that you pool, as in {arg('token_mask', 'attention_mask')}."
            )
        self._scores: Tap | None = None
        if all(gradients is not no for no in (False, np.False_, None)):  # 0 is a class.
            self._plan_gradients(gradients)

    def _tap(self, name: str, site: Site, pool: str | None) -> Tap:
        tap, module = self._survey.tap(name, site, pool), self._network.modules[site.module]
        tensor, size, _ = self._survey.trials[site]
        if tensor.dtype in (torch.int32, torch.int64):
            self._doubt(
                tap, "holds integers, which as classes or tokens have no variance", RowsError
            )
        if self._survey.is_random(site):
            self._doubt(
                tap,
                "gave other values when the same rows were run again, and that noise would lower "
                "every share. The dataset augments at random, or the model samples even in eval "
                "mode: turn that off",
            )
        if tap.axis is not None:
            shape = tuple(tap.rows_first(tensor, size).shape[1:])
            self._doubt(tap, pooling.layout_problem(shape, pool, module))
        if self._network.rebuilt and site.part and module is not None:
            self._notes.warn(
                f"An exported program does not keep the order of a module's outputs, so the parts "
                f"of {site.module!r} may be numbered otherwise than in the original model."
            )
        return tap

    def _doubt(self, tap: Tap, problem: str, error: type[InputError] = InputError) -> None:
        """Refuse a layer that has a `problem`, unless the user vouches for it."""
        if problem and not any(map(self._options.is_real, (tap.name, tap.site.module))):
            raise error(
                f"Layer {tap.name!r} {problem}. If it is meant as it is, pass "
                f"{arg('as_is', [tap.site.module])}."
            )

    def _plan_gradients(self, gradients: Any) -> None:
        """Find the output to differentiate, and read `gradients` against its columns."""
        survey, output = self._survey, self._network.output
        sites = [site for site in survey.trials if site.module == output]
        sites = [site for site in sites if site.part == "[logits]"] or sites
        tap = survey.tap(output, sites[0], None) if len(sites) == 1 else None
        shape = () if tap is None else tap.read(*survey.trials[tap.site]).shape[1:]
        if tap is None or (width := max(shape)) != np.prod(shape):
            found = f"{len(sites)} tensors" if tap is None else f"shape {tuple(shape)} for each row"
            raise InputError(
                f"Gradients need one score for each row and class, but the model gives {found}. "
                f"Return the scores from {arg('forward')}."
            )
        is_flag = isinstance(gradients, bool | np.bool_)
        if is_flag and width > _MOST_OUTPUTS:
            raise InputError(
                f"The model has {width:,} outputs, and each one's gradients are as large as the "
                f"layers. Name the classes that you need, as in {arg('gradients', [0, 7])}."
            )
        given = range(width) if is_flag else gradients if np.iterable(gradients) else [gradients]
        self._classes = list(dict.fromkeys(given))
        known = [isinstance(one, int | np.integer) and 0 <= one < width for one in self._classes]
        if not known or not all(known):
            raise InputError(
                f"{arg('gradients')} must be True, or classes from 0 to {width - 1}, not "
                f"{gradients!r}."
            )
        self._scores, before = tap, survey.trials[tap.site].tensor
        after, half = self._forward(survey.batch, survey.size)[2], self._network.half_precision
        if not agree(before, after, half=half) and not survey.is_random(tap.site):
            raise InputError(
                "The model changes one of these layers in place under another name, so its "
                "gradient is not defined. Use inplace=False there, or choose other layers."
            )

    def rows(
        self, checkpoints: Mapping[str, Weights], id_key: str | None, edited: Any = None
    ) -> Iterator[Rows]:
        """Each batch, under every checkpoint if there are any, so that the data is read once.

        An iterator of `edited` batches takes the place of those that the survey saw.
        """
        batches, model = self._survey.batches, self._network.model
        plan = batches.plan()
        for rows, batch in progress(
            zip(plan, edited or batches, strict=True), "Capturing", len(plan)
        ):
            ids = batches.ids and batches.ids[rows[0] : rows[-1] + 1]
            count = len(set(rows))
            if id_key is not None:
                ids = _batch_ids(batch, id_key, len(rows))[:count]
            values: Arrays = {}
            gradients: dict[str, Arrays] = {}
            for label in checkpoints or [""]:
                if label:
                    load_weights(model, checkpoints[label])
                with nullcontext() if self._scores is None else differentiable(model):
                    layers, nudges, scores = self._forward(batch, len(rows))
                    slopes = self._backward(scores, nudges, len(rows))
                for name, array in layers.items():
                    key = f"{label}: {name}" if label and len(layers) > 1 else label or name
                    values[key] = array[:count]
                    for column, arrays in slopes.items():
                        gradients.setdefault(column, {})[key] = arrays[name][:count]
            yield ids, values, gradients

    def _forward(self, batch: Any, size: int) -> tuple[Arrays, dict[Site, Trial], Any]:
        values: Arrays = {}
        nudges: dict[Site, Trial] = {}
        scores = None

        def visit(site: Site, trial: Trial) -> torch.Tensor:
            nonlocal scores
            tensor, taps = trial.tensor, [tap for tap in self._taps.values() if tap.site == site]
            for tap in taps:
                # The next module may overwrite the tensor, so the copy cannot wait.
                values[tap.name] = tap.read(*trial).to("cpu", copy=True).numpy()
                if tap.pool or site.module != self._network.input:
                    rows, packs = tap.rows_first(tensor.detach(), size), self._survey.packs
                    self._doubt(
                        tap, pooling.padding_problem(rows, tap.pool, trial.mask, batch, packs)
                    )
            if self._scores and taps and tensor.is_floating_point():
                # The gradient by an added zero is that by this module's output alone: it is
                # defined in a frozen model, survives an in-place ReLU, and leaves out a skip
                # connection that shares the tensor.
                zero = tensor.new_zeros(()).expand(tensor.shape).requires_grad_()
                nudges[site], tensor = trial._replace(tensor=zero), tensor + zero
            if self._scores and site == self._scores.site:
                scores = tensor
            return tensor

        calls = self._survey.run(batch, size, self._modules, visit)
        for name, tap in self._taps.items():
            if calls[tap.site.module] != self._survey.calls[tap.site.module] or name not in values:
                raise uneven_calls(tap.site.module)
        return {name: values[name] for name in self._taps}, nudges, scores

    def _backward(self, scores: Any, nudges: dict[Site, Trial], size: int) -> dict[str, Arrays]:
        if self._scores is None:
            return {}
        scores, gradients = self._scores.rows_first(scores, size).reshape(size, -1), {}
        for column in self._classes:
            # The rows are independent, so one backward pass of their sum serves them all.
            slopes = _differentiate(scores[:, column].sum(), nudges)
            if cut := [name for name, tap in self._taps.items() if tap.site not in slopes]:
                raise InputError(
                    f"The output has no gradient by {quoted(cut)}. Such a layer holds integers, "
                    "does not lead to the output, or is followed by detach() or no_grad(). Leave "
                    "it out, or capture without gradients."
                )
            gradients[str(int(column))] = {
                name: tap.read(*slopes[tap.site], gradient=True).cpu().numpy()
                for name, tap in self._taps.items()
            }
        return gradients


def _differentiate(score: torch.Tensor, nudges: dict[Site, Trial]) -> dict[Site, Trial]:
    if not nudges or not score.requires_grad:
        return {}
    try:
        zeros = [nudge.tensor for nudge in nudges.values()]
        slopes = torch.autograd.grad(score, zeros, retain_graph=True, allow_unused=True)
    except RuntimeError as error:
        raise InputError(
            f"The model's output cannot be differentiated ({str(error).splitlines()[0]}). Capture "
            "later layers, or capture without gradients."
        ) from error
    found = zip(nudges, slopes, strict=True)
    return {site: nudges[site]._replace(tensor=slope) for site, slope in found if slope is not None}


def _batch_ids(batch: Any, key: str, size: int) -> tuple[str, ...]:
    if not isinstance(batch, Mapping):
        raise InputError(
            f"{arg('ids', key)} names a key of dict samples, but these samples are not dicts. Give "
            f"the ids themselves, as in ids=table[{key!r}]."
        )
    if key not in batch:
        raise unknown_name("key", key, batch)
    ids = as_ids(batch[key], f"key {key!r} of a batch", unique=False)
    if len(ids) != size:
        raise InputError(f"Key {key!r} has {len(ids)} ids in a batch of {size}. Give one per row.")
    return ids
