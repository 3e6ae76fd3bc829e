"""Which concepts `erase` removes and keeps, as columns, and what it does to their shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from icon_stats._util.errors import InputError, Notes, quoted, unknown_name
from icon_stats.core.basis import joint_basis
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.types import Floats
from icon_stats.data.concepts.formula import Factor, Formula
from icon_stats.data.concepts.groups import read_groups
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.layer import Layer
from icon_stats.data.options import TableOptions
from icon_stats.data.tables import Table
from icon_stats.data.tables.source import as_names
from icon_stats.repair.coding import Coding, learn_coding
from icon_stats.repair.decoder import beyond
from icon_stats.shares.fitted_layers import fit_layers

_ENTANGLED = 0.95


@dataclass(frozen=True)
class ConceptRoles:
    """The names of the concepts to remove and to keep."""

    removed: tuple[str, ...]
    kept: tuple[str, ...]

    @classmethod
    def read(cls, remove: object, keep: object) -> "ConceptRoles":
        roles = cls(tuple(as_names(remove, "remove")), tuple(as_names(keep, "keep")))
        if not roles.removed:
            raise InputError("remove is empty. Name at least one concept.")
        if both := [name for name in roles.removed if name in roles.kept]:
            raise InputError(f"{quoted(both)} cannot be both removed and kept.")
        return roles

    def select(self, table: Table, options: TableOptions) -> Table:
        """Without a formula, only the columns that are named, so that no other costs a row."""
        if options.formula is not None:
            return table
        if options.cluster in (*self.removed, *self.kept):
            raise InputError(f"{options.cluster!r} cannot be both a concept and the cluster.")
        groups = read_groups(options.groups, {})
        names = [name for name in (*self.removed, *self.kept) if name not in groups]
        members = [name for group in groups.values() for name in group]
        return table.select([*names, *members], also=[options.id, options.cluster])

    def of(self, name: str) -> str:
        return "removed" if name in self.removed else "kept" if name in self.kept else "other"

    def columns(self, design: Design, notes: Notes) -> tuple[Floats, Floats]:
        """Orthonormal columns for what can be removed, and for what is kept."""
        bases = {concept.name: concept.basis for concept in design.concepts}
        for name in (*self.removed, *self.kept):
            if name not in bases:
                raise unknown_name("concept", name, bases)
        kept = joint_basis([np.empty((design.n_rows, 0)), *(bases[name] for name in self.kept)])
        others = quoted(self.kept)
        for name in self.removed:
            free, overlap = beyond(bases[name], kept)
            if not bases[name].size:
                raise InputError(f"{name!r} does not vary over the rows used: it has no effect.")
            if not free.size:
                raise InputError(
                    f"{name!r} is determined by {others}, so it cannot be removed while that is "
                    "kept. Keep less, or fit on rows in which the two come apart."
                )
            if free.shape[1] < bases[name].shape[1]:
                notes.warn(f"Part of {name!r} is determined by {others}, and so stays.")
            if overlap > _ENTANGLED:
                notes.warn(
                    f"{name!r} is nearly determined by {others} (R² up to {overlap:.3f}), so its "
                    "own effect rests on few rows, and erasing it can add noise."
                )
        return beyond(joint_basis([bases[name] for name in self.removed]), kept)[0], kept


def removed_coding(
    names: Sequence[str], target: Floats, design: Design, table: Table, options: TableOptions
) -> tuple[Coding, list[str]]:
    """How labels give the removed columns on other rows, and which are read as factors."""
    groups, factors = read_groups(options.groups, {}), set(options.factors)
    known: dict[str, tuple[Factor, ...]] = {}
    if options.formula is not None:
        formula = Formula(options.formula, table.names, None, (options.id, options.cluster))
        known, factors = formula.terms, factors | formula.categorical
    members = [member for name in names for member in groups.get(name, [name])]
    terms = [known.get(name, (Factor(name, None, (name,)),)) for name in members]
    columns = list(dict.fromkeys(name for term in terms for f in term for name in f.columns))
    declared = [name for name in columns if name in factors]
    return learn_coding(terms, design.cells[columns], target, Notes()), declared


def share_table(
    design: Design,
    roles: ConceptRoles,
    removed: Floats,
    before: Decomposition,
    erased: Layer | None,
) -> pd.DataFrame:
    """The shares that `fit` gives the layer and the `erased` one; NaN if nothing is left of it."""
    after = None
    if erased is not None:
        (name,) = design.layers
        after = fit_layers(replace(design, layers={name: erased}), Notes()).fits[name]
    names = [concept.name for concept in design.concepts]
    shares = {
        f"{kind}_{when}": getattr(fit, kind, np.nan)
        for kind in ("marginal", "unique")
        for when, fit in (("before", before), ("after", after))
    }
    sizes = [concept.df for concept in design.concepts]
    overlap = [
        np.sum((c.basis.T @ removed / len(removed)) ** 2) / max(c.df, 1) for c in design.concepts
    ]
    return pd.DataFrame(
        {"concept": names, "role": map(roles.of, names), "df": sizes, **shares}
    ).assign(overlap=overlap)
