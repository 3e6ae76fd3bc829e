"""The replicates and the p-values of one layer."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from icon_stats._util.errors import InputError
from icon_stats._util.progress import progress
from icon_stats._util.threads import Runner
from icon_stats.core.decomposition import decompose
from icon_stats.core.types import Floats
from icon_stats.shares.fitted_layers import Fitted
from icon_stats.shares.resampling.bootstrap import bootstrap, draw_counts
from icon_stats.shares.resampling.dealing import deal, group_count
from icon_stats.shares.resampling.energy import row_energy
from icon_stats.shares.resampling.fitted_layer import FittedLayer
from icon_stats.shares.resampling.group_bootstrap import group_bootstrap
from icon_stats.shares.resampling.group_flips import flipped_statistics, too_rare_to_flip
from icon_stats.shares.resampling.intervals import variance_df
from icon_stats.shares.resampling.kernel import layer_kernel
from icon_stats.shares.resampling.permutation import permutation_pvalues, shuffled_statistics
from icon_stats.shares.resampling.replicates import SaturatedReplicateError


def layer_evidence(
    name: str,
    copies: Sequence[Fitted],
    *,
    adjust: bool,
    n_boot: int,
    n_perm: int,
    seed: int,
    reader: Runner,
) -> dict[str, Floats]:
    """This layer's part of the arrays that `FitRecord` lists for ``n_boot`` and ``n_perm``.

    `copies` are the fits of the imputations, or else the one fit. They share the replicates
    equally, which therefore vary with the imputation as well as with the sample.
    """
    if not n_boot and not n_perm:
        return {}
    layer, span = copies[0].layers[name], copies[0].span
    clusters, groups = copies[0].fits[name].dependence.clusters, groups_of(copies[0])
    unit = np.arange(layer.n_rows) if clusters is None else clusters.unit
    kernel = partial(layer_kernel, layer, copies[0].moments[name].total, runner=reader)

    def ready(copy: Fitted) -> FittedLayer:
        moments, fit, selection = copy.moments[name], copy.fits[name], copy.selections.get(name)
        raw = fit.raw if n_boot and not groups else None
        energy = row_energy(layer, copy.span, moments, raw, reader)
        return FittedLayer(copy.span, moments, fit.dependence, energy, fit.alone, selection)

    first = ready(copies[0])
    if groups:
        dealt = deal(unit, seed)
        resampled = partial(group_bootstrap, layer=layer, dealt=dealt, seed=seed, runner=reader)
        statistics = partial(flipped_statistics, first, layer, dealt.rows, runner=reader)
    else:
        shared = kernel((n_boot + n_perm) * span.rank)
        resampled = partial(bootstrap, kernel=shared)
        statistics = partial(shuffled_statistics, first, shared)

    def replicates() -> Iterator[Floats]:
        counts = draw_counts(np.arange(groups) if groups else unit, seed)
        for at, part in enumerate(np.array_split(range(n_boot), len(copies))):
            if len(part):
                copy = ready(copies[at]) if at else first
                yield from resampled(copy, counts=islice(counts, len(part)))

    def pvalues(drawn: Iterator[Floats]) -> Floats:
        return permutation_pvalues(first, progress(drawn, f"Permutations of {name!r}", n_perm + 1))

    evidence: dict[str, Floats] = {}
    if n_boot:
        try:
            drawn = np.array(list(progress(replicates(), f"Bootstrap of {name!r}", n_boot)))
        except SaturatedReplicateError:
            raise InputError(
                f"There are too few rows for intervals: a resample repeats some of the "
                f"{layer.n_rows:,} rows, and the concepts' {span.rank:,} columns then fit it "
                "exactly. Use fewer concepts, merge levels, or leave out n_boot."
            ) from None
        energy = np.bincount(unit, span.weighted(first.energy.total[:, None])[:, 0])
        df = variance_df(np.asarray(energy, np.float64))
        evidence = {
            "replicates": drawn[:, 0],
            "other_replicates": drawn[:, 1:, :-1],
            "signed": np.mean([_signed(name, copy, adjust) for copy in copies], axis=0),
            # The dealing adds its own error to that of a variance.
            "interval_df": np.array(1 / (1 / df + 1 / (groups - 1)) if groups else df),
        }
    if n_perm:
        evidence["pvalues"] = pvalues(statistics(n_perm, seed))
        if groups and (rare := too_rare_to_flip(first)).any():
            few = kernel(n_perm * span.unique[1].sizes[rare].sum())
            shuffled = pvalues(shuffled_statistics(first, few, n_perm, seed, rare))
            evidence["pvalues"][rare] = shuffled[rare]
    return evidence


def groups_of(fitted: Fitted) -> int:
    """How many random groups a fit's rows or clusters are dealt into. Zero if they are few."""
    clusters = next(iter(fitted.fits.values())).dependence.clusters
    return group_count(len(fitted.span.basis) if clusters is None else len(clusters.sizes))


def _signed(name: str, copy: Fitted, adjust: bool) -> Floats:
    """The estimates that the rows of a replicate belong to."""
    fit = copy.fits[name]
    if name not in copy.selections:
        return fit.signed
    clusters = fit.dependence.clusters
    unselected = decompose(copy.span, copy.moments[name], adjust=adjust, clusters=clusters)
    return np.vstack([fit.signed, unselected.signed[:2]])
