"""A model's raw outputs as predictions of an outcome, and the paired change in a measure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax, stdtrit
from statsmodels.stats.proportion import proportion_confint

from icon_stats._util.arguments import check_between
from icon_stats._util.errors import InputError, Notes, arg, quoted, unknown_name
from icon_stats.core.types import Floats, Indices
from icon_stats.data.cohort import open_cohort, read_cohort
from icon_stats.data.concepts.screening import repeated_units
from icon_stats.data.ids import Labels, as_ids, index_ids, match, spelt_as
from icon_stats.data.joined import refuse_shuffled
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import class_name, class_names, sample_of
from icon_stats.data.tables.formats import as_column
from icon_stats.repair.runs import Run
from icon_stats.scoring.classes import positive_class
from icon_stats.scoring.metrics import METRIC_NAMES, Mean, Metric
from icon_stats.scoring.predictions import are_probabilities
from icon_stats.scoring.scorer import TESTED, Scorer

MEASURES = {"output": "output", "mean_output": "mean output", "flips": "flips", **METRIC_NAMES}
UNNAMED = "outcome"
_OF_DECISIONS = ("error", "sensitivity", "specificity", "ppv", "npv")
_FEW_UNITS, _MOST_CLASSES = 30, 20


class OutputReader:
    """Reads every run of a model as the `untouched` one is read.

    `given` holds the public function's arguments, and `asked` the metrics that it names.
    """

    def __init__(
        self, untouched: Run, ids: Any, given: Mapping[str, Any], asked: Sequence[str], notes: Notes
    ) -> None:
        (n, width), classes = untouched.values.shape, given["classes"]
        self._untouched, self._positive, self._notes = untouched, given["positive"], notes
        if (threshold := given.get("threshold")) is not None:
            threshold = check_between("threshold", threshold, -np.inf)
        self._threshold, self.units = threshold, _units(given, n, ids, notes)
        known = getattr(given["model"], "classes_", None) if classes is None else classes
        names = list(class_names(pd.Series(range(width) if known is None else known)))
        self._classes = names if len(names) > 1 else []
        if known is not None and untouched.are_scores and len(set(names)) != max(width, 2):
            raise InputError(f"{arg('classes')} must name {max(width, 2)} classes, in order.")
        self.sample, self._has_classes = None, bool(self._classes) or self._positive is not None
        if given["outcome"] is not None:
            outcome = _vector("outcome", given, n, ids, notes)
            as_classes = bool({*asked} - {"mae", "bias"}) and outcome.nunique() <= _MOST_CLASSES
            self.sample = sample = _sample(outcome, self._has_classes or as_classes, given, notes)
            self._has_classes = sample.outcome.codes is not None
            found = sorted(set(sample.classes)) if self._classes else []
            # Two values beside many columns are likelier one label of several than two classes.
            if not {*found} <= {*names} or (known is None and len(found) == 2 < width):
                raise InputError(
                    f"The outcome holds {quoted(found)}, and the output has {width} columns. Give "
                    f"{arg('classes')}, in their order, or make the model give one column."
                )
        elif asked:
            raise InputError(f"{quoted(asked)} needs the outcome. Give it too.")
        self._are_logits = self._has_classes and untouched.values.min() < 0
        if self._are_logits and untouched.are_scores:
            notes.add("The outputs are taken as logits.")
        if width == 1 and not (self._are_logits or are_probabilities(untouched.values[:, 0])):
            self._classes = self._classes[1:]  # Such a score says nothing of the other class.
        if self.sample is not None and self._has_classes and not self._classes:
            scored = self.scorer(untouched).scores("output")
            self._classes = list(scored.classes) if scored else []
            self._positive = scored.classes[0] if scored else self._positive

    def scorer(self, run: Run, name: str = "auc") -> Scorer:
        """Of the fold "output", in the form that the metric `name` takes."""
        assert self.sample is not None
        sample, positive, classes = self.sample, self._positive, self._classes
        if positive is None and len(classes) == 2 and name in TESTED and self._threshold is None:
            positive = classes[1]  # These metrics are the same for either class.
        # Far from zero, different logits round to the same probability.
        is_raw = name in ("auc", "auprc") and len(classes) <= 2
        values, cut = self._scores(run, is_raw) if self._has_classes else (run.values, None)
        columns = {f"output {label}": label for label in classes}
        decides = self._has_classes and run.calls is not None and cut is None
        if not run.are_scores or (decides and name in _OF_DECISIONS):
            values, columns = run.calls[:, None], {}
        kept = values[sample.cohort.positions].T
        frame = sample.table.assign(**dict(zip(columns or ["output"], kept, strict=True)))
        folds = {"output": {label: column for column, label in columns.items()}}
        # A changed model may well be wild or worse than chance, which is no fault of the input.
        notes, cohort = self._notes if run is self._untouched else Notes(), sample.cohort
        if run is not self._untouched and (self._are_logits or not self._has_classes):
            cohort = replace(cohort, options=replace(cohort.options, as_is=True))
        sample = replace(sample, cohort=replace(cohort, frame=frame), folds=folds, notes=notes)
        return Scorer(sample, positive, cut)

    def metrics(self, option: str, asked: Sequence[str], usual: Sequence[str]) -> list[str]:
        """The metrics that were `asked` for, checked, or else the `usual` ones that can be had."""
        if self.sample is None:
            return []
        scorer = self.scorer(self._untouched)
        if asked:
            untimed = tuple(name for name in METRIC_NAMES if name != "concordance")
            return [scorer.checked(option, name, untimed) for name in asked]
        offered = scorer.reported()
        if self._has_classes and self.decisions(self._untouched) is not None:
            offered += _OF_DECISIONS[: 3 if self.has_one_score else 1]
        if len({*self.sample.classes}) == 2 and not positive_class(self.sample, self._positive):
            offered = [name for name in offered if name in TESTED]
        return [name for name in usual if name in offered]

    def metric(self, name: str, run: Run) -> tuple[Metric, Indices]:
        """A measure of this run, and the units of the rows that it is on."""
        if name == "output":
            return Mean.of(np.abs(run.values - self._untouched.values).mean(axis=1)), self.units
        if name == "mean_output":
            values = run.values if run.values.shape[1] == 1 else self._scores(run)[0]
            return Mean.of(self._column(values)), self.units
        if name == "flips":
            flipped = self.decisions(run) != self.decisions(self._untouched)
            return Mean.of(flipped.reshape(len(flipped), -1).any(axis=1)), self.units
        scorer = self.scorer(run, name)
        return scorer("output", name).metric, self.units[scorer.sample.cohort.positions]

    def change(self, name: str, run: Run) -> dict[str, Any]:
        """A result's row. The interval comes from the change's slope in each unit's weight."""
        (old, units), (new, _) = self.metric(name, self._untouched), self.metric(name, run)
        before, after = (each.expand(np.ones(len(units))) for each in (old, new))
        units, pairs = np.unique(units, return_inverse=True)[1], after.growth + np.zeros(len(units))
        # As in the jackknife, a unit with many of an AUC's pairs has pulled the change towards it.
        rest = 1 - np.bincount(units, pairs) / max(after.mass, 1)
        sums = np.bincount(units, after.slopes - before.slopes) / rest.clip(0.5)
        change = after.value - before.value
        lower, upper = _interval(name, change, sums, after.mass, len(units))
        row = {"measure": name, "before": before.value, "after": after.value, "change": change}
        return row | {"lower": lower, "upper": upper}

    def decisions(self, run: Run) -> Any:
        """What the model decides for each row, or None if its output is just a number."""
        (values, cut), first = self._scores(run), self._scores(self._untouched)[0]
        if cut is not None:
            return self._column(values) > cut
        if self.sample is not None and not self._has_classes:
            return None
        if run.calls is not None:
            return run.calls
        if not are_probabilities(first.ravel()):
            return values.argmax(axis=1) if values.shape[1] > 1 else None
        is_softmax = values.shape[1] > 1 and are_probabilities(first)
        return values.argmax(axis=1) if is_softmax else values > 0.5

    @property
    def has_one_score(self) -> bool:
        """Whether one column of the output says it all."""
        named = self._positive is not None or self._untouched.values.shape[1] <= 2
        return named and self._untouched.are_scores

    def _scores(self, run: Run, raw: bool = False) -> tuple[Floats, float | None]:
        """A column for each class, and the threshold on their scale."""
        values, cut, is_single = run.values, self._threshold, run.values.shape[1] == 1
        if is_single and len(self._classes) == 2:
            values = np.c_[-values, values] / 2 if self._are_logits else np.c_[1 - values, values]
        if raw or not self._are_logits:
            return values, cut
        cut = expit(cut) if is_single and cut is not None else cut
        return softmax(values, axis=1) if values.shape[1] > 1 else expit(values), cut

    def _column(self, values: Floats) -> Floats:
        """That of the positive class."""
        if values.shape[1] == 1:
            return values[:, 0]
        if not self.has_one_score:
            raise InputError(f"{arg('threshold')} cuts one class's score. Give {arg('positive')}.")
        label = self._classes[-1] if self._positive is None else class_name(self._positive)
        if self.sample is not None:
            label = positive_class(self.sample, self._positive) or label
        if label not in self._classes:
            raise unknown_name("class", label, self._classes)
        return values[:, self._classes.index(label)]


def cells(row: Any) -> list[str]:
    """A result's row, for its summary."""
    is_distance = row["measure"] in ("output", "flips")
    ends = ["" if is_distance else f"{row[name]:.4g}" for name in ("before", "after")]
    change = "{change:.3g} ({lower:.3g} to {upper:.3g})".format_map(row)
    return [MEASURES[row["measure"]], *ends, change]


def _interval(name: str, change: float, sums: Any, mass: float, n: int) -> tuple[float, float]:
    count, squares = len(sums), sums @ sums
    variance = squares * count / (count - 1)
    # A change that rests on a few units has a variance with few degrees of freedom.
    spread = np.sum((sums**2 - squares / count) ** 2)
    t = stdtrit(min(count - 1, 2 * squares**2 / spread) if spread > 0 else count - 1, 0.975)
    if name == "flips":
        worth = change * (1 - change) / variance if variance > 1e-20 else count
        size = np.clip(worth, count, n) * (1.96 / stdtrit(count - 1, 0.975)) ** 2
        low, high = proportion_confint(change * size, size, method="wilson")
        return float(low), float(high)
    if name in _OF_DECISIONS:  # As if one more unit had changed each way (Bonett and Price, 2012).
        variance += 2 * (n / count / max(mass, 1)) ** 2
    half = t * np.sqrt(variance)
    if name == "output" and change > 0:
        return change * np.exp(-half / change), change * np.exp(half / change)
    return change - half, change + half


def _sample(outcome: pd.Series, as_classes: bool, given: Mapping[str, Any], notes: Notes) -> Any:
    name = getattr(given["outcome"], "name", None)
    name = name if isinstance(name, str) and not name.startswith("output") else UNNAMED
    options = TableOptions(na_values=given["na_values"], as_is=given["as_is"])
    table = open_cohort(pd.DataFrame({name: outcome.array}), options)
    cohort = read_cohort(table, options, notes, concepts=[name], factors=[name] * as_classes)
    instead = {"categorical": arg("positive"), "prediction": arg("classes")}
    instead |= {} if "threshold" in given else {"threshold": "the model's decisions"}
    return replace(sample_of(cohort, notes, name, {}, {}), instead=instead)


def _vector(option: str, given: Mapping[str, Any], n: int, ids: Any, notes: Notes) -> pd.Series:
    """One value for each row: joined on the labels if both sides have them, or else in order."""
    if isinstance(given[option], str):
        raise InputError(f"{arg(option)} takes a value for each row, not a column's name.")
    vector = as_column(given[option], option)
    labels = index_ids(vector.index, f"the index of {option}")
    if ids and labels:
        labels = spelt_as(labels, ids)
        if not set(ids).isdisjoint(labels) or vector.index.dtype.kind != "i" or vector.index.name:
            places = match(Labels(ids, "the data"), Labels(labels, option), "left", Notes())
            return vector.iloc[places]
        notes.add(f"The index of {option} holds none of the data's ids: it is matched by position.")
    elif all(isinstance(given[name], pd.Series | pd.DataFrame) for name in (option, "data")):
        refuse_shuffled(labels or (), option, "the data", 0)
        refuse_shuffled(ids or (), "the data", option, 0)
    if len(vector) != n:
        raise InputError(f"{option} has {len(vector):,} values for {n:,} rows. Give one for each.")
    return vector


def _units(given: Mapping[str, Any], n: int, ids: Any, notes: Notes) -> Indices:
    """Each row's cluster, numbered from 0."""
    units, data = np.arange(n), given["data"]
    if given["cluster"] is not None:
        people = as_ids(_vector("cluster", given, n, ids, notes), arg("cluster"), unique=False)
        units = np.unique(people, return_inverse=True)[1]
    elif isinstance(data, pd.DataFrame | pd.Series):
        for name, labels, shared in islice(repeated_units(pd.DataFrame(data), [], []), 1):
            if not TableOptions(as_is=given["as_is"]).is_real(name):
                units = pd.Series(labels).factorize()[0]
                notes.add(f"Rows with the same {shared} are taken as clusters.")
    what = "rows" if units.max() + 1 == n else "clusters"
    if units.max() < 1:
        raise InputError(f"An interval needs at least two {what}.")
    if units.max() + 1 < _FEW_UNITS:
        notes.warn(f"There are only {units.max() + 1} {what}, so the intervals may be too narrow.")
    return units
