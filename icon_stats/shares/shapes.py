"""Refitting with the curves and products whose credit a bystander would otherwise get."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from icon_stats._util.errors import Notes, quoted
from icon_stats._util.spelling import arg
from icon_stats._util.threads import serial_blas
from icon_stats.core.basis import factor_basis, joint_basis, number_basis
from icon_stats.core.components import residual
from icon_stats.core.curvature import LEVEL, NOTABLE, Term, Terms
from icon_stats.core.moments import layer_moments
from icon_stats.core.span import Grouping, Span
from icon_stats.core.types import Floats
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layer_design import Design
from icon_stats.shares.fitted_layers import Fitted, span_of

_ROUNDS = 3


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
