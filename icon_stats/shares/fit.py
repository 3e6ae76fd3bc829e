"""`fit`: from a user's inputs to a result."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.arguments import check_count, check_flag, choose_seed
from icon_stats._util.errors import InputError, Notes, arg, warned
from icon_stats._util.keywords import with_keywords
from icon_stats._util.progress import progress, with_progress
from icon_stats._util.threads import Runner, runner_for, serial_blas
from icon_stats._version import __version__
from icon_stats.core.chance import effective_rows
from icon_stats.core.decomposition import MEASURES, Decomposition, decompose, pool
from icon_stats.core.types import Floats
from icon_stats.data.layer_design import Design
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
from icon_stats.shares import remarks
from icon_stats.shares.fitted_layers import Fitted, fit_layers, screen_layers
from icon_stats.shares.record import ConceptRecord, FitRecord, LayerRecord
from icon_stats.shares.resampling.bootstrap import SaturatedReplicateError, bootstrap, draw_counts
from icon_stats.shares.resampling.groups import GROUPS, FittedLayer, permutation_pvalues
from icon_stats.shares.resampling.intervals import variance_df
from icon_stats.shares.result import IconResults
from icon_stats.shares.run_pairing import mark_rows
from icon_stats.shares.shapes import (
    Imputed,
    Shaped,
    draw_designs,
    fit_shaped,
    prepare_imputed,
    with_terms,
)


@with_keywords
def fit(
    activations: Activations,
    concepts: TableLike | list[pd.DataFrame],
    outcome: Outcome = None,
    *,
    formula: str | None = None,
    missing: MissingRule | Literal["multiple"] = "drop",
    given: Names = (),
    curved: bool | Names | None = None,
    select: bool = False,
    scale: bool | None = None,
    weights: str | ArrayLike | None = None,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    seed: Seed = None,
    client: DaskClient | None = None,
    **shared: Unpack[Joining],
) -> IconResults:
    """Split each layer's variance among the concepts, and say how much none of them explains.

    Parameters
    ----------
    activations : layer, mapping of name to layer, or store
        A layer is an array or a tensor with rows first, a table, or a file. Put the input side
        first. A lone layer is named ``"layer"``.
    concepts : table or path
        Each column is a concept, but for `id`, `cluster` and `weights`, unless `formula` picks
        terms. With ``missing="multiple"``, a list of DataFrames counts as your own imputations.
    outcome : str or vector, optional
        What the model predicts: a column of `concepts`, one of `groups`, or a vector, then named
        ``"outcome"``. It is always among the concepts.
    formula : str, optional
        A right-hand side such as ``"sex + C(site) + bs(bmi, df=4)"``. Each term is a concept.
    missing : {"drop", "raise", "multiple", "impute"}
        What to do with rows that lack a concept's value. ``"multiple"`` draws the values 20 times
        and averages the fits. ``"impute"`` fills them in by regression on the other concepts, and
        makes being missing a part of the concept.
    given : list of str
        Concepts that are credited first, in this order. The others get only what they add.
    curved : bool or list of str, optional
        Numeric concepts (with True, all of them) that enter as natural splines with 4 df. Unless
        it is False, the fit also gains any curve or product whose credit a bystander would get.
    select : bool
        Give zero to the concepts that a layer does not need. The outcome and `given` always stay.
    scale : bool, optional
        Whether a layer's columns count alike, or by their variance. By default they count alike,
        unless they look like principal components.
    weights : str or vector, optional
        Sampling weights. Only their ratios matter.
    adjust : bool
        Take from each share what the concept would explain by chance.
    n_boot : int
        Bootstrap replicates for `IconResults.conf_int`. 1,000 suits a report.
    n_perm : int
        Permutations for `IconResults.pvalues`.
    seed : int or numpy.random.Generator, optional
        For resampling and imputation. Without it one is drawn, and the summary gives it.
    client : dask.distributed.Client, optional
        Runs the passes over the layers on a cluster.

    Returns
    -------
    IconResults

    Examples
    --------
    The layer depends on age. Grip strength merely correlates with age, and gets nothing.

    >>> import numpy as np, icon_stats
    >>> random = np.random.default_rng(0)
    >>> age, noise = random.normal(size=(2, 2000))
    >>> layer = age[:, None] + random.normal(size=(2000, 16))
    >>> result = icon_stats.fit(layer, {"age": age, "grip": noise - age}, "age")
    >>> result.importance["layer"].round(1).to_dict()
    {'age': 0.5, 'grip': 0.0}
    """
    options = TableOptions.among(locals(), draws_gaps=True)
    with warned() as notes:
        design, imputed = prepare_imputed(activations, concepts, outcome, options, notes)
        screen_layers(design)
        return estimate(
            design,
            options,
            notes,
            adjust=adjust,
            n_boot=n_boot,
            n_perm=n_perm,
            seed=seed,
            client=client,
            imputed=imputed,
        )


def estimate(
    design: Design,
    options: TableOptions,
    notes: Notes,
    *,
    adjust: bool = True,
    n_boot: int = 0,
    n_perm: int = 0,
    seed: object = None,
    client: Any = None,
    fitted: Fitted | None = None,
    imputed: Imputed | None = None,
) -> IconResults:
    """Fit a design, unless it is `fitted` already, and add the evidence that was asked for.

    `options` made the design, and the result records them.
    """
    adjust = check_flag("adjust", adjust)
    n_boot, n_perm = check_count("n_boot", n_boot), check_count("n_perm", n_perm)
    seed, runner = choose_seed(seed), runner_for(client)
    fit_design = partial(
        fit_layers, adjust=adjust, select=options.select, scale=options.scale, client=client
    )
    fitted = fitted or fit_design(design, notes)
    shaped = fit_shaped(design, fitted, fit_design, notes)
    q, plain = len(design.concepts), design
    design, copies = shaped.design, [shaped.fitted]
    observed = design, shaped.fitted
    if imputed is not None:
        if n_perm:
            observed = _fit_complete_rows(imputed, shaped, fit_design, notes)
        designs = [with_terms(each, shaped.terms) for each in imputed.supplied]
        designs = designs or draw_designs(plain, shaped, seed, runner, notes)
        copies, design = [fit_design(each, Notes()) for each in designs], designs[0]
    fits = {name: pool([copy.fits[name] for copy in copies]) for name in design.layers}
    span, moments = copies[0].span, copies[0].moments
    widths = {name: layer.n_columns for name, layer in design.layers.items()}
    units, tested = (int(each.cohort.units.max()) + 1 for each in (design, observed[0]))
    with serial_blas():
        remarks.remark_on_shares(design, copies[0], fits, notes)
    remarks.remark_on_inference(design, n_boot=n_boot, n_perm=n_perm, notes=notes)

    layers = []
    for name, fit in fits.items():
        ready = partial(_ready, name, seed=seed, runner=with_progress(runner, f"Reading {name!r}"))
        layers.append(_arrays(fit))
        with serial_blas():
            if n_boot:
                layers[-1] |= _replicates(name, list(map(ready, copies)), n_boot, adjust)
            if n_perm:
                layers[-1]["pvalues"] = permutation_pvalues(ready(observed[1]), n_perm)
        layers[-1] = _credited(layers[-1], shaped.credit)
    arrays = {key: np.stack([layer[key] for layer in layers], axis=-1) for key in layers[0]}
    if n_boot:
        remarks.remark_on_sparsity(design, arrays["interval_df"], notes)

    record = FitRecord(
        concepts=tuple(ConceptRecord(c.name, c.kind, c.df) for c in design.concepts[:q]),
        layers=tuple(
            LayerRecord(name, p, p - moments[name].n_varying, fits[name].dependence.rho)
            for name, p in widths.items()
        ),
        arrays=arrays,
        outcome=design.outcome,
        cluster=design.cluster,
        nobs=design.n_rows,
        n_dropped=int(design.n_dropped),
        n_units=units,
        rank=span.rank,
        adjust=adjust,
        n_boot=n_boot,
        n_perm=n_perm,
        seed=seed if n_boot or n_perm or design.gaps else None,
        notes=notes.texts(),
        inputs=json.dumps(options.as_given(), default=_listed, skipkeys=True),
        versions={"icon_stats": __version__, "numpy": np.__version__, "pandas": pd.__version__},
        n_unmatched=design.cohort.n_unmatched,
        n_incomplete=design.cohort.n_joined - design.n_rows,
        n_imputations=len(copies) if imputed else 0,
        n_effective=effective_rows(design.n_rows, design.weights),
        marks=mark_rows(design) if n_boot else None,
        bent=tuple(plain.concepts[a].name for a, b in shaped.terms if a == b),
        boot_groups=GROUPS if n_boot and units > GROUPS else 0,
        perm_groups=GROUPS if n_perm and tested > GROUPS else 0,
    )
    return IconResults(record)


def _fit_complete_rows(
    imputed: Imputed, shaped: Shaped, fit_design: partial[Fitted], notes: Notes
) -> tuple[Design, Fitted]:
    """The rows for p-values. Imputed values take after the layer, and would be found in it."""
    try:
        design = with_terms(imputed.complete(), shaped.terms)
        fitted = fit_design(design, Notes(), select=False)
    except InputError as error:
        raise InputError(
            f"With {arg('missing', 'multiple')} the p-values come from the complete rows, and "
            f"those cannot be fitted. Pass {arg('n_perm', 0)}, and rely on the intervals. The "
            f"cause: {error}"
        ) from None
    notes.add(f"The p-values rest on the {design.n_rows:,} complete rows alone.")
    return design, fitted


def _credited(arrays: dict[str, Floats], credit: Floats) -> dict[str, Floats]:
    """One layer's arrays, with the products' shares handed to their concepts."""
    (q, terms), arrays = credit.shape, dict(arrays)

    def shared(values: Floats) -> Floats:
        gained = np.nan_to_num(values[..., q:terms]) @ credit[:, q:].T
        return np.concatenate([values[..., :q] + gained, values[..., terms:]], axis=-1)

    # A marginal share speaks of the concept alone.
    for name, marginal in (("signed", 3), ("other_replicates", 2)):
        if name in arrays:
            arrays[name][..., marginal, q:] = 0.0
    if "pvalues" in arrays:  # Bonferroni's rule, over the concept and its products
        least = np.where(credit > 0, arrays["pvalues"], 1).min(axis=1)
        arrays["pvalues"] = np.minimum(least * np.count_nonzero(credit, axis=1), 1)
    arrays["selected"] = np.sign(credit @ arrays["selected"])
    for name in arrays.keys() & {"marginal", "inflation", "concept_df"}:
        arrays[name] = arrays[name][:q]
    drawn = ("signed", "replicates", "other_replicates")
    for name in arrays.keys() & {*MEASURES[:3], "importance_raw", *drawn}:
        arrays[name] = shared(arrays[name])
    return arrays


def _ready(name: str, copy: Fitted, *, seed: int, runner: Runner) -> FittedLayer:
    own = copy.moments[name], copy.fits[name], copy.selections.get(name)
    return FittedLayer(copy.layers[name], copy.span, *own, seed, runner)


def _replicates(
    name: str, copies: list[FittedLayer], count: int, adjust: bool
) -> dict[str, Floats]:
    """One layer's part of the arrays that `FitRecord` lists for ``n_boot``.

    `copies` are the fits of the imputations, or else the one fit. They share the replicates
    equally, which therefore vary with the imputation as well as with the sample.
    """
    first = copies[0]
    counts = np.array_split(draw_counts(first, count), min(len(copies), count))
    replicates = chain.from_iterable(map(bootstrap, copies, counts))
    try:
        drawn = np.array(list(progress(replicates, f"Bootstrap of {name!r}", count)))
    except SaturatedReplicateError:
        raise InputError(
            f"There are too few rows for intervals: a resample repeats some of the "
            f"{first.values.n_rows:,} rows, and the concepts' {first.span.rank:,} columns then fit "
            f"it exactly. Use fewer concepts, merge levels, or pass {arg('n_boot', 0)}."
        ) from None
    df = variance_df(first.units.sums(first.span.weighted(first.energy[:, None])))
    if len(first.units.sizes) > GROUPS:
        df = 1 / (1 / df + 1 / (GROUPS - 1))  # the dealing adds its own error to a variance's
    return {
        "replicates": drawn[:, 0],
        "other_replicates": drawn[:, 1:, :-1],
        "signed": np.mean([_signed(copy, adjust) for copy in copies], axis=0),
        "interval_df": np.array(df),
        "concept_df": first.concept_df(),
    }


def _signed(layer: FittedLayer, adjust: bool) -> Floats:
    """The estimates that the rows of a replicate belong to."""
    if layer.selection is None:
        return layer.fit.signed
    clusters = layer.fit.dependence.clusters
    unselected = decompose(layer.span, layer.moments, adjust=adjust, clusters=clusters)
    return np.vstack([layer.fit.signed, unselected.signed[:2]])


def _arrays(fit: Decomposition) -> dict[str, Floats]:
    names = ("importance", "direct", "unique", "marginal", "rsquared", "rsquared_adj", "inflation")
    arrays = {name: np.asarray(getattr(fit, name)) for name in names}
    return arrays | {"importance_raw": fit.raw, "selected": fit.kept.astype(np.float64)}


def _listed(value: Any) -> Any:
    """What JSON cannot hold as it is: other mappings and collections, NumPy numbers, dates."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if isinstance(value, Iterable) else str(value)
