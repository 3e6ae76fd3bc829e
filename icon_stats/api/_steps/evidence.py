"""The replicates and the p-values of one layer."""

import numpy as np

from icon_stats._util.errors import InputError
from icon_stats._util.progress import progress, with_progress
from icon_stats._util.threads import Runner
from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments
from icon_stats.core.span import Span
from icon_stats.core.types import Columns, Floats
from icon_stats.inference.bootstrap import SaturatedReplicateError, bootstrap
from icon_stats.inference.energy import row_energy
from icon_stats.inference.fitted_layer import FittedLayer
from icon_stats.inference.intervals import variance_df
from icon_stats.inference.kernel import layer_kernel
from icon_stats.inference.permutation import permutation_pvalues, shuffled_statistics


def layer_evidence(
    name: str,
    layer: Columns,
    span: Span,
    moments: Moments,
    fit: Decomposition,
    n_boot: int,
    n_perm: int,
    seed: int,
    runner: Runner,
) -> dict[str, Floats]:
    """This layer's part of the result's ``replicates``, ``interval_df`` and ``pvalues``."""
    if not n_boot and not n_perm:
        return {}
    reader = with_progress(runner, f"Reading {name!r}")
    kernel = layer_kernel(layer, moments.n_varying, (n_boot + n_perm) * span.rank, reader)
    energy = row_energy(layer, span, moments, fit.raw, reader)
    fitted = FittedLayer(span, moments, fit.dependence, energy, kernel)
    evidence: dict[str, Floats] = {}
    if n_boot:
        replicates = progress(bootstrap(fitted, n_boot, seed), f"Bootstrap of {name!r}", n_boot)
        try:
            evidence["replicates"] = np.array(list(replicates))
        except SaturatedReplicateError:
            raise InputError(
                f"There are too few rows for intervals: a resample repeats some of the "
                f"{layer.n_rows:,} rows, and the concepts' {span.rank:,} columns then fit it "
                "exactly. Use fewer concepts, merge levels, or leave out n_boot."
            ) from None
        clusters, total = fit.dependence.clusters, energy.total
        by_unit = total if clusters is None else clusters.sums(total[:, None])[:, 0]
        evidence["interval_df"] = np.array(variance_df(by_unit))
    if n_perm:
        statistics = shuffled_statistics(fitted, n_perm, seed)
        statistics_shown = progress(statistics, f"Permutations of {name!r}", n_perm + 1)
        evidence["pvalues"] = permutation_pvalues(fitted, statistics_shown)
    return evidence
