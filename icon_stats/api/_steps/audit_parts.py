"""The analyses of an audit's predictions, with each remark made once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import pandas as pd

from icon_stats._util.errors import Notes
from icon_stats._util.muting import muted
from icon_stats.api._steps.audit_rows import Roles
from icon_stats.api.ood_test import ood_test
from icon_stats.api.partial_r2_test import partial_r2_test
from icon_stats.api.subgroups import subgroups
from icon_stats.results.subgroup_results import SubgroupResults
from icon_stats.results.validation import OodResults, PartialR2Results


class _Remarked(Protocol):
    @property
    def notes(self) -> tuple[str, ...]: ...


_Part = TypeVar("_Part", bound=_Remarked)


class SharedNotes(Notes):
    """The notes of several calls. A remark that is among them is not warned of again."""

    def __init__(self, muting: ExitStack) -> None:
        super().__init__()
        self._muting = muting

    def add(self, text: str) -> None:
        super().add(text)
        self._muting.enter_context(muted(text))

    def warn(self, text: str) -> None:
        Notes().warn(text)
        self.add(text)

    def of(self, part: _Part) -> _Part:
        """Take over a result's notes."""
        for text in part.notes:
            self.add(text)
        return part


@contextmanager
def shared_notes() -> Iterator[SharedNotes]:
    with ExitStack() as muting:
        yield SharedNotes(muting)


@dataclass(frozen=True)
class PredictionTests:
    """`joint` holds the other concepts fixed, on complete rows. The rest take them singly."""

    joint: PartialR2Results
    alone: PartialR2Results
    reweighted: OodResults
    subgroups: SubgroupResults | None


def run_tests(
    data: pd.DataFrame,
    roles: Roles,
    shared: dict[str, Any],
    notes: SharedNotes,
    *,
    metric: str,
    threshold: float | None,
    curved: bool,
    log_odds: bool,
    alpha: float,
    **drawn: Any,
) -> PredictionTests:
    """`shared` holds the options of every test, and `drawn` those of the subgroups' intervals."""
    tests: dict[str, Any] = shared | {"concepts": list(roles.concepts), "groups": roles.groups}
    tests |= {"curved": curved, "correction": "holm"}
    reweighted = ood_test(
        data, **tests, metric=metric, threshold=threshold, reweight=True, alpha=alpha
    )
    notes.of(reweighted)
    # The joint test alone can give a serious verdict, and its p-values are approximate.
    tests |= {"alpha": alpha / 2, "log_odds": log_odds}
    joint = notes.of(partial_r2_test(data, **tests, joint=True))
    with muted():
        alone = partial_r2_test(data, **tests)
    by, levels = [name for name in roles.concepts if name not in roles.groups], None
    if by:
        levels = notes.of(
            subgroups(data, **shared, by=by, threshold=threshold, alpha=alpha, **drawn)
        )
    return PredictionTests(joint, alone, reweighted, levels)
