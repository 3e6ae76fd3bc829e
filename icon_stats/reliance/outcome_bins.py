"""From a sample and a reference to the outcome's bins."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, quoted
from icon_stats._util.spelling import arg
from icon_stats.data.concepts.columns import to_concept
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import Sample, class_names
from icon_stats.data.tables import load_table
from icon_stats.reliance.strata import Bins, class_bins, number_bins, time_bins


def read_reference(reference: Any, sample: Sample, options: TableOptions) -> "pd.Series[Any]":
    """The outcome's values in the reference: a table with that column, or the values alone."""
    name = sample.outcome.name
    if sample.events is not None:
        raise InputError(
            f"{arg('reference')} does not go with {arg('event')}: censored times have no "
            "distribution to copy, since follow-up differs between samples. Leave it out."
        )
    is_table = isinstance(reference, str | os.PathLike | Mapping) or any(
        hasattr(reference, attribute) for attribute in ("columns", "names")
    )
    if not is_table:
        if np.ndim(reference) != 1:
            raise InputError(
                f"reference must be a table with the column {name!r}, or a vector of its values; "
                f"got a {type(reference).__name__} of shape {np.shape(reference)}."
            )
        reference = {name: reference}
    try:
        column = load_table(
            reference,
            replace(options, id=None),
            columns=[name],
            categorical=sample.cohort.factors,
            strict=True,
            notes=sample.notes,
        )[name]
    except InputError as error:
        raise InputError(f"In the reference: {error}") from error
    if missing := int(column.isna().sum()):
        sample.notes.warn(f"{missing:,} rows of the reference lack {name!r} and are left out.")
    if column.nunique() < 2:
        raise InputError(f"The reference needs at least two different values of {name!r}.")
    return column.dropna()


def outcome_bins(
    sample: Sample, reference: "pd.Series[Any] | None" = None, width: float | None = None
) -> Bins:
    """Bin the sample's outcome. Without a reference, the sample is its own."""
    outcome = sample.outcome
    if sample.events is not None:
        return time_bins(np.asarray(outcome.values), sample.events)
    if outcome.codes is None:
        assert outcome.values is not None
        values: Any = outcome.values
        if reference is not None:
            values = to_concept(outcome.name, reference, notes=sample.notes).values
        if values is None:
            raise InputError(f"{outcome.name!r} is a number in the data, but not in the reference.")
        return number_bins(outcome.values, values, width)

    if reference is None:
        return class_bins(outcome.codes, outcome.codes, outcome.levels)
    code_of = dict(zip(sample.classes, outcome.codes, strict=True))
    names = class_names(reference)
    if unknown := sorted(set(names) - set(code_of)):
        raise InputError(
            f"The reference has {outcome.name} = {quoted(unknown)}, which no row of the data has. "
            "Use the same labels in both, or leave those rows out of the reference."
        )
    return class_bins(outcome.codes, np.array([code_of[name] for name in names]), outcome.levels)
