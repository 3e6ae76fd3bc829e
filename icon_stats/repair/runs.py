"""A model's outputs on some rows: untouched, and with its layer moved along given effects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from icon_stats._util.errors import InputError, Notes
from icon_stats._util.muting import muted
from icon_stats._util.spelling import arg
from icon_stats.core.types import Floats
from icon_stats.data.layers.arrays import as_numbers, is_instance
from icon_stats.data.layers.layer import Layer
from icon_stats.data.one_layer import read_layer
from icon_stats.data.options import TableOptions
from icon_stats.networks.capture import capture
from icon_stats.networks.edits import edited
from icon_stats.repair.changed import Shifted, in_memory
from icon_stats.repair.eraser import Eraser


@dataclass(frozen=True)
class Runs:
    """`outputs` takes effects in the layer's order of columns, and gives numbers for each row."""

    outputs: Callable[[Floats], Floats]
    untouched: Floats
    layer: Layer
    scores: Floats
    marks: Floats


def start_runs(
    eraser: Eraser,
    model: Any,
    data: Any,
    layer: str | None,
    options: Mapping[str, Any],
    notes: Notes,
) -> Runs:
    """Run the model once as it is. `options` are those of `capture`, and ``output``."""
    if is_instance(model, "torch.nn", "Module"):
        return _network_runs(eraser, model, data, layer or eraser.layer, dict(options))
    if given := [name for name, value in {"layer": layer, **options}.items() if value is not None]:
        raise InputError(
            f"{arg(given[0])} is for a PyTorch model, which this is not. Leave it out."
        )
    methods = (getattr(model, m, None) for m in ("predict_proba", "decision_function", "predict"))
    if not callable(predict := next(filter(None, methods), model)):
        raise InputError(
            "The model must be a torch.nn.Module, or else an estimator or a function that takes "
            f"the layer's values; got a {type(model).__name__}."
        )
    reading = TableOptions(**eraser._reading)
    _, values, source = read_layer(data, eraser.layer, reading, notes)
    n, (scores, marks) = values.n_rows, eraser._read(values)

    def outputs(effects: Floats) -> Floats:
        return _rows(predict(in_memory(Shifted(values, scores, effects), source, reading.id)), n)

    return Runs(outputs, outputs(0 * eraser._effects), values, scores, marks)


def _network_runs(
    eraser: Eraser, model: Any, data: Any, name: str, options: dict[str, Any]
) -> Runs:
    edit, output = eraser._edit(), options.pop("output") or "output"
    pool = options.pop("pool")
    edit.check(pool)
    first = capture(model, data, {"(in)": name, "(out)": output}, pool={"(in)": pool}, **options)
    if pool is None and len(eraser.shape) == 1 and first["(in)"].n_columns > eraser.shape[0]:
        raise InputError(
            f"The eraser was fitted on rows of shape {eraser.shape}, and layer {name!r} has "
            f"{first['(in)'].shape[1:]}. If it was pooled, give the same {arg('pool')} here."
        )
    n = first["(in)"].n_rows

    def outputs(effects: Floats) -> Floats:
        # The first run has given every warning about these data.
        with edited(model, name, replace(edit, effects=effects), pool), muted():
            return _rows(capture(model, data, {"(out)": output}, **options)["(out)"], n)

    return Runs(outputs, _rows(first["(out)"], n), first["(in)"], *eraser._read(first["(in)"]))


def _rows(output: Any, n: int) -> Floats:
    values = as_numbers(output, "the model's output").astype(np.float64)
    if len(values) != n:
        raise InputError(f"The model gave {len(values):,} rows for {n:,}, not one for each.")
    if not np.isfinite(values).all():
        raise InputError("The model's output has NaN or infinite values. Check its inputs.")
    return values.reshape(n, -1)
