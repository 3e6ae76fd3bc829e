"""The replicates and the p-values of one layer."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from icon_stats._util.errors import InputError
from icon_stats._util.progress import progress
from icon_stats._util.threads import Runner
from icon_stats.api._steps.fitted_layers import Fitted
from icon_stats.core.decomposition import decompose
from icon_stats.core.types import Floats
from icon_stats.inference.bootstrap import SaturatedReplicateError, bootstrap, draw_counts
from icon_stats.inference.energy import row_energy
from icon_stats.inference.fitted_layer import FittedLayer
from icon_stats.inference.intervals import variance_df
from icon_stats.inference.kernel import layer_kernel
from icon_stats.inference.permutation import permutation_pvalues, shuffled_statistics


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
    columns = (n_boot + n_perm) * span.rank
    kernel = layer_kernel(layer, copies[0].moments[name].total, columns, reader)

    def ready(copy: Fitted) -> FittedLayer:
        moments, fit, selection = copy.moments[name], copy.fits[name], copy.selections.get(name)
        energy = row_energy(layer, copy.span, moments, fit.raw, reader)
        return FittedLayer(copy.span, moments, fit.dependence, energy, kernel, fit.alone, selection)

    first = ready(copies[0])
    clusters = first.dependence.clusters
    evidence: dict[str, Floats] = {}

    def replicates() -> Iterator[Floats]:
        counts = draw_counts(np.arange(layer.n_rows) if clusters is None else clusters.unit, seed)
        for at, part in enumerate(np.array_split(range(n_boot), len(copies))):
            yield from bootstrap(ready(copies[at]) if at else first, islice(counts, len(part)))

    if n_boot:
        try:
            drawn = np.array(list(progress(replicates(), f"Bootstrap of {name!r}", n_boot)))
        except SaturatedReplicateError:
            raise InputError(
                f"There are too few rows for intervals: a resample repeats some of the "
                f"{layer.n_rows:,} rows, and the concepts' {span.rank:,} columns then fit it "
                "exactly. Use fewer concepts, merge levels, or leave out n_boot."
            ) from None
        total = span.weighted(first.energy.total[:, None])
        evidence = {
            "replicates": drawn[:, 0],
            "other_replicates": drawn[:, 1:, :-1],
            "signed": np.mean([_signed(name, copy, adjust) for copy in copies], axis=0),
            "interval_df": np.array(
                variance_df((total if clusters is None else clusters.sums(total))[:, 0])
            ),
        }
    if n_perm:
        statistics = shuffled_statistics(first, n_perm, seed)
        statistics_shown = progress(statistics, f"Permutations of {name!r}", n_perm + 1)
        evidence["pvalues"] = permutation_pvalues(first, statistics_shown)
    return evidence


def _signed(name: str, copy: Fitted, adjust: bool) -> Floats:
    """The estimates that the rows of a replicate belong to."""
    fit = copy.fits[name]
    if name not in copy.selections:
        return fit.signed
    clusters = fit.dependence.clusters
    unselected = decompose(copy.span, copy.moments[name], adjust=adjust, clusters=clusters)
    return np.vstack([fit.signed, unselected.signed[:2]])
