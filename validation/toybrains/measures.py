"""ICON's own variants against the truth. They need no baselines, and so take a minute."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

import icon_stats
from validation.methods import PLAIN
from validation.toybrains.audit import Setting, draw_inputs, open_network
from validation.toybrains.graph import NULL_ROLES, OUTCOME
from validation.toybrains.network import LAYERS, Run
from validation.toybrains.truth import errors
from validation.workspace import Workspace


def _distances(space: Workspace, run: Run) -> pd.DataFrame:
    _, layers, truth = open_network(space, run)
    pool, _, test = run.data()
    null, found = pool.index[pool["role"].isin(NULL_ROLES)], {}
    for q in (30, 100):
        rows, table = draw_inputs(run, Setting(q=q), pool, test)
        fit = partial(
            icon_stats.fit, {name: layers[name][rows] for name in LAYERS}, outcome=OUTCOME, **PLAIN
        )
        results = {"all": fit(table), "selected": fit(table, select=True)}
        # What a selection that made no mistake would give.
        results["true causes"] = fit(table.drop(columns=null, errors="ignore"))
        for concepts, result in results.items():
            for measure, shares in {"share": result.importance, "direct": result.direct}.items():
                scores = shares.reindex(table.columns)
                parts = pd.DataFrame({n: errors(scores[n], truth[n])["error"] for n in LAYERS})
                on_null = parts["L-1"][parts.index.isin(null)].sum()
                found[q, measure, concepts] = {**parts.sum(), "null at L-1": on_null}
    return pd.DataFrame(found).T.rename_axis(["q", "measure", "concepts"])


def write(space: Workspace, runs: Sequence[Run]) -> None:
    """The median over the networks, with and without selection."""
    table = pd.concat(_distances(space, run) for run in runs)
    medians = table.groupby(table.index.names, sort=False).median()
    space.write_table("measures", "Median TVD of the share and the direct share", medians)
