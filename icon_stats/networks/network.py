"""A model: its modules' names, a forward pass with hooks, and leaving it as it was found."""

from __future__ import annotations

import inspect
import os
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import IconError, InputError, arg, muted, quoted
from icon_stats.networks._torch import is_packed, map_tensors, tensors, torch
from icon_stats.networks.sites import Layers, Request, matches, parse

Forward = Callable[[Any, Any], Any]
Visit = Callable[[str, int, Any], Any]
"""Sees a module's name, which call of it this is (from 1) and its output, and gives an output."""

ROW_AXES: WeakKeyDictionary[Any, dict[tuple[int, str], int]] = WeakKeyDictionary()
"""For a module, the axis on which trials have found the rows, by call and part of its output."""

_TARGET_KEYS = ("label", "labels", "target")
_LOCK, _UNDO, _HOLDERS = Lock(), ExitStack(), set[object]()
_HOW_TO_EXPORT = (
    "Save the model with torch.export.save(torch.export.export(model.eval(), (example,)), "
    "'model.pt2'), or pass the model itself to capture() in Python."
)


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
            raise InputError(f"{arg('forward')} must be a function of the model and a batch.")
        if isinstance(model, str | os.PathLike):
            model = load_model(model)
        refuse_training_graph(model)
        self.fixed_batch = fixed_batch_size(model)
        self.rebuilt = isinstance(model, torch.export.ExportedProgram)
        if self.rebuilt:
            model = with_modules(model)
        if not isinstance(model, torch.nn.Module):
            hint = " Load a state dict into its model first." if isinstance(model, Mapping) else ""
            raise InputError(
                "The model must be a torch.nn.Module, an exported program or the path of one, or a "
                f"scikit-learn estimator, not {type(model).__name__}.{hint}"
            )
        self.model = _unwrapped(model)
        self.scripted = isinstance(self.model, torch.jit.ScriptModule)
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
        halves = any(dtype.itemsize < 4 for dtype in self._dtypes)
        self.half_precision = halves or torch.is_autocast_enabled(self.device.type)

    def requests(self, layers: Layers) -> list[Request]:
        """Read `layers`, refusing a name that the model lacks or hides."""
        requests = parse(layers, list(self.modules), [*self._children(""), self.output])
        for name in (name for request in requests for name in request.modules):
            if not self.can_hook(name):
                raise InputError(
                    f"Module {name!r} is TorchScript, whose inner layers cannot be observed: only "
                    f"{self.input!r} and {self.output!r} can. Use the model as it was before "
                    "torch.jit, or save it with torch.export."
                )
        return requests

    def _children(self, prefix: str) -> Iterator[str]:
        """A container, which never runs itself, gives its members."""
        for name, module in self.modules.items():
            if module is not None and matches(f"{prefix}*", name) and self.can_hook(name):
                container = isinstance(module, torch.nn.ModuleList | torch.nn.ModuleDict)
                yield from self._children(f"{name}.") if container else [name]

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
        self, batch: Any, names: Collection[str], visit: Visit, *, spread: bool
    ) -> Counter[str]:
        """Run a placed batch, visiting the named modules. Give how often each ran."""
        calls: Counter[str] = Counter()

        def seen(name: str, *given: Any) -> Any:
            calls[name] += 1
            value = given[-1]  # A hook is given the module and its arguments first.
            return visit(name, calls[name], value) if name in names else value

        first_only = isinstance(batch, tuple | list) and not spread and not is_packed(batch)
        if first_only:
            self._refuse_unused(batch)
            batch = [seen(self.input, batch[0]), *batch[1:]]
        else:
            batch = seen(self.input, batch)
        with ExitStack() as hooks:
            for name in names:
                for module in self._twins.get(name, ()):
                    hooks.enter_context(module.register_forward_hook(partial(seen, name)))
            try:
                output = self._call(batch, first_only)
            except (IconError, Warning, MemoryError):
                raise
            except Exception as error:
                raise self._failure(batch, error) from error
        seen(self.output, output)
        return calls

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

    def _refuse_unused(self, batch: Any) -> None:
        """In (x, mask, y) the middle item is an input, which an optional argument would hide."""
        if self._forward is not None or self.scripted or sum(any(tensors(i)) for i in batch) < 3:
            return
        if len(inspect.signature(self.model.forward).parameters) > 1:
            raise InputError(
                f"Each sample has {len(batch)} items and the model takes several arguments. Say "
                "which it needs, as in forward=lambda model, batch: model(batch[0], batch[1])."
            )

    def _failure(self, batch: Any, error: Exception) -> InputError:
        shapes = ", ".join(
            f"batch{part} {tuple(tensor.shape)} {str(tensor.dtype).removeprefix('torch.')}"
            for part, tensor in tensors(batch)
        )
        way_out = (
            f"Lower {arg('batch_size')}."
            if isinstance(error, torch.OutOfMemoryError)
            else "Check that the data has the shape that the model was trained on. If the model "
            "must be called in another way, give forward=lambda model, batch: ..."
        )
        cause = str(error).strip().splitlines() or [""]
        # TorchScript puts its own traceback before the cause.
        text = cause[-1] if self.scripted else " ".join(cause[:3])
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


@contextmanager
def evaluating(model: torch.nn.Module) -> Iterator[None]:
    """Evaluate without gradients, then restore the modes, the buffers and the CPU's RNG."""
    modes = [(module, module.training) for module in model.modules()]
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        _buffers_restored(model),
        hooks_seen(),
    ):
        try:
            set_mode(model, training=False)
            yield
        finally:
            # Weights that autocast cached here have no gradient, and would stop later training.
            torch.clear_autocast_cache()
            # Parents come first, so each child has the last word on its own mode.
            for module, training in modes:
                if module.training != training:
                    set_mode(module, training=training)
            for module, training in modes:
                module.training = training


@contextmanager
def differentiable(model: torch.nn.Module) -> Iterator[None]:
    """Record gradients, also through cuDNN's recurrent modules, which refuse them in eval mode.

    Without dropout those compute the same in training mode. Switching cuDNN off would do as well,
    but for every thread of the process.
    """
    stock = [kind.forward for kind in (torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU)]
    with ExitStack() as stack, torch.enable_grad():
        for module in model.modules():
            if getattr(module.forward, "__func__", None) in stock:
                for name, value in {"training": True, "dropout": 0.0}.items():
                    stack.callback(setattr, module, name, getattr(module, name))
                    setattr(module, name, value)
        yield


def set_mode(module: torch.nn.Module, *, training: bool) -> None:
    """Call train(), as a model may override it. An exported graph has no modes to switch."""
    with suppress(NotImplementedError):
        module.train(training)


@contextmanager
def hooks_seen() -> Iterator[None]:
    """Turn off two shortcuts for the whole process, until the last of any threads is done."""
    with _LOCK:
        # The fused transformer path skips inner modules and passes nested tensors on.
        attention = torch.backends.mha
        _UNDO.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        if "torch._dynamo" in sys.modules:  # Code that is already compiled ignores new hooks.
            _UNDO.enter_context(torch.compiler.set_stance("force_eager"))
        _HOLDERS.add(holder := object())
    try:
        yield
    finally:
        with _LOCK:
            _HOLDERS.remove(holder)
            if not _HOLDERS:
                _UNDO.close()


@contextmanager
def _buffers_restored(model: torch.nn.Module) -> Iterator[None]:
    """Counters, caches and quantisation observers change even in evaluation mode."""
    saved = [
        (module, name, buffer, buffer.clone())
        for module in model.modules()
        for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False)
        if not torch.nn.parameter.is_lazy(buffer)
    ]
    try:
        yield
    finally:
        for module, name, buffer, values in saved:
            if getattr(module, name) is not buffer:
                setattr(module, name, buffer)
            if buffer.layout == torch.strided and not buffer.is_meta and not buffer.equal(values):
                buffer.data = values


def load_model(path: str | os.PathLike[str]) -> Any:
    """Open an exported program or a TorchScript file. A pickled model is refused unread."""
    file = check_path("model", path)
    try:
        with zipfile.ZipFile(file) as archive:
            entries = {Path(name).name for name in archive.namelist()}
    except zipfile.BadZipFile:
        entries = set()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error

    scripted = "constants.pkl" in entries
    if not scripted and not entries & {"archive_format", "serialized_exported_program.json"}:
        found = (
            "was written by torch.save: it holds weights without the network, or a pickle that "
            "could run any code"
            if "data.pkl" in entries
            else "is not a whole torch.export or TorchScript file"
        )
        raise InputError(f"{path} {found}. {_HOW_TO_EXPORT}")
    try:
        with file.open("rb") as handle, muted():  # torch's remarks on its own internals
            if scripted:
                return torch.jit.load(handle, map_location="cpu")  # type: ignore[no-untyped-call]
            return torch.export.load(handle)
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"torch {torch.version.__version__} cannot open {path} ({cause}). It may be damaged, "
            f"or come from another version or device. {_HOW_TO_EXPORT}"
        ) from error


def with_modules(program: torch.export.ExportedProgram) -> torch.nn.Module:
    """The flat graph split into the modules that it came from, so that they can be hooked."""
    try:
        with muted():
            return torch.export.unflatten(program)
    except Exception as error:
        raise InputError(
            f"torch cannot recover the modules of this exported program ({error}). Pass the "
            "original model to capture(), or program.module() for its input and output alone."
        ) from error


def fixed_batch_size(model: object) -> int | None:
    """The batch size of an exported model's example, unless that axis was exported as dynamic."""
    if isinstance(model, torch.export.ExportedProgram):
        inputs = [n for n in model.graph.nodes if n.name in model.graph_signature.user_inputs]
    elif isinstance(model, torch.fx.GraphModule):
        inputs = [node for node in model.graph.nodes if node.op == "placeholder"]
    else:
        return None
    shapes = (getattr(node.meta.get("val"), "shape", ()) for node in inputs)
    rows = next((shape[0] for shape in shapes if shape), None)
    return rows if type(rows) is int else None


def refuse_training_graph(model: object) -> None:
    """A graph that was recorded in training mode stays in it, whatever eval() is told."""
    active = sorted({name for name, arguments in _operations(model) if _trains(arguments)})
    if active:
        raise InputError(
            f"This model was exported or traced in training mode ({quoted(active)}), which cannot "
            "be switched off afterwards. Call model.eval() and then export it again."
        )


def _trains(arguments: Mapping[str, Any]) -> bool:
    if arguments.get("training", arguments.get("train")) is not True:
        return False
    # Instance norm is recorded as a batch norm in training mode without running statistics.
    return arguments.get("running_mean") is not None or bool(
        arguments.get("p") or arguments.get("dropout")
    )


def _operations(model: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and the arguments of each operation in a recorded graph."""
    if isinstance(model, torch.export.ExportedProgram):
        model = model.graph_module
    if isinstance(model, torch.jit.ScriptModule):
        for node in model.inlined_graph.nodes() if hasattr(model, "forward") else ():
            if node.kind().startswith("aten::") and " train" in node.schema():
                arguments = torch._C.parse_schema(node.schema()).arguments
                slots = zip(arguments, node.inputs(), strict=False)
                yield node.kind(), {slot.name: _constant(value) for slot, value in slots}
    elif isinstance(model, torch.nn.Module):
        for module in model.modules():
            graph = getattr(module, "graph", None)
            for node in graph.nodes if isinstance(graph, torch.fx.Graph) else ():
                schema = getattr(node.target, "_schema", None)
                names = (argument.name for argument in (schema.arguments if schema else ()))
                label = schema.name if schema else str(node.name)
                yield label, dict(zip(names, node.args, strict=False)) | dict(node.kwargs)


def _constant(value: Any) -> Any:
    return value.toIValue() if value.node().kind() == "prim::Constant" else value
