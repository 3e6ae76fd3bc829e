"""The paper's second validation: does the prediction vary with a concept at a fixed outcome?"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_between, check_flag
from icon_stats._util.errors import Notes, quoted, warned
from icon_stats._util.keywords import with_keywords
from icon_stats.core.basis import number_basis
from icon_stats.core.types import Floats, Indices
from icon_stats.data.concepts.model import Concept, is_straight
from icon_stats.data.incomplete import filled_concepts
from icon_stats.data.options import Checking, Names, Prediction, TableLike
from icon_stats.data.sample import NO_VARIATION, Sample
from icon_stats.reliance import sides
from icon_stats.reliance.results import PartialR2Results, shared_fields
from icon_stats.reliance.statistics import Factorisation, FTest, Nested, evened
from icon_stats.scoring import predictions
from icon_stats.scoring.corrections import check_correction

Tests = Iterator[tuple[str, Callable[[list[int]], dict[str, Any]]]]
"""Each concept's name, and its row of the table for some of the predictions' columns."""

_MANY_CLASSES = "the prediction names one of several classes; give each class's probability"
_UNITS_PER_CURVE = 40  # ten for each of a spline's four columns


@with_keywords
def partial_r2_test(
    data: TableLike,
    *,
    outcome: str,
    prediction: Prediction,
    concepts: Names,
    event: str | None = None,
    positive: object = None,
    joint: bool = True,
    curved: bool | Names | None = None,
    log_odds: bool = True,
    robust: bool = True,
    alpha: float = 0.05,
    correction: str | None = "holm",
    formula: str | None = None,
    **shared: Unpack[Checking],
) -> PartialR2Results:
    """Test whether a concept explains any of the prediction that the outcome does not.

    For each concept and fold, the regression of the prediction on the outcome and the other
    concepts is compared with the one that has this concept too. The partial R² is the share of the
    first model's residual variance that the concept explains.

    Parameters
    ----------
    data : table or path
        Rows that the model was not trained on.
    outcome : str
        The column that the model predicts: a number, a class or a time.
    prediction : str, list or mapping
        One column for each fold. For a class outcome, scores show more than predicted classes. A
        mapping of each class to its probability is tested jointly, and by class.
    concepts : str or list of str
        Columns of any type, names in `groups`, or terms of `formula`. An interaction is tested
        beyond the formula's terms of lower order.
    event, positive
        As in `ood_test`.
    joint : bool
        Hold the other concepts fixed, so that one that merely goes with a shortcut is not flagged.
        Gaps in concepts are then filled. False takes each concept alone, as the paper does.
    curved : bool or list of str, optional
        Test these numeric concepts, or all, as splines. By default all, given 40 rows or clusters
        for each. False tests straight lines, as the paper does.
    log_odds : bool
        Test probabilities as log-odds, on which scale effects add up. Other scores stay as given.
    robust : bool
        Call a concept significant only if a second test agrees, one that allows a prediction
        curved in the outcome and errors of unequal variance. False gives the paper's rule, which
        either of those misleads. The F-test's columns are the same both ways.
    alpha : float
        A concept is significant if its corrected p-values are below this in every fold.
    correction : str or None
        For the number of concepts: a method of ``statsmodels.stats.multitest.multipletests``.
    formula
        As in `fit`.

    Returns
    -------
    PartialR2Results

    Examples
    --------
    >>> import icon_stats
    >>> data = icon_stats.datasets.brain_age().data
    >>> test = icon_stats.partial_r2_test(
    ...     data, outcome="age", prediction="predicted_age", concepts=["site", "sex"]
    ... )
    >>> test.significant.to_dict()
    {'site': True, 'sex': False}
    """
    with warned() as notes:
        sample = sides.sample_among(locals(), notes)
        return partial_r2_analysis(
            with_curves(sample) if curved is None else sample,
            positive=positive,
            joint=joint,
            log_odds=log_odds,
            robust=robust,
            alpha=alpha,
            correction=correction,
        )


def with_curves(sample: Sample) -> Sample:
    """The sample with every number as a spline, if the rows afford that."""
    cohort, n = sample.cohort, len(sample.table)
    names = {c for name, own in sample.members.items() if name not in sample.terms for c in own}
    known = [name for name in sorted(names) if cohort.has([name]).any()]
    cost = _UNITS_PER_CURVE * sum(is_straight(cohort.concept(name, sample.notes)) for name in known)
    is_dear = sample.units(np.arange(n)).max() + 1 < cost
    return sample if is_dear else replace(sample, curved=frozenset(sample.members))


def partial_r2_analysis(
    sample: Sample,
    *,
    joint: bool,
    log_odds: bool,
    robust: bool,
    alpha: float,
    correction: str | None,
    positive: object = None,
) -> PartialR2Results:
    """The analysis behind `partial_r2_test`, which describes the arguments."""
    robust, joint = check_flag("robust", robust), check_flag("joint", joint)
    log_odds = check_flag("log_odds", log_odds)
    alpha, correction = check_between("alpha", alpha, 0, 1), check_correction(correction)
    predictions.refuse_classes_as_folds(sample)
    heads: list[tuple[dict[str, str], list[int]]] = []
    values = np.empty((len(sample.table), 0))
    for fold in sample.folds:
        block, classes = _response(sample, fold, positive, log_odds)
        columns = [values.shape[1] + at for at in range(block.shape[1])]
        heads.append(({"fold": fold}, columns))
        if len(columns) > 1:
            heads += [({"fold": fold, "class": c}, [columns[at]]) for at, c in enumerate(classes)]
        values = np.c_[values, block]
    found = dict((_joint_tests if joint else _single_tests)(sample, values))
    rows = [
        {"concept": name} | head | found[name](at) for name in sample.members for head, at in heads
    ]
    fields = shared_fields(sample, rows, alpha, correction)
    result = PartialR2Results(**fields, joint=joint, robust=robust)
    if len(fragile := result.significant.compare(replace(result, robust=True).significant)):
        sample.notes.warn(
            f"The F-test is significant for {quoted(fragile.index)}, but the robust test is not. A "
            "prediction that is curved in the outcome, or unequal variances, can mislead it."
        )
    return replace(result, notes=sample.notes.texts())


def _response(
    sample: Sample, fold: str, positive: object, log_odds: bool
) -> tuple[Floats, tuple[str, ...]]:
    """A fold's columns to regress, and their classes. None, if it names one of several."""
    mapped, n_classes = list(sample.folds[fold]), len(sample.outcome.levels)
    # No test here depends on which class a high score stands for, so the user need not say.
    if positive is None and n_classes and sample.events is None:
        scores = None if mapped else sample.numbers(fold)
        if scores is not None and (n_classes == 2 or len(np.unique(scores)) > n_classes):
            positive = pd.Series(scores).groupby(sample.classes).mean().idxmax()
        elif n_classes == 2:
            positive = [*mapped, sample.classes[0]][0]
    if (found := predictions.analysed(sample, fold, positive, None)) is None:
        return np.empty((len(sample.table), 0)), ()
    if found.scale is predictions.Scale.LOG_ODDS and not log_odds:
        scored: Any = predictions.class_scores(sample, fold, positive)
        return scored.scores.reshape(found.values.shape), found.classes
    return found.values, found.classes


def _row(
    n: int, twins: str, designs: list[Nested] | str, clusters: Indices | None, columns: list[int]
) -> dict[str, Any]:
    """A row of the table, from the regressions for the size, the F-test and the robust test."""
    share, test = np.nan, FTest(designs if isinstance(designs, str) else _MANY_CLASSES)
    check = test
    if columns and not isinstance(designs, str):
        sized, plain, careful = designs
        if not (test := sized.f_test(columns)).reason:
            share, check = sized.partial_r2(columns), careful.score_test(columns, clusters)
            test = test if clusters is None else plain.score_test(columns, clusters)
    head = {"defined": not test.reason, "reason": test.reason, "n": n, "partial_r2": share}
    return head | vars(test) | {"pvalue_robust": check.pvalue, "aliased_with": twins}


def _single_tests(sample: Sample, values: Floats) -> Tests:
    for name in sample.members:
        rows, concept = sample.concept(name)
        if concept is None:
            yield name, partial(_row, len(rows), "", NO_VARIATION, None)
        else:
            lower = [p for p in sample.parts(name, rows) if name in sample.terms and p.name != name]
            yield from _tests(sample, rows, values[rows], [concept], lower)


def _joint_tests(sample: Sample, values: Floats) -> Tests:
    """An interaction is tested beyond the other concepts, but is not held fixed for them: the
    effect of its parts would then depend on how they are coded."""
    every = np.arange(len(values))
    # The rows that lack a concept stay, so the remark that they are left out would be wrong.
    having = {name: replace(sample, notes=Notes()).rows(name) for name in sample.members}
    found = {name: sample.concept(name, rows)[1] for name, rows in having.items()}
    concepts = [c for c in found.values() if c and not sides.is_product(sample, c.name)]
    present = [np.isin(every, having.get(c.name, every)) for c in (sample.outcome, *concepts)]
    concepts = filled_concepts([sample.outcome, *concepts], present, sample.notes)[1:]
    yield from _tests(sample, every, values, concepts, [])
    for name, concept in found.items():
        if concept is None:
            yield name, partial(_row, len(having[name]), "", NO_VARIATION, None)
        elif sides.is_product(sample, name):
            rows = having[name]
            held = [part for part in sample.parts(name, rows) if part.name != name]
            held += [replace(c, basis=c.basis[rows], values=None) for c in concepts]
            yield from _tests(sample, rows, values[rows], [concept], held)


def _tests(
    sample: Sample, rows: Indices, values: Floats, concepts: list[Concept], held: list[Concept]
) -> Tests:
    """Each of `concepts` beyond the outcome, those that are `held`, and the rest of them."""
    units, sampled = sample.units(rows), sides.sampling_weights(sample)[rows]
    n_units, even = int(units.max()) + 1, evened(sampled, units)
    curve = sides.outcome_curve(sample, rows)
    line = sample.outcome.basis[rows] if sample.events is None else curve
    # A number that is held fixed bends more freely than it is tested, so that no proxy is blamed
    # for the rest of its curve. The more concepts there are, the fewer knots each gets.
    bends = 1 < len(concepts) <= n_units / _UNITS_PER_CURVE

    @cache
    def fitted(careful: bool, is_even: bool) -> Factorisation:
        fixed = np.hstack([curve if careful else line, *(other.basis for other in held)])
        freedom = n_units // len(concepts) ** 2 if careful and bends else None
        blocks = (c.basis if freedom is None else sides.flexible(c, freedom) for c in concepts)
        return Factorisation(chain([fixed], blocks), values, even if is_even else sampled)

    curved, uneven = bool(sample.curved), not np.allclose(even, sampled)
    kinds = (curved, False), (curved, uneven), (True, uneven)
    # The F-test holds neither for clusters nor for sampling weights.
    clusters = None if sample.clusters is None and sample.cohort.weights is None else units
    for at, concept in enumerate(concepts, 1):
        basis, main = concept.basis, fitted(*kinds[0])
        if concept.kind == "spline" and concept.values is not None:
            # Where the rest determine a number, all that is left of its spline is knots.
            straight = number_basis(concept.values)
            basis = basis if main.nested(at, straight).added.size else straight
        designs = {kind: fitted(*kind).nested(at, basis) for kind in dict.fromkeys(kinds)}
        plain, twins = designs[kinds[0]], []
        if (left := plain.added.shape[1]) < concept.df and plain.n_base + left < n_units:
            twins = [concepts[other - 1].name for other in main.tied_to(at) if other]
        if twins and left:
            sample.notes.add(
                f"Part of {concept.name!r} cannot be told apart from {quoted(twins)}. Its joint "
                f"test is of the rest: {left} of {concept.df} columns."
            )
        tied = f"it cannot be told apart from {quoted(twins)}" if twins and not left else ""
        chosen = tied or [designs[kind] for kind in kinds]
        yield concept.name, partial(_row, len(rows), ", ".join(twins), chosen, clusters)
