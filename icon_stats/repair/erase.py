"""`erase`: a map that takes concepts out of a layer."""

from functools import partial
from numbers import Real
from typing import Unpack

import numpy as np

from icon_stats._util.errors import InputError, quoted, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import progress
from icon_stats.data.cohort import open_cohort, require_columns
from icon_stats.data.layer_design import prepare
from icon_stats.data.layers.feature_tables import feature_names
from icon_stats.data.one_layer import one_layer_design
from icon_stats.data.options import Joining, TableOptions
from icon_stats.data.tables.missing import EVERY_COLUMN, NaValues
from icon_stats.data.types import (
    Activations,
    MissingRule,
    Names,
    TableLike,
)
from icon_stats.repair.changed import Shifted, project
from icon_stats.repair.controls import effect_error, marking
from icon_stats.repair.decoder import MOST_ROWS, fit_erasure
from icon_stats.repair.erased_concepts import ConceptRoles, removed_coding, share_table
from icon_stats.repair.eraser import Eraser
from icon_stats.shares.fitted_layers import fit_layers


@with_keywords
def erase(
    layer: Activations,
    concepts: TableLike,
    remove: Names,
    *,
    keep: Names = (),
    shrinkage: float | None = None,
    formula: str | None = None,
    missing: MissingRule = "drop",
    **shared: Unpack[Joining],
) -> Eraser:
    """Learn to take some concepts out of a layer, on these rows or any others.

    Parameters
    ----------
    layer : layer
        One layer in any form that `fit` takes, such as ``store["fc"]``.
    concepts : table or path
        Only the columns that are named are read.
    remove : str or list of str
        The concepts to erase: columns, groups, or terms of the formula.
    keep : str or list of str
        Concepts whose effects stay as they are, such as the outcome. Otherwise, whatever goes
        with a removed concept is weakened with it.
    shrinkage : float, optional
        From 0 to 1: how far the layer's residual covariance is drawn towards independent columns.
        By default it is Ledoit and Wolf's. With 0 and nothing kept, the eraser is LEACE.
    formula : str, optional
        As in `fit`. A term that is neither removed nor kept is only reported on.
    missing
        As in `fit`.

    Returns
    -------
    Eraser

    Examples
    --------
    Fit on 1,000 rows, and apply to 1,000 others.

    >>> import numpy as np, pandas as pd, icon_stats
    >>> random = np.random.default_rng(0)
    >>> table = pd.DataFrame({"age": random.normal(size=2000), "scanner": [0, 1] * 1000})
    >>> layer = table.to_numpy() @ random.normal(size=(2, 16)) + random.normal(size=(2000, 16))
    >>> eraser = icon_stats.erase(layer[:1000], table[:1000], "scanner", keep="age")
    >>> layers = {"before": layer[1000:], "after": eraser.transform(layer[1000:])}
    >>> icon_stats.fit(layers, table[1000:]).unique.loc["scanner"].round(2).to_dict()
    {'before': 0.11, 'after': 0.0}
    """
    options = TableOptions.among(locals())
    roles = ConceptRoles.read(remove, keep)
    is_number = isinstance(shrinkage, Real) and not isinstance(shrinkage, bool)
    if shrinkage is not None and not (is_number and 0 <= shrinkage <= 1):
        raise InputError(f"shrinkage must be a number from 0 to 1; got {shrinkage!r}.")
    table = open_cohort(concepts, options)
    require_columns(options.factors, table.header)
    with warned() as notes:
        design = one_layer_design(
            prepare(layer, roles.select(table, options), None, options, notes)
        )
        ((name, values),) = design.layers.items()
        removed, kept = roles.columns(design, notes)
        before = fit_layers(design, notes).fits[name]

        track = partial(progress, label=f"Learning to erase {name!r}")
        found = fit_erasure(values, removed, kept, shrinkage, track)
        if min(values.n_rows, values.n_columns) > MOST_ROWS:
            notes.add(
                f"The effects come from all rows, and the covariance from {MOST_ROWS:,} of them."
            )
        if not found.separable:
            notes.warn(
                f"Layer {name!r} has too few directions to tell {quoted(roles.removed)} from "
                f"{quoted(roles.kept)}, so this eraser works only with labels."
            )
        elif found.total:
            notes.warn(
                f"Layer {name!r} has no more directions than {quoted(roles.removed)} takes, so "
                "without labels this eraser makes it constant."
            )
        directions = np.hstack([found.decoder, marking(found.sd)])
        scores, marks = np.hsplit(project(values, found.mean, directions), [removed.shape[1]])
        erased = (
            Shifted(values, scores, found.effects) if found.separable and not found.total else None
        )
        coding, declared = removed_coding(roles.removed, removed, design, table, options)
        codes = NaValues(options.na_values)
        error, design_effect = effect_error(removed, kept, design.clusters)
        return Eraser(
            _table=share_table(design, roles, removed, before, erased),
            _mean=found.mean,
            _sd=found.sd,
            _decoder=found.decoder,
            _effects=found.effects,
            _error=error,
            _design_effect=design_effect,
            _marks=marks,
            _columns=tuple(feature_names(values)),
            _coding=coding,
            _reading={
                "id": options.id,
                "na_values": {
                    name: sorted(codes.codes(name).texts)
                    for name in (*codes.by_column, EVERY_COLUMN)
                },
                "date_format": options.date_format,
                "categorical": declared,
            },
            layer=name,
            shape=values.shape[1:],
            removed=roles.removed,
            kept=roles.kept,
            rank=min(removed.shape[1], int(np.count_nonzero(found.sd))),
            shrinkage=float(found.shrinkage),
            needs_labels=not found.separable,
            nobs=design.n_rows,
            n_dropped=int(design.n_dropped),
            notes=notes.texts(),
        )
