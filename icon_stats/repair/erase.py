"""`erase`: a map that takes concepts out of a layer."""

from dataclasses import replace
from functools import partial
from itertools import chain
from numbers import Real
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, arg, quoted, unknown_name, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import progress
from icon_stats.core.basis import joint_basis
from icon_stats.core.blocks import precision
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import layer_effects
from icon_stats.core.types import Floats
from icon_stats.data.cohort import open_cohort, require_columns
from icon_stats.data.concepts.formula import Factor
from icon_stats.data.concepts.model import read_groups
from icon_stats.data.layer_design import Design, prepare
from icon_stats.data.layers.layer import project
from icon_stats.data.one_layer import one_layer_design
from icon_stats.data.options import (
    Activations,
    Joining,
    MissingRule,
    Names,
    TableLike,
    TableOptions,
)
from icon_stats.data.tables import Table
from icon_stats.data.tables.missing import EVERY_COLUMN, NaValues
from icon_stats.data.tables.source import as_names
from icon_stats.repair.coding import Coding, learn_coding
from icon_stats.repair.decoder import MOST_ROWS, beyond, effect_error, fit_erasure, marking
from icon_stats.repair.eraser import Eraser, Shifted
from icon_stats.shares.fitted_layers import fit_layers, screen_layers

_ENTANGLED = 0.95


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
    remove, keep = as_names(remove, "remove"), as_names(keep, "keep")
    if not remove:
        raise InputError(f"{arg('remove')} is empty. Name at least one concept.")
    if both := [name for name in remove if name in keep]:
        raise InputError(f"{quoted(both)} cannot be both removed and kept.")
    is_number = isinstance(shrinkage, Real) and not isinstance(shrinkage, bool)
    if shrinkage is not None and not (is_number and 0 <= shrinkage <= 1):
        raise InputError(f"{arg('shrinkage')} must be a number from 0 to 1; got {shrinkage!r}.")
    table = open_cohort(concepts, options)
    require_columns(options.factors, table.header)
    with warned() as notes:
        named = _named_columns(table, [*remove, *keep], options)
        design = one_layer_design(prepare(layer, named, None, options, notes, credits=False))
        screen_layers(design)
        ((name, values),) = design.layers.items()
        removed, kept = _bases(design, remove, keep, notes)
        before = fit_layers(design, Notes()).fits[name]

        track = partial(progress, label=f"Learning to erase {name!r}")
        found = fit_erasure(values, removed, kept, shrinkage, track)
        if min(values.n_rows, values.n_columns) > MOST_ROWS:
            notes.add(
                f"The effects come from all rows, and the covariance from {MOST_ROWS:,} of them."
            )
        directions = np.hstack([found.decoder, marking(found.sd)])
        scores, marks = np.hsplit(project(values, found.mean, directions), [removed.shape[1]])
        after, left = None, layer_effects(values, joint_basis([scores])).unexplained
        if not found.separable:
            notes.warn(
                f"Layer {name!r} has too few directions to tell {quoted(remove)} from "
                f"{quoted(keep)}, so this eraser works only with labels."
            )
        elif left.max() < 10 * precision(values):
            notes.warn(
                f"Layer {name!r} has no more directions than {quoted(remove)} takes, so "
                "without labels this eraser makes it constant."
            )
        else:
            erased = replace(design, layers={name: Shifted(values, scores, found.effects)})
            after = fit_layers(erased, Notes()).fits[name]
        coding, declared = _coding(remove, removed, design)
        roles = dict.fromkeys(remove, "removed") | dict.fromkeys(keep, "kept")
        codes = NaValues(options.na_values)
        coded = *codes.by_column, EVERY_COLUMN
        error, design_effect = effect_error(removed, kept, design.clusters)
        return Eraser(
            _table=_shares(design, roles, removed, before, after),
            _mean=found.mean,
            _sd=found.sd,
            _decoder=found.decoder,
            _effects=found.effects,
            _error=error,
            _design_effect=design_effect,
            _marks=marks,
            _columns=tuple(values.names),
            _coding=coding,
            _reading={
                "id": options.id,
                "na_values": {k: sorted(codes.codes(k).texts) for k in coded},
                "date_format": options.date_format,
                "categorical": declared,
            },
            layer=name,
            shape=values.shape[1:],
            removed=tuple(remove),
            kept=tuple(keep),
            rank=min(removed.shape[1], int(np.count_nonzero(found.sd))),
            shrinkage=float(found.shrinkage),
            needs_labels=not found.separable,
            nobs=design.n_rows,
            n_dropped=int(design.n_dropped),
            notes=notes.texts(),
        )


def _named_columns(table: Table, names: list[str], options: TableOptions) -> Table:
    """Without a formula, only the columns that are named, so that no other costs a row."""
    if options.formula is not None:
        return table
    if options.cluster in names:
        raise InputError(f"{options.cluster!r} cannot be both a concept and the cluster.")
    groups = read_groups(options.groups, {})
    columns = [*(name for name in names if name not in groups), *chain(*groups.values())]
    return table.select(columns, also=[options.id, options.cluster])


def _bases(
    design: Design, remove: list[str], keep: list[str], notes: Notes
) -> tuple[Floats, Floats]:
    """Orthonormal columns for what can be removed, and for what is kept."""
    bases = {concept.name: concept.basis for concept in design.concepts}
    gaps: dict[str, Any] = {concept.name: concept.present for concept in design.concepts}
    for name in sorted({*remove, *keep} - set(bases)):
        raise unknown_name("concept", name, bases)
    kept = joint_basis([np.empty((design.n_rows, 0)), *(bases[name] for name in keep)])
    for name in remove:
        free, overlap = beyond(bases[name], kept)
        if not bases[name].size:
            raise InputError(f"{name!r} does not vary over the rows used: it has no effect.")
        if not free.size:
            raise InputError(
                f"{name!r} is determined by {quoted(keep)}, so it cannot be removed while that is "
                "kept. Keep less, or fit on rows in which the two come apart."
            )
        # Concepts with the same gaps share the column "is missing", which is no part of either.
        twins = any(gaps[name] is not None and np.array_equal(gaps[name], gaps[k]) for k in keep)
        if free.shape[1] + twins < bases[name].shape[1]:
            notes.warn(f"Part of {name!r} is determined by {quoted(keep)}, and so stays.")
        if overlap > _ENTANGLED:
            notes.warn(
                f"{name!r} is nearly determined by {quoted(keep)} (R² up to {overlap:.3f}), so its "
                "own effect rests on few rows, and erasing it can add noise."
            )
    return beyond(joint_basis([bases[name] for name in remove]), kept)[0], kept


def _coding(names: list[str], target: Floats, design: Design) -> tuple[Coding, list[str]]:
    """How labels give the removed columns on other rows, and which are read as factors."""
    plan = design.plan
    known = {} if plan.formula is None else plan.formula.terms
    members = [member for name in names for member in plan.groups.get(name, [name])]
    terms = [known.get(name, (Factor(name, None, (name,)),)) for name in members]
    columns = list(dict.fromkeys(name for term in terms for f in term for name in f.columns))
    bare = {f.columns[0] for term in terms for f in term if f.code is None}
    coded = {name for name in bare if design.cohort.concept(name, Notes()).values is None}
    declared = [name for name in columns if name in coded or name in plan.factors]
    return learn_coding(terms, design.cells[columns], target, declared), declared


def _shares(
    design: Design, roles: dict[str, str], removed: Floats, *fits: Decomposition | None
) -> pd.DataFrame:
    """The shares of the layer, and of the erased one: NaN if nothing is left of it."""
    rows = [(c.name, roles.get(c.name, "other"), c.df) for c in design.concepts]
    table = pd.DataFrame(rows, columns=["concept", "role", "df"])
    for kind in ("marginal", "unique"):
        for when, fit in zip(("before", "after"), fits, strict=True):
            table[f"{kind}_{when}"] = getattr(fit, kind, np.nan)
    overlap = [np.sum((c.basis.T @ removed / len(removed)) ** 2) for c in design.concepts]
    return table.assign(overlap=overlap / table["df"].clip(1))
