"""A model, and one forward pass with hooks on some of its modules."""

from __future__ import annotations

import inspect
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

from icon_stats._util.errors import IconError, InputError, Notes
from icon_stats.networks import exported
from icon_stats.networks._torch import torch
from icon_stats.networks.nested import is_packed, map_tensors, tensors

Forward = Callable[[Any, Any], Any]
Visit = Callable[[str, int, Any], Any]
"""Sees a module's name, which call of it this is (from 1) and its output; may return another."""

_TARGET_KEYS = ("label", "labels", "target")


class Network:
    """A model with the names of its modules, its device and the way to call it.

    Attributes
    ----------
    modules : dict
        Every name that can be captured. The model's own input and output map to None.
    input, output : str
        Their names: "input" and "output", in brackets where a module has taken the word.
    fixed_batch : int or None
        The only batch size that an exported model takes.
    rebuilt : bool
        Whether the modules were recovered from an exported graph.
    """

    def __init__(self, model: Any, forward: Forward | None, id_key: str | None = None) -> None:
        if forward is not None and not callable(forward):
            raise InputError("forward must be a function, as in lambda model, batch: model(batch).")
        if isinstance(model, str | os.PathLike):
            model = exported.load_model(model)
        exported.refuse_training_graph(model)
        self.fixed_batch = exported.fixed_batch_size(model)
        self.rebuilt = isinstance(model, torch.export.ExportedProgram)
        if self.rebuilt:
            model = exported.with_modules(model)
        if not isinstance(model, torch.nn.Module):
            hint = " Load a state dict into its model first." if isinstance(model, Mapping) else ""
            raise InputError(
                "The model must be a torch.nn.Module, an exported program or the path of one, or a "
                f"scikit-learn estimator, not {type(model).__name__}.{hint}"
            )
        self.model = _unwrapped(model)
        self._forward, self._id_key = forward, id_key

        # An exported model has "relu@1" beside "relu" where a second call differs from the first.
        self._twins: dict[str, dict[torch.nn.Module, None]] = {}
        for name, module in self.model.named_modules(remove_duplicate=False):
            name = re.sub(r"@\d+|(?<![^.])_orig_mod\.", "", name)
            if name and not name.endswith("_orig_mod"):
                self._twins.setdefault(name, {})[module] = None
        self.input, self.output = (
            f"({word})" if word in self._twins else word for word in ("input", "output")
        )
        self.modules: dict[str, torch.nn.Module | None] = {
            self.input: None,
            **{name: next(iter(twins)) for name, twins in self._twins.items()},
            self.output: None,
        }

        weights = list(chain(self.model.parameters(), self.model.buffers()))
        devices = (weight.device for weight in weights if not weight.is_meta)
        self.device = next(devices, torch.device("cpu"))
        self._dtypes = list(dict.fromkeys(w.dtype for w in weights if w.is_floating_point()))

    @property
    def half_precision(self) -> bool:
        """Whether the weights or an autocast region make the model compute in 16 bits."""
        halves = any(dtype.itemsize < 4 for dtype in self._dtypes)
        return halves or torch.is_autocast_enabled(self.device.type)

    @property
    def recurrent(self) -> dict[str, torch.nn.RNNBase]:
        """The LSTMs, GRUs and plain recurrent modules."""
        return {k: v for k, v in self.modules.items() if isinstance(v, torch.nn.RNNBase)}

    def can_hook(self, name: str) -> bool:
        """Whether this module's output can be seen."""
        return not isinstance(self.modules[name], torch.jit.ScriptModule)

    def place(self, batch: Any) -> Any:
        """The batch on the model's device: a copy, since a model may change its input."""
        dtype = next(iter(self._dtypes), None)
        if dtype is not None and dtype.itemsize < 4 and self._forward is not None:
            dtype = torch.float32  # The user's preprocessing might overflow in 16 bits.

        def move(part: str, tensor: torch.Tensor) -> torch.Tensor:
            cast = tensor.is_floating_point() and part != f"[{self._id_key}]"
            return tensor.to(self.device, dtype if cast else None, copy=True)

        return map_tensors(batch, move)

    def run(
        self, batch: Any, names: Collection[str], visit: Visit, *, spread: bool, notes: Notes
    ) -> tuple[Any, Counter[str]]:
        """Run a placed batch, visiting the named modules. Give the output and the call counts."""
        calls: Counter[str] = Counter()

        def seen(name: str, value: Any) -> Any:
            if name not in names:
                return value
            calls[name] += 1
            replacement = visit(name, calls[name], value)
            return value if replacement is None else replacement

        def hook(name: str, _module: object, _arguments: object, value: Any) -> Any:
            return seen(name, value)

        first_only = isinstance(batch, tuple | list) and not spread and not is_packed(batch)
        if first_only:
            self._warn_of_unused(batch, notes)
            batch = [seen(self.input, batch[0]), *batch[1:]]
        else:
            batch = seen(self.input, batch)
        with ExitStack() as hooks:
            for name in names:
                for module in self._twins.get(name, ()):
                    hooks.enter_context(module.register_forward_hook(partial(hook, name)))
            try:
                output = self._call(batch, first_only)
            except (IconError, Warning, MemoryError):
                raise
            except Exception as error:
                raise self._failure(batch, error) from error
        return seen(self.output, output), calls

    def _call(self, batch: Any, first_only: bool) -> Any:
        if self._forward is not None:
            return self._forward(self.model, batch)
        if first_only:
            batch = batch[0]
        if isinstance(batch, Mapping):
            unused = (*_TARGET_KEYS, self._id_key)
            inputs = {k: v for k, v in batch.items() if k not in unused and any(tensors(v))}
            return self.model(**inputs)
        return self.model(*batch) if type(batch) in (tuple, list) else self.model(batch)

    def _warn_of_unused(self, batch: Any, notes: Notes) -> None:
        """In (x, mask, y) the middle item is an input, which an optional argument would hide."""
        if self._forward is not None or len(batch) < 3 or exported.is_script(self.model):
            return
        if len(inspect.signature(self.model.forward).parameters) > 1:
            notes.warn(
                f"Each sample has {len(batch)} items and the model takes several arguments, but "
                "only the first item is passed to it. If it needs more, say so with "
                "forward=lambda model, batch: model(batch[0], batch[1])."
            )

    def _failure(self, batch: Any, error: Exception) -> InputError:
        shapes = ", ".join(
            f"batch{part} {tuple(tensor.shape)} {str(tensor.dtype).removeprefix('torch.')}"
            for part, tensor in tensors(batch)
        )
        way_out = (
            "Lower batch_size."
            if isinstance(error, torch.OutOfMemoryError)
            else "Check that the data has the shape that the model was trained on. If the model "
            "must be called in another way, give forward=lambda model, batch: ..."
        )
        cause = str(error).strip().splitlines() or [""]
        # TorchScript puts its own traceback before the cause.
        text = cause[-1] if exported.is_script(self.model) else " ".join(cause[:3])
        return InputError(
            f"The model failed on {shapes or 'a batch without tensors'} with "
            f"{type(error).__name__}: {text.rstrip('.')}. {way_out}"
        )


def _unwrapped(model: torch.nn.Module) -> torch.nn.Module:
    """DataParallel runs hooks once per device in any order, and wrappers prefix every name."""
    parallel = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    if isinstance(model, parallel):
        return _unwrapped(model.module)
    compiled = dict(model.named_children()).get("_orig_mod")
    return model if compiled is None else _unwrapped(compiled)
