"""`compare`: ICON and the baselines on the same rows and encoding."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Unpack, overload

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_count, check_flag, check_path, choose_seed
from icon_stats._util.errors import (
    InputError,
    Notes,
    arg,
    call,
    phrase,
    quoted,
    unknown_name,
    warned,
)
from icon_stats._util.keywords import with_keywords
from icon_stats.baselines import scores as scoring
from icon_stats.baselines.result import TITLES, Comparison
from icon_stats.baselines.scores import CAV_METHODS, MethodScores
from icon_stats.data.ids import Labels, match
from icon_stats.data.layer_design import Design, prepare
from icon_stats.data.layers.activations import LONE_LAYER, as_layers
from icon_stats.data.layers.layer import Layer, RowSubset
from icon_stats.data.layers.manifest import MANIFEST
from icon_stats.data.layers.stored import Store, open_store
from icon_stats.data.options import (
    Activations,
    DaskClient,
    Joining,
    MissingRule,
    Names,
    Outcome,
    Seed,
    TableLike,
    TableOptions,
)
from icon_stats.data.tables.source import CellOptions
from icon_stats.shares.fit import estimate
from icon_stats.shares.fitted_layers import fit_layers, screen_layers

_MIN_ORDERS = 20


@with_keywords
def compare(
    activations: Activations,
    concepts: TableLike,
    outcome: Outcome = None,
    *,
    methods: str | Iterable[str] | None = None,
    gradients: Activations | Mapping[Any, Activations] | None = None,
    output: int | str | None = None,
    binarize: bool = False,
    n_orders: int = 2000,
    formula: str | None = None,
    missing: MissingRule = "drop",
    curved: bool | Names | None = None,
    adjust: bool = True,
    seed: Seed = None,
    client: DaskClient | None = None,
    **shared: Unpack[Joining],
) -> Comparison:
    """Score the concepts by ICON and by seven baseline methods, on the same rows and encoding.

    Parameters
    ----------
    activations, concepts, outcome
        As for `fit`.
    methods : str or list of str, optional
        Any of ``icon``, ``probe``, ``cav_classic``, ``cav_signal``, ``marginal_r2``,
        ``coefficients``, ``partial_r2`` and ``shapley_r2``. By default all of them, less the two
        CAVs if there are no gradients.
    gradients : optional
        For the CAVs, the derivative of one output of the model with respect to each layer, in any
        form that `activations` takes; or a mapping from outputs to such mappings; or a store
        captured with gradients. By default, those of the store given as `activations`.
    output : int or str, optional
        The output (class) that the CAVs explain, where there are gradients for several.
    binarize : bool
        For the CAVs, split a number at its median and take each level of a factor against the
        rest. Otherwise a concept that is not binary gets NaN.
    n_orders : int
        The orders sampled for the Shapley values of more than 12 concepts. An even number.
    formula, missing
        As for `fit`.
    curved : bool or list of str, optional
        As for `fit`. Only ICON gains the curves and products that were not asked for.
    adjust : bool
        Correct ICON's shares for chance. The baselines are as published, without a correction.
    seed : int or numpy.random.Generator, optional
        Fixes the probe's folds and the Shapley orders. By default one is drawn and reported.
    client : dask.distributed.Client, optional
        Runs the pass that ICON and the regression baselines share. Probes and CAVs run here.

    Returns
    -------
    Comparison

    Examples
    --------
    The layer depends on age alone. A probe finds birth year too, which merely goes with age.

    >>> rng = np.random.default_rng(0)
    >>> age = rng.normal(size=300)
    >>> table = {"age": age, "birth_year": -age + 0.4 * rng.normal(size=300)}
    >>> layer = age[:, None] + rng.normal(size=(300, 16))
    >>> result = compare(layer, table, methods=["icon", "probe"], seed=0)
    >>> result.normalized["icon"]["layer"].round(1).tolist()
    [1.0, 0.0]
    >>> result.normalized["probe"]["layer"].round(1).tolist()
    [0.5, 0.5]
    """
    options = TableOptions.among(locals())
    adjust, binarize = check_flag("adjust", adjust), check_flag("binarize", binarize)
    n_orders, seed = check_count("n_orders", n_orders, _MIN_ORDERS), choose_seed(seed)
    if n_orders % 2:
        raise InputError(
            f"{arg('n_orders', n_orders)} must be even, as each order is paired with its reverse."
        )
    activations = opened(activations)
    if gradients is None and isinstance(activations, Store) and activations.gradients:
        gradients = activations
    with warned() as notes:
        chosen = _choose_methods(methods, gradients is not None, output, notes)
        uses_gradients = any(method in CAV_METHODS for method in chosen)
        source, label = choose_output(opened(gradients), output) if uses_gradients else (None, None)

        is_joint = not set(chosen) <= {"probe", *CAV_METHODS}
        design = prepare(activations, concepts, outcome, options, notes, credits=is_joint)
        screen_layers(design)
        aligned = align_gradients(source, design, notes) if uses_gradients else {}

        # Each method has a stream of its own, so its scores do not depend on which others run.
        fold_rng, order_rng = np.random.default_rng(seed).spawn(2)
        fitted = cache(lambda: fit_layers(design, notes, adjust=adjust, client=client))
        icon, scores = None, {}
        if "icon" in chosen:
            icon = estimate(design, options, notes, adjust=adjust, seed=seed, fitted=fitted())
            scores["icon"] = MethodScores(icon.importance.to_numpy())
        for method in chosen:
            if method == "probe":
                scores[method] = scoring.score_probe(design, fold_rng, notes)
            elif method in CAV_METHODS:
                scores[method] = scoring.score_cav(
                    method, design, aligned, binarize=binarize, notes=notes
                )
            elif method == "shapley_r2":
                scores[method] = scoring.score_shapley(design, fitted(), n_orders, order_rng)
            elif method != "icon":
                scores[method] = scoring.score_regression(method, design, fitted(), notes)

        sampled = "shapley_r2" in chosen and len(design.concepts) > scoring.MAX_EXACT
        return Comparison(
            _table=_tabulate({method: scores[method] for method in chosen}, design),
            _kinds=tuple(concept.kind for concept in design.concepts),
            icon=icon,
            nobs=design.n_rows,
            n_dropped=design.n_dropped,
            outcome=design.outcome,
            cluster=design.cluster,
            output=label,
            binarize=binarize,
            n_orders=n_orders if sampled else None,
            seed=seed,
            notes=notes.texts(),
        )


def _choose_methods(
    methods: object, with_gradients: bool, output: object, notes: Notes
) -> list[str]:
    if methods is None:
        if with_gradients or output is not None:
            methods = TITLES
        else:
            notes.add(f"The CAVs are left out, because they need gradients. {how_to_get()}")
            methods = [method for method in TITLES if method not in CAV_METHODS]
    given = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    chosen = list(dict.fromkeys(map(str, given)))
    if not chosen:
        raise InputError(f"{arg('methods')} is empty. Name some, or leave it out to run them all.")
    for method in chosen:
        if method not in TITLES:
            raise unknown_name("method", method, TITLES)
        if method in CAV_METHODS and not with_gradients:
            raise InputError(f"The method {method!r} needs the model's gradients. {how_to_get()}")
    return chosen


def _tabulate(scores: Mapping[str, MethodScores], design: Design) -> pd.DataFrame:
    """One row for each method, layer and concept, in that order."""
    names = [concept.name for concept in design.concepts]
    index = pd.MultiIndex.from_product([list(design.layers), names], names=["layer", "concept"])
    parts = {}
    for method, score in scores.items():
        totals = np.nansum(score.values, axis=0)
        columns = {
            "importance": score.values,
            "normalized": score.values / np.where(totals > 0, totals, 1.0),
            "se": np.nan if score.se is None else score.se,
            "reason": score.reasons,
        }
        shape = score.values.shape
        flat = {key: np.broadcast_to(column, shape).T.ravel() for key, column in columns.items()}
        parts[method] = pd.DataFrame(flat, index=index)
    return pd.concat(parts, names=["method"]).reset_index()


def how_to_get() -> str:
    return (
        f"Use {call('capture')} with {arg('gradients', True)}, or pass {arg('gradients')} with the "
        "derivative of the model's output with respect to each layer."
    )


def opened(source: Any) -> Any:
    """The store at a folder's path. Anything else is returned as it is."""
    is_path = isinstance(source, str | os.PathLike)
    is_store = is_path and os.path.isfile(check_path("A layer's file", source) / MANIFEST)  # noqa: PTH113
    return open_store(source) if is_store else source


def choose_output(source: Any, output: int | str | None) -> tuple[Any, str | None]:
    """The gradients of one output of the model, and that output's label if it has one."""
    if isinstance(source, Store):
        if not source.gradients:
            raise InputError(f"The store given as gradients holds activations only. {how_to_get()}")
        outputs = dict(source.gradients)
    elif isinstance(source, Mapping) and isinstance(next(iter(source.values()), None), Mapping):
        outputs = {str(label): layers for label, layers in source.items()}
    elif output is None:
        return source, None
    else:
        raise InputError(
            f"{arg('output', output)} chooses among several outputs' gradients, but these belong "
            f"to one. Leave it out, or pass {arg('gradients', {output: {'layer': ...}})}."
        )
    if output is None and len(outputs) > 1:
        raise InputError(
            f"There are gradients for the outputs {quoted(outputs, 10)}. Choose the class to "
            f"explain, as in {arg('output', next(reversed(outputs)))}."
        )
    label = next(iter(outputs)) if output is None else str(output)
    if label not in outputs:
        raise unknown_name("output with gradients named", label, outputs)
    return outputs[label], label


def align_gradients(source: Any, design: Design, notes: Notes) -> dict[str, Layer]:
    """The gradient of each layer that has one, on the rows of the design."""
    layers = design.layers
    try:
        gradients = as_layers(source, CellOptions(id=design.cohort.options.id), notes)
    except InputError as error:
        raise InputError(f"In the gradients: {error}") from error
    if len(layers) == 1 and list(gradients) == [LONE_LAYER]:
        gradients = dict.fromkeys(layers, gradients[LONE_LAYER])
    if not gradients.keys() & layers.keys():
        raise InputError(
            f"The gradients are of {quoted(gradients)}, but the layers are {quoted(layers)}. "
            f"Give a {phrase('mapping', r='named list')} from each layer's name to its gradient."
        )
    return {name: _align(name, gradients[name], design) for name in layers if name in gradients}


def _align(name: str, gradient: Layer, design: Design) -> Layer:
    used = design.layers[name]
    layer = used.source if isinstance(used, RowSubset) else used
    # Two shapes of equal size, such as channels first and last, would pair the wrong columns.
    both_shaped = len(gradient.shape) > 2 and len(layer.shape) > 2
    by_id = gradient.ids is not None and layer.ids is not None and gradient.ids != layer.ids
    if (
        gradient.n_columns != layer.n_columns
        or (both_shaped and gradient.shape[1:] != layer.shape[1:])
        or (not by_id and gradient.n_rows != layer.n_rows)
    ):
        raise InputError(
            f"Layer {name!r} has shape {layer.shape}, but its gradient has shape "
            f"{gradient.shape}. Give one derivative for each value of the layer, for one output."
        )
    if not by_id:
        return gradient.take(design.rows[name])
    wanted, own = used.ids or (), Labels(gradient.ids or (), "its gradient")
    return gradient.take(match(Labels(wanted, f"layer {name!r}"), own, "left", Notes()))


@overload
def total_variation(first: pd.DataFrame, second: pd.DataFrame, /) -> "pd.Series[float]": ...
@overload
def total_variation(first: "pd.Series[float]", second: "pd.Series[float]", /) -> float: ...
def total_variation(
    first: "pd.DataFrame | pd.Series[float]", second: "pd.DataFrame | pd.Series[float]", /
) -> "pd.Series[float] | float":
    """Measure how differently two tables divide importance among the same concepts.

    Each layer's scores are normalised to sum to one. The distance is half the sum of the absolute
    differences: 0 for the same shares, and 1 when no concept has a share in both.

    Parameters
    ----------
    first, second : DataFrame or Series
        Non-negative scores, raw or normalised: concepts by layers, or one layer's by concept.
        Concepts and layers are matched by name, and must be the same in both.

    Returns
    -------
    Series or float
        The distance at each layer, or one number for two Series. It is NaN where either side has
        a NaN or only zeros, since it then has no shares to compare.

    Examples
    --------
    >>> import pandas as pd
    >>> truth = pd.Series({"age": 3.0, "site": 1.0})
    >>> total_variation(truth, pd.Series({"site": 0.5, "age": 0.5}))
    0.25
    """
    if isinstance(first, pd.Series) and isinstance(second, pd.Series):
        return float(total_variation(first.to_frame("layer"), second.to_frame("layer")).iloc[0])
    if not (isinstance(first, pd.DataFrame) and isinstance(second, pd.DataFrame)):
        raise InputError(
            f"total_variation takes two DataFrames or two Series, but got {type(first).__name__} "
            f"and {type(second).__name__}. Pass tables such as result.importance['icon']."
        )
    _check_labels("concept", first.index, second.index)
    _check_labels("layer", first.columns, second.columns)
    difference = _shares(first, "first") - _shares(second, "second").reindex_like(first)
    return (difference.abs().sum(skipna=False) / 2).clip(upper=1.0).rename("total_variation")


def _check_labels(what: str, first: pd.Index, second: pd.Index) -> None:
    for side, labels, others in (("first", first, second), ("second", second, first)):
        if labels.empty:
            raise InputError(f"The {side} table has no {what}s.")
        if labels.has_duplicates:
            repeated = quoted(labels[labels.duplicated()].unique())
            raise InputError(f"The {side} table repeats the {what} {repeated}. Keep one of each.")
        if (alone := ~labels.isin(others)).any():
            raise InputError(
                f"Only the {side} table has the {what} {quoted(labels[alone])}. Select the same "
                f"{what}s in both."
            )


def _shares(table: pd.DataFrame, side: str) -> pd.DataFrame:
    try:
        scores = table.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The {side} table holds something other than numbers ({error}). Give concepts by "
            "layers, with the concepts' names as the index."
        ) from error
    if (invalid := ((scores < 0) | (scores == np.inf)).any(axis=1)).any():
        raise InputError(
            f"The {side} table has a negative or infinite score for {quoted(scores.index[invalid])}"
            ". Importances must be finite and at least 0."
        )
    return scores / scores.sum(skipna=False)
