"""An affine change of one layer inside a PyTorch model."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from icon_stats._util.errors import InputError, arg, call, quoted, unknown_name
from icon_stats.core.types import Floats
from icon_stats.networks._torch import map_tensors, same_values, tensors, torch
from icon_stats.networks.network import ROW_AXES, Network, hooks_seen
from icon_stats.networks.pooling import POOLS
from icon_stats.networks.sites import Request


@dataclass(frozen=True)
class Edit:
    """``x - (x - mean) @ decoder @ effects`` for rows of this `shape`.

    A pooled layer is changed at each of its positions. The map is affine, so the mean of any of
    them, or the first or the last, is changed alike, and padding needs no mask.
    """

    shape: tuple[int, ...]
    mean: Floats
    decoder: Floats
    effects: Floats

    def module(self, pool: str | None, dtype: torch.dtype) -> torch.nn.Module:
        """A graph of PyTorch's own operations, which pickles without a class of ours."""
        self.check(pool)
        root, graph = torch.nn.Module(), torch.fx.Graph()
        names = ("mean", "decoder", "effects")
        for name in names:
            root.register_buffer(name, torch.tensor(getattr(self, name), dtype=dtype))
        tracer = torch.fx.proxy.GraphAppendingTracer(graph)
        x, *arrays = (
            torch.fx.Proxy(node, tracer)
            for node in [graph.placeholder("x"), *map(graph.get_attr, names)]
        )
        graph.output(_changed(x, pool, *arrays).node)
        return torch.fx.GraphModule(root, graph, "Erase")

    def check(self, pool: object) -> None:
        if pool is not None and pool not in POOLS:
            raise unknown_name("pool", pool, POOLS)
        if pool is not None and len(self.shape) > 1:
            raise InputError(
                f"The eraser was fitted on rows of shape {self.shape}, which are not pooled. Leave "
                f"{arg('pool')} out."
            )


def _changed(x: Any, pool: str | None, mean: Any, decoder: Any, effects: Any) -> Any:
    moved = x.movedim(1, -1) if pool == "spatial" else x
    rows = moved.reshape(-1, mean.size(0)).type_as(mean) - mean
    # Autocast leaves a product in place alone, and would run any other in 16 bits.
    scores = rows.new_zeros(rows.size(0), decoder.size(1)).addmm_(rows, decoder)
    shift = rows.new_zeros(rows.size()).addmm_(scores, effects).reshape_as(moved)
    return (x - (shift.movedim(-1, 1) if pool == "spatial" else shift)).type_as(x)


@contextmanager
def edited(model: Any, name: str, edit: Edit, pool: str | None) -> Iterator[Any]:
    """Hook `edit` into the layer that `capture` knows by this name, and yield the model."""
    edit.check(pool)
    network = Network(model, None)
    (request,) = network.requests([name])
    if len(request.modules) > 1:
        raise InputError(f"{name!r} matches {quoted(request.modules)}. Name one layer.")
    if network.scripted:
        raise InputError("A TorchScript model takes no hooks. Put to_module() before or after it.")
    (site,), root = request.modules, network.model
    module, hooks = network.modules[site], _Hooks(edit, pool, request, network)
    with ExitStack() as stack:
        stack.enter_context(hooks_seen())
        stack.enter_context(root.register_forward_pre_hook(hooks.begin))
        if site == network.input:
            stack.enter_context(root.register_forward_pre_hook(hooks.on_input, with_kwargs=True))
            _ours_first(root._forward_pre_hooks)
        else:
            target = root if module is None else module
            stack.enter_context(target.register_forward_hook(hooks.on_output))
            if _ours_first(target._forward_hooks):
                stack.enter_context(target.register_forward_hook(hooks.unchanged))
        stack.enter_context(root.register_forward_hook(hooks.confirm))
        stack.enter_context(root.register_forward_hook(hooks.end, always_call=True))
        yield model if isinstance(model, torch.nn.Module) else root


def _ours_first(hooks: Any) -> bool:
    """Put the edits, in their order, before other hooks, and say whether there are any.

    A model may compute from what its own hooks have seen, as transformers' backbones do.
    """
    edits = (_Hooks.begin, _Hooks.on_input, _Hooks.on_output)
    ours = [key for key, hook in hooks.items() if getattr(hook, "__func__", None) in edits]
    for key in reversed(ours):
        hooks.move_to_end(key, last=False)
    return len(ours) < len(hooks)


class _Hooks:
    """Counts the layer's calls within each forward pass, on each thread."""

    _latest = threading.local()

    def __init__(self, edit: Edit, pool: str | None, request: Request, network: Network) -> None:
        self._edit, self._pool, self._root = edit, pool, network.model
        self._name, self._call, self._part = request.text, request.call, request.part
        self._module = module = network.modules[request.modules[0]]
        self._axes = {} if module is None else ROW_AXES.setdefault(module, {})
        self._calls: dict[int, int] = {}
        self._arrays: dict[tuple[Any, Any], list[torch.Tensor]] = {}

    def begin(self, *_: object) -> None:
        self._calls[threading.get_ident()] = 0

    def confirm(self, *_: object) -> None:
        if self._calls.get(threading.get_ident(), math.inf) < (self._call or 1):
            raise InputError(
                f"Layer {self._name!r} did not run in this forward pass, so nothing was erased. "
                f"{call('list_layers')} shows those that run."
            )

    def end(self, *_: object) -> None:
        self._calls.pop(threading.get_ident(), None)
        vars(self._latest).clear()

    def unchanged(self, _module: object, _arguments: object, value: Any) -> None:
        given = vars(self._latest).pop("value", value)
        if value is not given and not same_values(value, given):
            raise InputError(
                f"Another hook changes the output of {self._name!r}, so the eraser would not get "
                "what was captured. Remove that hook, or erase a later layer."
            )

    def on_input(self, module: object, arguments: Any, keywords: Any) -> Any:
        if keywords and not arguments:
            return arguments, self._edited(keywords)
        if len(arguments) == 1:
            return (self._edited(arguments[0]),), keywords
        return self._edited(arguments), keywords

    def on_output(self, _module: object, _arguments: object, value: Any) -> Any:
        self._latest.value = self._edited(value)
        return self._latest.value

    def _edited(self, value: Any) -> Any:
        thread = threading.get_ident()
        if thread in self._calls:
            self._calls[thread] += 1
        elif self._call is not None:
            raise InputError(f"The calls of {self._name!r} are counted only within model(...).")
        count = self._calls.get(thread, 1)
        if self._call is None and count > 1:
            raise InputError(
                f"{self._name!r} runs more than once in a forward pass. Name the call that the "
                "eraser was fitted on, as capture does, such as 'relu#2'."
            )
        if count != (self._call or 1):
            return value
        parts = [part for part, _ in tensors(value) if part.startswith(self._part)]
        if len(parts) != 1:
            raise InputError(
                f"{self._name!r} gives {len(parts)} tensors, and one is needed. Name it as capture "
                "does, such as 'lstm[0]'."
            )
        return map_tensors(value, lambda part, x: self._apply(x, part) if part == parts[0] else x)

    def _apply(self, x: torch.Tensor, part: str) -> torch.Tensor:
        if not x.is_floating_point():
            raise InputError(f"Layer {self._name!r} holds {x.dtype}. Erase one of real numbers.")
        # Sixteen bits are too few for a sum over the columns; the result is rounded back.
        place = x.device, torch.promote_types(x.dtype, torch.float32)
        if place not in self._arrays:
            arrays = self._edit.mean, self._edit.decoder, self._edit.effects
            with torch.inference_mode(False):  # or a later pass with gradients could not use them
                self._arrays[place] = [torch.tensor(a, dtype=place[1]).to(x.device) for a in arrays]
        x = x.movedim(axis := self._row_axis(tuple(x.shape), (self._call or 1, part)), 0)
        mixed = torch.amp.is_autocast_available(x.device.type)
        with torch.autocast(x.device.type, enabled=False) if mixed else nullcontext():
            changed: torch.Tensor = _changed(x, self._layout(tuple(x.shape)), *self._arrays[place])
        return changed.movedim(0, axis)

    def _row_axis(self, shape: tuple[int, ...], site: tuple[int, str]) -> int:
        """Where the rows are: as the shape shows, or else as capture or an earlier pass found."""
        wanted = self._edit.shape
        axes = [k for k in range(len(shape)) if shape[:k] + shape[k + 1 :] == wanted]
        if len(axes) == 1 and len(wanted) > 1:
            self._axes[site] = axes[0]
        is_unclear = axes == [0, 1] and len(wanted) == 2 and shape[0] > 1 and site not in self._axes
        if is_unclear and any(not getattr(m, "batch_first", True) for m in self._root.modules()):
            raise InputError(
                f"Layer {self._name!r} has shape {shape} in a model with batch_first=False, so its "
                "rows cannot be told from its tokens. Use another batch size."
            )
        return self._axes.get(site, 0) if len(shape) > 1 else 0

    def _layout(self, whole: tuple[int, ...]) -> str | None:
        """The pooling under which this tensor has the eraser's columns."""
        shape, wanted = whole[1:], self._edit.shape
        width = math.prod(wanted)
        # capture flattens nothing, but a user may have.
        if shape == wanted or (math.prod(shape) == width and min(len(shape), len(wanted)) <= 1):
            return None
        if whole == wanted and len(wanted) == 1:  # A lone row, without its batch axis.
            return "tokens"
        fitting = {"spatial": shape[:1] == wanted, "tokens": shape[-1:] == wanted}
        if self._pool is not None:
            fitting["tokens" if self._pool == "spatial" else "spatial"] = False
        if not any(fitting.values()):
            raise InputError(
                f"The eraser was fitted on rows of shape {wanted}, but layer {self._name!r} has "
                f"{shape}{f' before pool={self._pool!r}' if self._pool else ''}. Name the layer "
                "that was captured."
            )
        if all(fitting.values()):
            return self._usual_layout(shape)
        return "spatial" if fitting["spatial"] else "tokens"

    def _usual_layout(self, shape: tuple[int, ...]) -> str:
        inner = [] if self._module is None else list(self._module.modules())
        has_channels = any(hasattr(module, "out_channels") for module in inner)
        has_tokens = any(isinstance(m, torch.nn.Linear | torch.nn.LayerNorm) for m in inner)
        if has_channels == has_tokens and (has_tokens or len(shape) < 3):
            raise InputError(
                f"Layer {self._name!r} has shape {shape}, so the eraser fits its first axis and "
                f"its last. Give the {arg('pool')} with which it was captured."
            )
        return "tokens" if has_tokens else "spatial"
