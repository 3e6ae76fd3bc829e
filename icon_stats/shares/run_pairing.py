"""Whether runs can be combined, and which of them share their rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xxhash

from icon_stats._util.errors import InputError, arg, quoted
from icon_stats.data.concepts.model import level_codes
from icon_stats.data.ids import id_text
from icon_stats.data.layer_design import Design
from icon_stats.shares.record import RowMarks
from icon_stats.shares.result import IconResults

_SKETCH = 128
# Two people can have the same values by chance, but not many pairs.
_CHANCE_OVERLAP = 0.05

Runs = Mapping[str, IconResults]
"""The fits, by the name that a message gives them."""


def mark_rows(design: Design) -> RowMarks:
    """Hashes of the units' labels or, failing those, of the concepts' values."""
    labels: list[str] | None = None
    if design.cluster is not None:
        labels = list(level_codes(design.cells[design.cluster])[1])
    elif design.cohort.is_labelled:
        labels = [str(id_text(label)) for label in design.cohort.cells.index]
    elif (ids := next(iter(design.layers.values())).ids) is not None:
        labels = list(ids)
    columns = {str(name): _hashed(column) for name, column in design.cells.items()}
    ordered = [columns[name] for name in sorted(columns)]
    rows = pd.util.hash_pandas_object(pd.DataFrame(np.transpose(ordered)), index=False).to_numpy()
    units = None if labels is None else pd.util.hash_array(np.array(labels, object))
    return RowMarks(
        labels=None if units is None else _digest(units),
        columns=tuple(_digest(column) for column in ordered if np.ptp(column)),
        label_sketch=() if units is None else _sketch(units),
        value_sketch=_sketch(rows),
    )


def _hashed(column: pd.Series) -> np.ndarray:
    # One table may hold as integers, or to more digits, what another holds as floats.
    if column.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return pd.util.hash_array(column.to_numpy(np.float32, na_value=np.nan))
    return pd.util.hash_array(column.astype(str).to_numpy(object))


def _digest(hashes: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(np.ascontiguousarray(hashes).tobytes())


def _sketch(hashes: np.ndarray) -> tuple[int, ...]:
    return tuple(np.unique(hashes >> np.uint64(24))[:_SKETCH].tolist())


def require_alike(runs: Runs) -> None:
    """Refuse runs whose shares would not mean the same, or whose replicates do not line up."""
    (first, expected), *others = ((name, _facts(name, fit)) for name, fit in runs.items())
    for name, facts in others:
        if odd := sorted(facts["concepts"] ^ expected["concepts"]):
            raise InputError(
                f"Of {first} and {name}, only one has {quoted(odd)}. A share depends on the other "
                "concepts, so fit every run with the same ones."
            )
        for option in facts:
            if facts[option] != expected[option]:
                raise InputError(
                    f"The runs differ in {option}: {expected[option]!r} in {first}, "
                    f"{facts[option]!r} in {name}. Fit them alike."
                )


def _facts(name: str, fit: IconResults) -> dict[str, Any]:
    if not hasattr(fit, "direct"):
        raise InputError(
            f"An earlier release saved {name}, without a record of its rows. Refit it."
        )
    settings, types = fit.settings, fit.concepts["type"]
    return {
        "concepts": set(types.index),
        "outcome": fit.outcome,
        "their splines": sorted({*types.index[types == "spline"]} - {*fit._record.bent}),
        "scale": settings["scale"] is not False,
        "whether they have weights": settings["weights"] is not None,
        "whether they have clusters": settings["cluster"] is not None,
        **{key: settings[key] for key in ("adjust", "given", "select", "n_boot")},
    }


def require_same_layers(runs: Runs) -> None:
    """Refuse runs of one model that cannot be averaged layer by layer."""
    (first, one), *others = runs.items()
    for name, fit in others:
        if len(odd := one.layers.index.symmetric_difference(fit.layers.index)):
            raise InputError(
                f"Of {first} and {name}, only one has the layer {quoted(odd)}. Give the runs of "
                "one model the same layers, and give different models different names."
            )


def number_samples(runs: Runs) -> tuple[int, ...]:
    """A number for each run, which those on the same rows share."""
    firsts: dict[str, IconResults] = {}
    samples = []
    for name, fit in runs.items():
        same = [_share_rows(other, fit, f"{known} and {name}") for known, other in firsts.items()]
        samples.append(same.index(True) if any(same) else len(firsts))
        if not any(same):
            firsts[name] = fit
    return tuple(samples)


def _share_rows(first: IconResults, second: IconResults, pair: str) -> bool:
    """True for the same rows, False for different ones, and an error for anything between."""
    one, other = first._record.marks, second._record.marks
    assert one is not None and other is not None
    if one.labels and other.labels:
        same = one.labels == other.labels
        if not same and _overlap(one.label_sketch, other.label_sketch):
            units = "ids" if first.settings["cluster"] is None else "clusters"
            raise InputError(
                f"Some {units} are in both {pair}, but not all of them in the same order, so the "
                "runs are neither paired nor independent. Fit them on the same rows in the same "
                f"order, or on rows that have no {units} in common."
            )
    else:
        same = one.columns == other.columns
        alike = _overlap(one.value_sketch, other.value_sketch) > _CHANCE_OVERLAP
        if not same and (alike or not set(one.columns).isdisjoint(other.columns)):
            raise InputError(
                f"Cannot tell whether {pair} share rows: they have no ids, and their concepts "
                f"agree in part. Fit every run with {arg('id')}, or on a table whose rows have "
                "labels."
            )
    releases = [fit.settings["versions"]["icon_stats"].split(".")[:2] for fit in (first, second)]
    if same and releases[0] != releases[1]:
        raise InputError(
            f"The same rows are in {pair}, but different releases of icon_stats resampled them, "
            "so their draws cannot be paired. Refit the older one."
        )
    if same and (seeds := [fit.settings["seed"] for fit in (first, second)])[0] != seeds[1]:
        raise InputError(
            f"The same rows are in {pair}, but they were resampled with different seeds "
            f"({seeds[0]} and {seeds[1]}), so they cannot be paired. Pass one {arg('seed')} to "
            "every fit."
        )
    return same


def _overlap(one: tuple[int, ...], other: tuple[int, ...]) -> float:
    """The part of the smaller set that is in the larger, from the smallest hashes of each."""
    reach = min(one[-1], other[-1])
    smaller = min(sum(value <= reach for value in sketch) for sketch in (one, other))
    return len(set(one).intersection(other)) / max(smaller, 1)
