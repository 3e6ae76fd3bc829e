"""Each baseline on every layer of a design, with what a reader must know about its scores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from icon_stats._util.errors import Notes, quoted
from icon_stats._util.progress import progress, with_progress
from icon_stats._util.threads import Runner, run_on_threads
from icon_stats.baselines import probes
from icon_stats.baselines.linear_models import column_ranges
from icon_stats.core.blocks import standardise_layer
from icon_stats.core.moments import Moments
from icon_stats.core.regressions import Regressions
from icon_stats.core.span import Span
from icon_stats.core.types import Floats, Indices
from icon_stats.data.layer_design import Design
from icon_stats.data.layers.layer import Layer
from icon_stats.shares.fitted_layers import Fitted, naming_bad_values

_DIRECTIONS: dict[str, probes.Direction] = {
    "cav_classic": probes.classic_direction,
    "cav_signal": probes.signal_direction,
}
CAV_METHODS = tuple(_DIRECTIONS)
MAX_EXACT = 12
"""Up to this many concepts, Shapley values come from every subset."""

_BATCH_VALUES = 2**19


@dataclass(frozen=True)
class MethodScores:
    """One method's scores, concepts by layers, with the reason for each NaN among them."""

    values: Floats
    reasons: NDArray[np.str_] | str = ""
    se: Floats | None = None


def score_probe(design: Design, rng: np.random.Generator, notes: Notes) -> MethodScores:
    """Probe every layer on the same folds."""
    units = design.cohort.units
    folds = probes.make_folds(units, rng)
    if wide := [c.name for c in design.concepts if c.codes is None and c.df > 1]:
        notes.add(
            f"The probe's score for {quoted(wide)} is a mean over the concept's columns, so it is "
            "low if the layer holds only some of them."
        )
    columns = []
    for name, layer in progress(design.layers.items(), "Probes"):
        with naming_bad_values(name, layer):
            columns.append(probes.probe_scores(layer, design.concepts, units, folds))
    values = np.column_stack(columns)
    constant = np.array([concept.df == 0 for concept in design.concepts])[:, None]
    reasons = np.where(constant, "constant", "no fold has it vary in both training and test rows")
    return _with_reasons("the probe", values, reasons, design, notes)


def score_cav(
    method: str, design: Design, gradients: Mapping[str, Layer], *, binarize: bool, notes: Notes
) -> MethodScores:
    """The sensitivity of the output to one kind of CAV, in each layer that has a gradient."""
    splits = [probes.split_concept(concept, binarize=binarize) for concept in design.concepts]
    for text in dict.fromkeys(split.text for split in splits if split.members.size and split.text):
        names = [c.name for c, s in zip(design.concepts, splits, strict=True) if s.text == text]
        notes.add(f"For the CAVs, binarize split {quoted(names)}: {text}.")
    values = np.full((len(splits), len(design.layers)), np.nan)
    for column, (name, layer) in enumerate(progress(design.layers.items(), "CAVs")):
        if name in gradients:
            _require_finite(name, layer)
            _require_finite(f"{name} (gradient)", gradients[name])
            values[:, column] = probes.cav_scores(
                layer, gradients[name], splits, design.cohort.units, _DIRECTIONS[method]
            )
    saturated = np.all(np.isnan(values) | (values == 1), axis=0) & (values == 1).any(axis=0)
    if flat := [name for name, is_flat in zip(design.layers, saturated, strict=True) if is_flat]:
        notes.add(
            f"{method} is 1 for every concept scored at {quoted(flat)}. "
            "That happens wherever the output is linear in a layer, and ranks nothing."
        )
    if absent := [name for name in design.layers if name not in gradients]:
        notes.warn(f"There is no gradient for layer {quoted(absent)}, so its CAV scores are NaN.")
    texts = np.array([split.text for split in splits])[:, None]
    reasons = np.where([name in gradients for name in design.layers], texts, "no gradient")
    return _with_reasons("the CAVs", values, reasons, design, notes)


def score_regression(method: str, design: Design, fitted: Fitted, notes: Notes) -> MethodScores:
    """Marginal R², partial R², or the mean squared coefficients of a concept's columns."""
    span = fitted.span
    if method == "coefficients" and not span.identified.all():
        names = [design.concepts[k].name for k in np.flatnonzero(~span.identified)]
        notes.warn(
            f"The coefficients of {quoted(names)} are not determined, because these concepts are "
            "linearly dependent. Those of smallest norm are shown."
        )
    columns, grouping = {
        "marginal_r2": (span.coordinates, span.grouping),
        "partial_r2": span.unique,
        "coefficients": (span.dual, span.grouping),
    }[method]
    each = [np.sum(columns * (own.explained @ columns), axis=0) for own in fitted.moments.values()]
    return MethodScores(np.maximum(grouping.total(np.array(each)), 0).T)


def score_shapley(
    design: Design, fitted: Fitted, n_orders: int, rng: np.random.Generator
) -> MethodScores:
    """Shapley values: exact for few concepts, or else from the same orders in every layer."""
    moments = [fitted.moments[name] for name in design.layers]
    runner = with_progress(run_on_threads, "Shapley")
    if len(design.concepts) <= MAX_EXACT:
        parts = [exact_shapley(fitted.span, each) for each in moments]
    else:
        places = random_orders(len(design.concepts), n_orders, rng)
        parts = [sampled_shapley(fitted.span, each, places, runner) for each in moments]
    values, errors = map(np.column_stack, zip(*parts, strict=True))
    return MethodScores(values, se=errors)


def _require_finite(name: str, layer: Layer) -> None:
    with naming_bad_values(name, layer):
        for span in column_ranges(layer):
            standardise_layer(layer, *span)


def _with_reasons(
    what: str, values: Floats, reasons: NDArray[np.str_], design: Design, notes: Notes
) -> MethodScores:
    missing = np.isnan(values)
    if (unscored := missing.all(axis=1)).any():
        names = [design.concepts[k].name for k in np.flatnonzero(unscored)]
        causes = dict.fromkeys(reasons[unscored].ravel().tolist())
        notes.warn(
            f"No score from {what} for {quoted(names)}: {'; '.join(causes)}. The normalised "
            "scores cover the other concepts only."
        )
    return MethodScores(values, np.where(missing, reasons, ""))


def exact_shapley(span: Span, moments: Moments) -> tuple[Floats, Floats]:
    """Each concept's added R², averaged over every order of the concepts, and a zero error."""
    q = len(span.grouping.sizes)
    subsets = np.arange(2**q)
    members = (subsets[:, None] >> np.arange(q)) & 1
    rsquared = np.sum(_added(span, moments, 1 - members, run_on_threads) * members, axis=1)
    values = np.empty(q)
    for k in range(q):
        without = subsets[members[:, k] == 0]
        weights = 1 / (q * comb(q - 1, members[without].sum(axis=1)))
        values[k] = weights @ (rsquared[without | 1 << k] - rsquared[without])
    return np.maximum(values, 0.0), np.zeros(q)


def random_orders(q: int, n_orders: int, rng: np.random.Generator) -> Indices:
    """Each concept's place in `n_orders` orders, of which the second half reverse the first."""
    places = rng.permuted(np.tile(np.arange(q), (n_orders // 2, 1)), axis=1)
    return np.vstack([places, q - 1 - places])


def sampled_shapley(
    span: Span, moments: Moments, places: Indices, runner: Runner
) -> tuple[Floats, Floats]:
    """Each concept's added R², averaged over `random_orders`, and its Monte Carlo standard error.

    An order and its reverse tend to err in opposite directions. The pairs are the independent
    draws behind the standard error.
    """
    pairs = _added(span, moments, places, runner).reshape(2, -1, places.shape[1]).mean(axis=0)
    return pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs))


def _added(span: Span, moments: Moments, places: Indices, runner: Runner) -> Floats:
    """The R² that each concept adds to those before it, for each row of `places`, shape (m, q)."""
    regressions = Regressions.of(span, moments.explained[None])
    size = max(_BATCH_VALUES // span.rank**2, 1)
    batches = [places[start : start + size] for start in range(0, len(places), size)]
    return np.vstack(list(runner(lambda some: regressions.expected(0 * some[:, 0], some), batches)))
