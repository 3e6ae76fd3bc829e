"""For each concept, the pair of regressions that `partial_r2_test` compares."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from icon_stats._util.errors import quoted
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept
from icon_stats.data.sample import NO_VARIATION, Sample
from icon_stats.reliance.sides import flexible
from icon_stats.reliance.statistics import FTest, Nested, curve_basis, time_basis

_MANY_CLASSES = "the prediction names one of several classes; give each class's probability"


@dataclass(frozen=True)
class Models:
    """A concept's regressions for the F-test and for the robust test, or why there are none."""

    rows: Indices
    reason: str = ""
    designs: tuple[Nested, ...] = ()
    clusters: Indices | None = None
    extra: Mapping[str, str] = field(default_factory=dict)

    def test(self, columns: Sequence[Floats] | None) -> dict[str, Any]:
        """A row of the result's table, for a prediction of one column or one for each class."""
        test = check = FTest(self.reason or _MANY_CLASSES)
        if columns is not None and not self.reason:
            plain, careful = self.designs
            prediction = np.column_stack(columns)[self.rows]
            test = plain.f_test(prediction)
            if self.clusters is not None and not test.reason:
                by_unit = plain.score_test(prediction, self.clusters)
                test = dataclasses.replace(by_unit, partial_r2=test.partial_r2)
            units = np.arange(len(self.rows)) if self.clusters is None else self.clusters
            check = test if test.reason else careful.score_test(prediction, units)
        head = {"defined": not test.reason, "reason": test.reason, "n": len(self.rows)}
        return {**head, **vars(test), "pvalue_robust": check.pvalue, **self.extra}


def partial_models(sample: Sample, *, joint: bool) -> Iterator[tuple[str, Models]]:
    """Each concept's name and models."""
    if not joint:
        for name in sample.members:
            yield name, _models(sample, *sample.concept(name), None)
        return
    rows = reduce(np.intersect1d, map(sample.rows, sample.members))
    if lost := len(sample.table) - len(rows):
        sample.notes.warn(f"The joint test leaves out {lost:,} rows that lack one of the concepts.")
    concepts = {name: sample.concept(name, rows)[1] for name in sample.members}
    for name, concept in concepts.items():
        others = [other for other in concepts.values() if other and other is not concept]
        yield name, _models(sample, rows, concept, others)


def _models(
    sample: Sample,
    rows: Indices,
    concept: Concept | None,
    others: list[Concept] | None,
) -> Models:
    extra = {} if others is None else {"aliased_with": ""}
    if concept is None:
        return Models(rows, NO_VARIATION if len(rows) > 1 else "too few rows", extra=extra)
    name, units = concept.name, sample.units(rows)
    n_units, held = int(units.max()) + 1, others or []
    line, curve = _outcome(sample, rows, n_units)
    if name in sample.terms:
        lower = [part.basis for part in sample.parts(name, rows) if part.name != name]
        line, curve = np.hstack([line, *lower]), np.hstack([curve, *lower])

    def beyond(fixed: Sequence[Concept]) -> Nested:
        return Nested.of(np.hstack([line, *(other.basis for other in fixed)]), concept.basis)

    plain = beyond(held)
    left = plain.added.shape[1]
    if held and left < (own := beyond([]).added.shape[1]) and n_units > plain.base.shape[1] + own:
        twins = [other.name for other in held if beyond([other]).added.shape[1] < own]
        twins = twins or [
            other.name
            for other in held
            if beyond([each for each in held if each is not other]).added.shape[1] > left
        ]
        twins = twins or [other.name for other in held]
        extra["aliased_with"] = ", ".join(twins)
        if not left:
            return Models(rows, f"it cannot be told apart from {quoted(twins)}", extra=extra)
        sample.notes.add(
            f"Part of {name!r} cannot be told apart from {quoted(twins)}. Its joint test is of the "
            f"rest: {left} of {own} columns."
        )
    careful = plain
    if left and (held or curve.shape != line.shape):
        fixed = np.hstack([curve, *(flexible(other, n_units) for other in held)])
        careful = Nested.of(fixed, concept.basis)
    clusters = None if sample.clusters is None else units
    return Models(rows, "", (careful if sample.curved else plain, careful), clusters, extra)


def _outcome(sample: Sample, rows: Indices, n_units: int) -> tuple[Floats, Floats]:
    """The outcome's columns: straight, and curved. No risk is straight in a censored time."""
    outcome, basis = sample.outcome, sample.outcome.basis[rows]
    if sample.events is not None:
        basis = time_basis(np.asarray(outcome.values)[rows], sample.events[rows], n_units)
    elif outcome.codes is None:
        return basis, curve_basis(basis[:, 0], n_units)
    return basis, basis
