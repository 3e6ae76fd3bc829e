"""What the fits and the two tests add to an audit's table of evidence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icon_stats.auditing.top_concepts import top_concepts
from icon_stats.reliance import verdicts
from icon_stats.reliance.results import OodResults, PartialR2Results, ValidationResults
from icon_stats.reliance.verdicts import AuditVerdict, Status
from icon_stats.shares.result import IconResults

_CLEARLY_ABOVE_ZERO = 0.01
_MOST_LEFT_OUT = 0.05
_OF_TESTS = ["partial_r2", "partial_pvalue", "performance", "reweighted"]
_OF_TESTS += ["delta", "delta_lower", "delta_upper", "delta_pvalue"]


def layer_numbers(fit: IconResults | None, names: Sequence[str], alpha: float) -> pd.DataFrame:
    """Each concept's largest share: among the layers that represent it, if any does."""
    names = list(names)
    blank = {"layer": "", "share": np.nan, "lower": np.nan, "upper": np.nan, "found": False}
    table = pd.DataFrame(blank, names)
    if fit is None:
        return table
    shares = fit.importance.loc[names]
    found = shares < 0
    if fit.n_perm:
        # With many concepts no corrected p-value can be small, and none may be missed for that.
        at_floor = (fit.pvalues < 1.5 / (fit.n_perm + 1)) & (fit.pvalues <= alpha)
        found = ((fit.pvalues_adj <= alpha / shares.shape[1]) | at_floor).loc[names]
    cells = list(zip((shares + found).idxmax(axis=1), names, strict=True))
    table["layer"] = [layer for layer, _ in cells]
    table["share"] = [shares[layer][name] for layer, name in cells]
    if fit.n_boot:
        table[["lower", "upper"]] = fit.conf_int(alpha).loc[cells].to_numpy()
    return table.assign(found=found.any(axis=1) | (table["lower"] > _CLEARLY_ABOVE_ZERO))


def evidence_table(
    judged_rows: pd.DataFrame,
    layers: pd.DataFrame,
    prediction_fit: IconResults,
    layer: str,
    tests: tuple[OodResults, PartialR2Results] | None,
    alpha: float,
) -> pd.DataFrame:
    """One label's table. `layer` is its prediction in `prediction_fit`."""
    shares = {"prediction_share": prediction_fit.importance, "direct": prediction_fit.direct}
    direct = pd.DataFrame({name: table[layer] for name, table in shares.items()})
    bounds = pd.DataFrame(columns=["lower", "upper"], dtype=float)
    if prediction_fit.n_boot:
        bounds = pd.DataFrame(prediction_fit.conf_int(alpha, of="direct").loc[layer])
    of_tests = pd.DataFrame(columns=_OF_TESTS, dtype=float) if tests is None else _tested(*tests)
    words = ["finding", "detail"]
    parts = [layers.drop(columns="found"), direct, bounds.add_prefix("direct_"), of_tests]
    table = judged_rows.drop(columns=words)
    for part in (*parts, judged_rows[words]):
        table = table.join(part)
    return table.rename_axis("concept").reset_index()


def gravest_first(table: pd.DataFrame) -> pd.DataFrame:
    """By status; then by harm, where that is shown, and by size."""
    status = table["status"].map(list(Status).index)
    is_harmful = table["kind"] == AuditVerdict.PERFORMANCE_DEPENDS
    sizes = table["size"].where(status == 0, table["size_upper"]).fillna(0)
    order = np.lexsort((-sizes, -table["harm"].where(is_harmful, 0), status))
    return table.iloc[order].reset_index(drop=True)


def _tested(reweighted: OodResults, joint: PartialR2Results) -> pd.DataFrame:
    """Means over the folds. The mean of their limits holds however the folds are correlated."""
    folds = reweighted.to_frame().groupby("concept", sort=False)
    table = folds[["error_control", "error_ood", "delta", "lower", "upper"]].mean()
    table = table.assign(pvalue=folds["pvalue_adj"].max())
    # The rows that the weights leave out may be the very level that is the shortcut.
    lost = reweighted.sets["n_left_out"] > _MOST_LEFT_OUT * reweighted.nobs
    table.loc[lost, table.columns[1:]] = np.nan
    folds = joint.to_frame().groupby("concept", sort=False)
    pvalues = folds[["pvalue_adj", "pvalue_robust_adj"]].max().max(axis=1)
    return pd.concat([folds["partial_r2"].mean(), pvalues, table], axis=1).set_axis(
        _OF_TESTS, axis=1
    )


def as_validation(
    evidence: pd.DataFrame,
    fit: IconResults,
    layer: str,
    reweighted: OodResults,
    joint: PartialR2Results,
) -> ValidationResults:
    """Both tests as `validate` gives them."""
    names = list(evidence["concept"])
    table = top_concepts(fit.importance.loc[names, [layer]].set_axis(["icon"], axis=1), len(names))
    rows = verdicts.validated(reweighted, joint)
    return ValidationResults(
        _table=table.join(rows[[*verdicts.COLUMNS[:-1], "reason", "kind"]], on="concept"),
        methods=("icon",),
        layers=(layer,),
        n_folds=(1,),
        ood=reweighted,
        partial_r2=joint,
        outcome=joint.outcome,
        nobs=joint.nobs,
        cluster=joint.cluster,
        alpha=reweighted.alpha,
        seed=None,
        notes=tuple(dict.fromkeys([*reweighted.notes, *joint.notes])),
    )
