"""Weights saved during training: reading them safely and putting them into a model."""

from __future__ import annotations

import copy
import glob
import os
import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from icon_stats._util.arguments import check_path
from icon_stats._util.errors import InputError, arg, quoted, require
from icon_stats.data.ids import natural_key
from icon_stats.networks._torch import same_values, torch
from icon_stats.networks.network import set_mode

Weights = Mapping[str, Any]
Source = str | os.PathLike[str] | Weights
Checkpoints = str | os.PathLike[str] | Iterable[Source] | Mapping[Any, Source]

_WEIGHT_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
_PREFIXES = ("module.", "_orig_mod.", "model.")


@contextmanager
def checkpoints_loaded(
    checkpoints: Checkpoints, model: torch.nn.Module, as_is: bool
) -> Iterator[dict[str, Weights]]:
    """The weights by label, each known to fit the model, whose own are put back on leaving."""
    saved = model.state_dict()
    live = {_address(value) for value in saved.values()} - {None}
    sets: dict[str, Weights] = {}
    earlier = None
    for label, source in _labelled(checkpoints).items():
        weights = _fitted(source if isinstance(source, Mapping) else _read(source), saved, label)
        if (views := list(map(_view, weights.values()))) == earlier and not as_is:
            raise InputError(
                f"Checkpoint {label!r} is the very same weights as the one before: a state_dict() "
                "that is kept in memory follows the training. Keep a copy.deepcopy of each."
            )
        # state_dict() gives views of the model's own weights, which are about to be overwritten.
        weights |= {key: value.clone() for key, value in weights.items() if _address(value) in live}
        sets[label], earlier = weights, views
    for key, value in saved.items():
        is_tensor = isinstance(value, torch.Tensor)
        saved[key] = value.to("cpu", copy=True) if is_tensor else copy.deepcopy(value)
    try:
        set_mode(model, training=True)
        merges = not same_values(saved, model.state_dict())
        set_mode(model, training=False)
        if merges and not as_is:
            raise InputError(
                "This model changes its weights in eval(), as one that merges LoRA adapters does. "
                f"Turn the merging off, or pass {arg('as_is', True)} if the checkpoints were "
                "saved in eval mode."
            )
        # Trials need trained weights: a new model's may be zero, which hides the rows.
        load_weights(model, weights)
        yield sets
    finally:
        load_weights(model, saved)


def load_weights(model: torch.nn.Module, weights: Weights) -> None:
    """Give a model in evaluation mode these weights, and drop what it cached of the last."""
    model.load_state_dict(weights)
    torch.clear_autocast_cache()
    for training in (True, False):  # A change of mode is when a model empties its own caches.
        set_mode(model, training=training)


def _labelled(checkpoints: Checkpoints) -> dict[str, Any]:
    sources: list[Any]
    if isinstance(checkpoints, Mapping):
        labels, sources = [str(label) for label in checkpoints], list(checkpoints.values())
    else:
        if isinstance(checkpoints, str | os.PathLike):
            pattern = str(check_path("checkpoints", checkpoints))
            files = [pattern] if Path(pattern).is_file() else glob.glob(pattern)  # noqa: PTH207
            if not (sources := sorted(files, key=natural_key)):
                raise InputError(f"No checkpoint matches {pattern}.")
        else:
            sources = list(checkpoints) if isinstance(checkpoints, Iterable) else [checkpoints]
        labels = [str(place) for place in range(len(sources))]
        if all(isinstance(source, str | os.PathLike) for source in sources):
            stems = [Path(source).stem for source in sources]
            folders = [Path(source).parent.name for source in sources]
            labels = next((n for n in (stems, folders) if len(set(n)) == len(n)), stems)
    if not sources or not all(isinstance(s, str | os.PathLike | Mapping) for s in sources):
        raise InputError(
            f"{arg('checkpoints')} must be a pattern such as 'run/epoch*.pt', a list of files, or "
            "a mapping of label to file or state dict."
        )
    if len(set(labels)) < len(labels) or "" in labels:
        raise InputError(
            f"The checkpoints' names do not tell them apart: {quoted(labels)}. Give a mapping of "
            "label to file."
        )
    return dict(zip(labels, sources, strict=True))


def _read(source: str | os.PathLike[str]) -> object:
    file = check_path("A checkpoint", source)
    if not file.is_file():
        raise InputError(f"The checkpoint {source} is not a file. Name files, as in 'run/*.pt'.")
    reader = require("safetensors.torch", "torch") if file.suffix == ".safetensors" else None
    try:
        if reader is not None:
            return reader.load_file(file)
        # Mapped, many checkpoints need not fit in memory together.
        return torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    except Exception as error:
        found = re.search(r"GLOBAL ([\w.]+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and found:
            raise InputError(
                f"The checkpoint {source} holds a pickled {found[1]}, and unpickling can run any "
                "code. If you trust the file, load it yourself and pass its state dict."
            ) from error
        raise InputError(
            f"The checkpoint {source} cannot be read: it is damaged, or is not a state dict "
            "written by torch.save or safetensors."
        ) from error


def _fitted(saved: object, expected: Weights, label: str) -> dict[str, Any]:
    """The state dict inside a checkpoint, under the model's own names."""
    if not isinstance(saved, Mapping):
        raise InputError(f"Checkpoint {label!r} holds a {type(saved).__name__}, not a state dict.")
    inner = (saved[key] for key in _WEIGHT_KEYS if isinstance(saved.get(key), Mapping))
    saved = next(inner, saved)
    weights = {str(key): value for key, value in saved.items()}
    versions = getattr(saved, "_metadata", {})
    while weights and not weights.keys() <= expected.keys():
        prefix = next((p for p in _PREFIXES if all(key.startswith(p) for key in weights)), None)
        if prefix is None:
            break
        weights = {key.removeprefix(prefix): value for key, value in weights.items()}
        versions = {
            f"{name}.".removeprefix(prefix)[:-1]: about
            for name, about in versions.items()
            if f"{name}.".startswith(prefix)
        }

    # safetensors keeps a tied weight under one of its names only.
    tied = {_view(expected[key]): value for key, value in weights.items() if key in expected}
    tied.pop(None, None)
    weights = {k: tied[_view(v)] for k, v in expected.items() if _view(v) in tied} | weights
    problems = {
        "lacks": [key for key in expected if key not in weights],
        "has the unknown": [key for key in weights if key not in expected],
        "has another shape for": [
            key
            for key, value in weights.items()
            if key in expected
            and getattr(value, "shape", None) != getattr(expected[key], "shape", None)
        ],
    }
    if found := [f"{problem} {quoted(keys, 3)}" for problem, keys in problems.items() if keys]:
        raise InputError(
            f"Checkpoint {label!r} does not fit the model: it {'; it '.join(found)}. Give the "
            "state dict of this very network."
        )
    # A quantised module reads its weights by its version. An earlier load_state_dict(assign=True)
    # leaves a flag beside that, which would have the model adopt the checkpoint's tensors.
    state: Any = OrderedDict(weights)
    state._metadata = {
        name: {**about, "assign_to_params_buffers": False}
        for name, about in {**getattr(expected, "_metadata", {}), **versions}.items()
    }
    return cast(dict[str, Any], state)


def _address(value: object) -> int | None:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return value.untyped_storage().data_ptr() or None
    return None


def _view(value: Any) -> object:
    """What two names for one tensor have in common."""
    return _address(value) and (value.data_ptr(), value.shape, value.stride())
