"""Further designs of a fit: with curves and products, and one for each imputation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from icon_stats._util.errors import InputError, Notes, arg, position, quoted
from icon_stats._util.progress import progress
from icon_stats._util.threads import Runner, serial_blas
from icon_stats.core.basis import factor_basis, joint_basis, number_basis
from icon_stats.core.components import residual, residual_components
from icon_stats.core.curvature import LEVEL, NOTABLE, Term, Terms
from icon_stats.core.moments import layer_moments
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Floats
from icon_stats.data.concepts.model import Concept
from icon_stats.data.incomplete import listed
from icon_stats.data.layer_design import Design, design_of, prepare
from icon_stats.data.options import TableOptions
from icon_stats.shares.fitted_layers import Fitted, span_of

_ROUNDS = 3
IMPUTATIONS = 20
_MOST_SCORES = 30
_ROWS_PER_SCORE = 10


class Shaped(NamedTuple):
    """A fitted design with the `terms` that it gained. Products follow the user's concepts."""

    design: Design
    fitted: Fitted
    terms: tuple[Term, ...] = ()

    @property
    def credit(self) -> Floats:
        """The part of each column's share that goes to each of the user's concepts."""
        products = [term for term in self.terms if term[0] != term[1]]
        own = np.eye(len(self.design.concepts) - len(products))
        return np.column_stack([own, *((own[a] + own[b]) / 2 for a, b in products)])


def fit_shaped(
    design: Design,
    fitted: Fitted,
    refit: Callable[[Design, Notes], Fitted],
    notes: Notes,
    *,
    every_curve: bool = False,
) -> Shaped:
    """Add terms to a `fitted` design until no concept owes its share to one, unless it is plain.

    With `every_curve`, a curve that no concept follows counts too, which costs another pass.
    """
    shaped, names = Shaped(design, fitted), [concept.name for concept in design.concepts]
    bystanders: dict[str, None] = {}
    for turn in range(0 if design.cohort.options.curved is False else _ROUNDS):
        with serial_blas():
            terms = _terms(shaped.design.concepts[: len(names)], shaped.fitted.span)
            new = _plain_curves(terms, fitted) if every_curve and not turn else []
            for layer, fit in shaped.fitted.fits.items():
                for concept, own in terms.bystanders(shaped.fitted.moments[layer], fit).items():
                    bystanders[shaped.design.concepts[concept].name] = None
                    new += own
        chosen = tuple(dict.fromkeys([*shaped.terms, *new]))
        if chosen == shaped.terms:
            break
        larger = with_terms(design, chosen)
        if 5 * sum(concept.df for concept in larger.concepts) > design.n_rows:
            break
        shaped = Shaped(larger, refit(larger, Notes()), chosen)
    if shaped.terms:
        added = [
            f"a curve in {names[a]!r}"
            if a == b
            else f"the product of {quoted([names[a], names[b]])}"
            for a, b in shaped.terms
        ]
        notes.add(
            f"Refitted with {'; '.join(added)}, "
            + (
                f"for which {quoted(bystanders)} would get the credit. "
                if bystanders
                else "which the layer holds. "
            )
            + "A product's share goes to its two concepts in halves. "
            * any(a != b for a, b in shaped.terms)
            + f"{arg('curved', False)} gives the plain model."
        )
    return shaped


def with_terms(design: Design, chosen: Sequence[Term]) -> Design:
    """The design with these curves inside their concepts, and these products after them all."""
    if not chosen:
        return design
    concepts, terms = list(design.concepts), _terms(design.concepts, span_of(design))
    for a, b in chosen:
        columns = (
            terms.columns((a, b)) if {a, b} <= terms.plain.keys() else concepts[a].basis[:, :0]
        )
        if a == b:
            basis = joint_basis([concepts[a].basis, columns])
            concepts[a] = replace(concepts[a], kind="spline", basis=basis)
        else:
            both = joint_basis([design.concepts[a].basis, design.concepts[b].basis])
            name = f"{concepts[a].name} \N{MULTIPLICATION SIGN} {concepts[b].name}"
            concepts.append(Concept(name, "term", joint_basis([residual(columns, both)])))
    return replace(design, concepts=tuple(concepts))


def _terms(concepts: Iterable[Concept], span: Span) -> Terms:
    plain, straight, present = {}, [], {}
    for k, concept in enumerate(concepts):
        if concept.codes is not None:
            plain[k] = concept.basis if concept.present is None else factor_basis(concept.codes)
        elif concept.values is not None:
            plain[k] = concept.basis if concept.df == 1 else number_basis(concept.values)
            straight += [k] * (concept.kind != "spline" and plain[k].size > 0)
        if concept.present is not None:
            present[k] = concept.present
    return Terms(span, {k: own for k, own in plain.items() if own.size}, straight, present)


def _plain_curves(terms: Terms, fitted: Fitted) -> list[Term]:
    """The curves that explain a notable part of some layer, beyond chance and the concepts."""
    curves, span = [(k, k) for k in terms.straight], fitted.span
    bases = [joint_basis([residual(terms.columns(term), span.basis)]) for term in curves]
    grouping, found = Grouping(np.array([basis.shape[1] for basis in bases], np.intp)), []
    for name, layer in fitted.layers.items() if grouping.sizes.any() else ():
        fit, columns = fitted.fits[name], np.hstack(bases)
        shares = grouping.total(layer_moments(layer, columns).explained.diagonal())
        df = grouping.total(np.mean(columns * fit.dependence.related(columns), axis=0))
        chance = df * (1 - fit.rsquared) / len(columns) * chdtri(3, LEVEL / len(curves)) / 3
        found += [curves[at] for at in np.flatnonzero(shares > np.maximum(chance, NOTABLE))]
    return found


@dataclass(frozen=True)
class Imputed:
    """The user's own imputations, if any, and a way to the design of the complete rows."""

    supplied: Sequence[Design]
    complete: Callable[[], Design]


def prepare_imputed(
    activations: Any, concepts: Any, outcome: Any, options: TableOptions, notes: Notes
) -> tuple[Design, Imputed | None]:
    """As `prepare`, where `concepts` may also be a list of completed tables."""
    if isinstance(concepts, list | tuple) and any(isinstance(t, pd.DataFrame) for t in concepts):
        tables, concepts = concepts, _with_gaps(concepts, options)
        plain = replace(options, missing="drop")
        design = prepare(activations, tables[0], outcome, plain, notes)
        supplied = [design]
        supplied += [prepare(activations, t, outcome, plain, Notes()) for t in tables[1:]]
        notes.add(f"The shares are means over the {len(tables)} imputations that were supplied.")
        complete = partial(prepare, activations, concepts, outcome, plain, Notes())
        return design, Imputed(supplied, complete)
    design = prepare(activations, concepts, outcome, options, notes)
    return design, imputed_for(design)


def imputed_for(design: Design) -> Imputed | None:
    """What multiple imputation needs beside a design, if that has gaps to draw."""
    dropping = replace(design.cohort, options=replace(design.cohort.options, missing="drop"))
    if design.gaps is None:
        return None
    return Imputed((), lambda: design_of(dropping, design.plan, Notes()))


def _with_gaps(tables: Sequence[Any], options: TableOptions) -> pd.DataFrame:
    """The table before imputation: the cells in which the completed ones differ are missing."""
    if options.missing != "multiple" or len(tables) < 2:
        raise InputError(
            "A list of tables counts as the imputations of one table. Give at least two, with "
            f"{arg('missing', 'multiple')}."
        )
    first: pd.DataFrame = tables[0]
    for at, table in enumerate(tables):
        if not (
            isinstance(table, pd.DataFrame)
            and table.index.equals(first.index)
            and table.columns.equals(first.columns)
            and table.isna().equals(first.isna())
        ):
            raise InputError(
                f"Imputation {position(at)} is not a table with the rows, the columns and the "
                "remaining gaps of the first."
            )
    cells = np.array([table.to_numpy(object, na_value=None) for table in tables])
    differs = (cells != cells[0]).any(axis=0)
    for name in (options.id, options.cluster, options.weight_column):
        if name in first and differs[:, first.columns == name].any():
            raise InputError(f"Column {name!r} must be the same in every imputation.")
    return first.mask(differs)


def draw_designs(
    design: Design, shaped: Shaped, seed: int, runner: Runner, notes: Notes
) -> list[Design]:
    """Fill the design's gaps `IMPUTATIONS` times, from the other concepts and the layers."""
    from icon_stats.shares.resampling.imputation import imputations

    gaps, n = design.gaps, design.n_rows
    assert gaps is not None
    counts = {str(name): int(count) for name, count in design.cells.isna().sum().items()}
    (notes.warn if 2 * max(counts.values()) > n else notes.add)(
        f"Imputed missing values {IMPUTATIONS} times: {listed(counts)}, of {n:,} rows. This "
        "assumes that the other concepts and the layers account for which values are missing."
    )
    room = min(max((n - max(counts.values())) // _ROWS_PER_SCORE, 1), _MOST_SCORES)
    unit, weights = design.cohort.units, np.ones(n) if design.weights is None else design.weights
    with serial_blas():
        scores = _leading_scores(shaped.fitted, room, np.random.default_rng([seed, 5]), runner)
        # Drawn values would lose a product, so those of the design with its gaps filled stay.
        products = shaped.design.concepts[len(design.concepts) :]
        curves = [term for term in shaped.terms if term[0] == term[1]]
        bent = gaps.is_curved | np.isin(
            design.plan.columns, [design.concepts[k].name for k, _ in curves]
        )
        scores = np.hstack([scores, gaps.products])
        drawn = imputations(gaps.values, gaps.is_factor, bent, scores, unit, weights, seed)
        designs = (
            with_terms(replace(design, concepts=gaps.encode(values)), curves)
            for values in progress(islice(drawn, IMPUTATIONS), "Imputing", IMPUTATIONS)
        )
        return [replace(each, concepts=each.concepts + products) for each in designs]


def _leading_scores(
    fitted: Fitted, count: int, random: np.random.Generator, runner: Runner
) -> Floats:
    """The leading principal components of all the layers, each of which counts alike."""
    n = len(fitted.span.basis)
    joint = np.empty((n, 0))
    for name, layer in fitted.layers.items():
        total: Any = fitted.moments[name].total
        (own,) = residual_components(
            layer, np.empty((n, 0)), [np.arange(n)], count, total, random, runner
        )
        stacked = np.hstack([joint, own.scores * np.sqrt(own.shares)])
        left, sizes, _ = np.linalg.svd(stacked, full_matrices=False)
        joint = (left * sizes)[:, sizes > 1e-6 * sizes[0]][:, :count]
    # The regressions shrink towards zero, and so trust a weak component less.
    return np.asarray(joint / joint[:, 0].std())
