"""Models saved with torch.export or TorchScript."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, quoted
from icon_stats._util.muting import muted
from icon_stats.networks._torch import torch

_HOW_TO_EXPORT = (
    "Save the model with torch.export.save(torch.export.export(model.eval(), (example,)), "
    "'model.pt2'), or pass the model itself to capture() in Python."
)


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
                slots = zip(
                    torch._C.parse_schema(node.schema()).arguments, node.inputs(), strict=False
                )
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
