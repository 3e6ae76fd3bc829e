"""`explore`: the patterns that no concept names, and where the named ones lie."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import with_progress
from icon_stats._util.threads import run_on_threads, serial_blas
from icon_stats.core.effects import layer_effects
from icon_stats.core.types import Floats, Mask
from icon_stats.data.concepts.model import Concept
from icon_stats.data.layer_design import Design, prepare
from icon_stats.data.layers.feature_tables import feature_names
from icon_stats.data.one_layer import one_layer_design, row_labels
from icon_stats.data.options import Joining, TableOptions
from icon_stats.data.types import (
    Activations,
    MissingRule,
    Names,
    Outcome,
    Seed,
    TableLike,
)
from icon_stats.patterns.carriers import column_shares, row_strengths
from icon_stats.patterns.pattern_links import link_table, prediction_columns
from icon_stats.patterns.result import Exploration
from icon_stats.patterns.search import find_patterns
from icon_stats.shares.fitted_layers import fit_layers

_MOST_PATTERNS = 100
_LEAST_UNITS = 8


@with_keywords
def explore(
    layer: Activations,
    concepts: TableLike,
    outcome: Outcome = None,
    *,
    n_patterns: int = 10,
    prediction: str | Sequence[str] | Mapping[Any, str] | None = None,
    positive: object = None,
    formula: str | None = None,
    missing: MissingRule = "drop",
    curved: bool | Names = False,
    adjust: bool = True,
    seed: Seed = None,
    **shared: Unpack[Joining],
) -> Exploration:
    """Find patterns in what the concepts leave unexplained, and the rows that show them most.

    Parameters
    ----------
    layer : layer
        One layer in any form that `fit` takes, such as ``store["fc"]``.
    concepts, outcome
        As in `fit`.
    n_patterns : int
        How many to look for. A narrow layer may hold fewer.
    prediction : str, list of str or mapping, optional
        The column of `concepts` that holds the model's output, and is then no concept. A list
        means folds, which are averaged; a mapping gives each class's column of probabilities.
    positive : optional
        The class that a single column of scores stands for.
    formula, missing
        As in `fit`.
    curved : bool or names
        As in `fit`. Without it, a layer's bend with a number is a pattern too.
    adjust : bool
        Take from each column's shares what the concept would explain by chance.
    seed : int or numpy.random.Generator, optional
        For the search and the halves. Without it one is drawn, and the summary gives it.

    Returns
    -------
    Exploration

    Examples
    --------
    Twenty rows carry a mark that nobody labelled.

    >>> import numpy as np, icon_stats
    >>> random = np.random.default_rng(0)
    >>> age = random.normal(size=1000)
    >>> layer = age[:, None] + random.normal(size=(1000, 64))
    >>> layer[:20] += 3 * random.normal(size=64)
    >>> result = icon_stats.explore(layer, {"age": age}, seed=0)
    >>> result.repeating, int(result.top_rows("pattern_1").max())
    (('pattern_1',), 19)
    """
    options, predicted = TableOptions.among(locals()), prediction_columns(prediction)
    if isinstance(outcome, str) and outcome in predicted:
        raise InputError(f"{outcome!r} is both the outcome and a prediction. Name two columns.")
    with warned() as notes:
        design = one_layer_design(prepare(layer, concepts, outcome, options, notes, predicted))
        ids = row_labels(design.cohort, next(iter(design.layers.values())), concepts, layer)
        return exploration_of(
            design,
            ids,
            prediction,
            positive,
            notes,
            n_patterns=n_patterns,
            seed=seed,
            adjust=adjust,
        )


def exploration_of(
    design: Design,
    ids: pd.Index,
    prediction: Any,
    positive: object,
    notes: Notes,
    *,
    n_patterns: int,
    seed: Seed,
    adjust: bool = True,
) -> Exploration:
    """The analysis behind `explore`, for a design of one layer whose rows `ids` names."""
    count, adjust = check_count("n_patterns", n_patterns, 1), check_flag("adjust", adjust)
    if count > _MOST_PATTERNS:
        raise InputError(f"n_patterns can be at most {_MOST_PATTERNS}; got {count:,}.")
    seed, cluster = choose_seed(seed), design.cluster
    ((name, values),) = design.layers.items()
    units = np.arange(design.n_rows) if design.clusters is None else design.clusters
    if units.max() + 1 < _LEAST_UNITS:
        raise InputError(
            f"There are {units.max() + 1} {'rows' if cluster is None else 'clusters'}, too few to "
            f"compare two halves of them. Give at least {_LEAST_UNITS}."
        )
    fitted = fit_layers(design, notes, adjust=adjust)
    span, fit = fitted.span, fitted.fits[name]
    runner = with_progress(run_on_threads, f"Searching {name!r}")
    with serial_blas():
        effects = layer_effects(values, span.basis, runner)
        random = np.random.default_rng(seed)
        found = find_patterns(values, span.basis, effects, units, count, random, runner)
        noise = fit.dependence.noise(span.basis) if adjust else None
        by_column = column_shares(span, effects, noise)
        strengths = row_strengths(span, fitted.moments[name])
    if len(found.shares) < count:
        notes.add(f"The concepts leave room for only {len(found.shares)} patterns in this layer.")

    names = [concept.name for concept in design.concepts]
    facts: dict[str, Any] = {
        "pattern": _pattern_names(len(found.shares), names),
        "share": found.shares,
        "agreement": found.agreement,
        "repeats": found.repeats,
    }
    if prediction is not None:
        facts |= link_table(found.scores, span.basis, design, prediction, positive, notes)
    return Exploration(
        _table=pd.DataFrame(facts),
        _ids=pd.DataFrame({"position": design.rows[name]}, index=ids),
        _scores=found.scores,
        _concepts=pd.DataFrame({concept.name: _shown(concept) for concept in design.concepts}),
        _strengths=strengths * [_direction(concept) for concept in design.concepts],
        _units=np.maximum(by_column, 0),
        _channels=_by_channel(by_column, effects.varying, values.shape),
        _columns=tuple(feature_names(values)),
        layer=name,
        unexplained=1 - fit.rsquared,
        nobs=design.n_rows,
        n_dropped=int(design.n_dropped),
        outcome=design.outcome,
        cluster=design.cluster,
        seed=seed,
        notes=notes.texts(),
    )


def _pattern_names(count: int, taken: list[str]) -> list[str]:
    """Numbered on from any earlier patterns that are among the concepts."""
    free = (f"pattern_{number}" for number in range(1, count + len(taken) + 1))
    return [name for name in free if name not in taken][:count]


def _shown(concept: Concept) -> Any:
    """The concept's levels or numbers for a figure; NaN for a term of several columns."""
    if concept.codes is not None:
        return pd.Categorical.from_codes(concept.codes, pd.Index(concept.levels))
    return np.full(len(concept.basis), np.nan) if concept.values is None else concept.values


def _direction(concept: Concept) -> float:
    """The sign that makes a high strength mean a high value, or the later of two levels."""
    order = concept.values if concept.codes is None else concept.codes
    if concept.df != 1 or order is None:
        return 1.0
    return float(np.sign(concept.basis[order.argmax(), 0] - concept.basis[order.argmin(), 0]))


def _by_channel(shares: Floats, varying: Mask, shape: tuple[int, ...]) -> Floats | None:
    """The mean over each channel's varying columns, if a row has axes beyond its channels."""
    if len(shape) < 3:
        return None
    totals = shares.reshape(shape[1], -1, shares.shape[1]).sum(axis=1)
    counts = varying.reshape(shape[1], -1).sum(axis=1, keepdims=True)
    return np.asarray(np.maximum(totals / np.maximum(counts, 1), 0))
