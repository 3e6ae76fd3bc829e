"""The analyses of an audit's predictions, with each remark made once."""

from dataclasses import dataclass, replace
from typing import Any

from icon_stats._util.errors import Notes
from icon_stats.performance.result import SubgroupResults
from icon_stats.performance.subgroups import subgroup_analysis
from icon_stats.reliance.ood_test import ood_analysis
from icon_stats.reliance.partial_r2_test import partial_r2_analysis
from icon_stats.reliance.results import OodResults, PartialR2Results
from icon_stats.scoring.scorer import Scorer


@dataclass(frozen=True)
class PredictionTests:
    """`joint` holds the other concepts fixed, on complete rows. The rest take them singly."""

    joint: PartialR2Results
    alone: PartialR2Results
    reweighted: OodResults
    subgroups: SubgroupResults | None


def run_tests(
    scorer: Scorer, metric: str, log_odds: bool, alpha: float, n_boot: int, seed: int
) -> PredictionTests:
    sample = scorer.sample
    reweighted = ood_analysis(
        replace(scorer, sample=sample.part()),
        metric=metric,
        reweight=True,
        alpha=alpha,
        correction="holm",
    )
    # The joint test alone can give a serious verdict, and its p-values are approximate.
    tests: dict[str, Any] = {
        "alpha": alpha / 2,
        "log_odds": log_odds,
        "robust": True,
        "correction": "holm",
    }
    joint = partial_r2_analysis(sample.part(), joint=True, **tests)
    alone = partial_r2_analysis(replace(sample, notes=Notes()), joint=False, **tests)
    by, levels = [name for name, columns in sample.members.items() if list(columns) == [name]], None
    if by:
        own = replace(scorer, sample=sample.part())
        levels = subgroup_analysis(own, by, n_boot=n_boot, seed=seed, alpha=alpha)
    return PredictionTests(joint, alone, reweighted, levels)
