"""`intervene`: what an edit of its inputs does to a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from icon_stats._util.errors import InputError, arg, warned
from icon_stats.data.options import MissingCodes, Names
from icon_stats.data.tables.source import as_names
from icon_stats.display.text import Summary, TextTable
from icon_stats.networks.network import Forward
from icon_stats.networks.pictures import Preprocess
from icon_stats.networks.pooling import TokenMask
from icon_stats.repair.measures import MEASURES, OutputReader, cells
from icon_stats.repair.runs import FunctionRunner, NetworkRunner, is_network
from icon_stats.results.base import Results
from icon_stats.scoring.metrics import METRIC_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_USUAL = ("mae", "bias", "auc", "error", "sensitivity", "specificity")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Intervention(Results):
    """What editing its inputs does to a model. `intervene` returns one.

    Attributes
    ----------
    output_sd : float
        The untouched output's standard deviation, averaged over its columns.
    nobs : int
        The rows.
    notes : tuple of str
        Every remark and warning about the data.

    Examples
    --------
    >>> import numpy as np, icon_stats
    >>> doses = np.arange(100.0)
    >>> print(icon_stats.intervene(np.sqrt, doses, {"doubled": 2 * doses}).finding)
    With the edit 'doubled', the output moves by 2.74 on average (its SD is 2.4).
    """

    _table: pd.DataFrame
    output_sd: float
    nobs: int
    notes: tuple[str, ...]

    @property
    def finding(self) -> str:
        """A sentence for each edit: the output, the decisions and the first metric."""
        sentences = []
        for edit, rows in self._table.groupby("edit", sort=False):
            found = rows.set_index("measure")
            moved = (
                f"by {found['change']['output']:.3g} on average (its SD is {self.output_sd:.3g})"
            )
            parts = [f"With the edit {edit!r}, the output moves {moved}"]
            if "flips" in found.index:
                parts.append("{change:.1%} of decisions flip".format_map(found.loc["flips"]))
            for name in [name for name in found.index if name in METRIC_NAMES][:1]:
                text = (
                    "{before:.3g} to {after:.3g} (95% interval of the change {lower:.2g} to "
                    "{upper:.2g})"
                )
                parts.append(f"the {MEASURES[name]} goes from {text.format_map(found.loc[name])}")
            sentences.append("; ".join(parts) + ".")
        return " ".join(sentences)

    def to_frame(self) -> pd.DataFrame:
        """A row for each ``edit`` and ``measure``, with a 95% interval of the ``change``.

        ``"output"`` is the mean absolute distance from the untouched output, and ``"flips"`` the
        share of decisions that differ. ``"mean_output"`` gives the direction: it is the mean of the
        only output, or of the positive class's probability. The others are metrics.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """A table of changes for each edit."""
        headers = ["", "Before", "After", "Change (95% interval)"]
        tables = [
            TextTable([cells(row) for row in rows.to_dict("records")], headers, title=f"{edit}")
            for edit, rows in self._table.groupby("edit", sort=False)
        ]
        guide = [
            self.finding,
            f"Each of {self.nobs:,} rows is compared with itself, so a change shows that the model "
            "uses what was edited. That is the concept only if the edit is realistic and alters "
            "nothing else. Output: how far it moves. Flips: the share of decisions that change.",
        ]
        return Summary(tables, self.notes, guide=guide)

    def plot(self, *, ax: "Axes | Sequence[Axes] | None" = None) -> "Figure":
        """A panel for each measure, with each edit's change and its interval."""
        from icon_stats.repair.figures import changes

        table = self._table.assign(label=self._table["edit"])
        return changes(table, "Changes, with 95% intervals", ax)


def intervene(
    model: Any,
    data: Any,
    edit: Any,
    outcome: ArrayLike | None = None,
    *,
    metrics: Names | None = None,
    threshold: float | None = None,
    cluster: ArrayLike | None = None,
    classes: Sequence[Any] | None = None,
    positive: object = None,
    output: str | None = None,
    ids: Iterable[object] | str | None = None,
    batch_size: int | None = None,
    preprocess: Preprocess = None,
    token_mask: TokenMask = None,
    forward: Forward | None = None,
    na_values: MissingCodes = None,
    as_is: Names | bool = (),
) -> Intervention:
    """Run a model with and without an edit of its inputs, and measure what changes.

    Parameters
    ----------
    model : PyTorch model, estimator or function
    data
        Its inputs: for PyTorch in any form that `capture` takes, or else as ``predict`` does.
    edit : function, edited data, or mapping of names to either
        A function gets a copy of a batch of inputs (for PyTorch as tensors, or else all rows), and
        returns the edited batch or changes it in place. Every row must keep its place.
    outcome : vector, optional
        Each row's true value or class. A Series is joined on its index if the data have ids.
    metrics : str or list of str, optional
        As in `subgroups`. By default the MAE and bias, or the AUC, error rate, sensitivity and
        specificity.
    threshold : float, optional
        Where a single output, or the positive class's probability, becomes a decision. By default
        a classifier's own rule, the likeliest class, 0.5 for a probability or 0 for a logit.
    cluster, classes, positive, output, ids, batch_size, preprocess, token_mask, forward
        As in `erasure_test`.
    na_values, as_is
        As in `fit`, for the outcome.

    Returns
    -------
    Intervention

    Examples
    --------
    The model adds a mark in the second column to its risk.

    >>> import numpy as np, icon_stats
    >>> inputs = np.c_[np.linspace(0, 0.6, 200), np.zeros(200)]
    >>> model = lambda x: x[:, 0] + 0.3 * x[:, 1]
    >>> result = icon_stats.intervene(model, inputs, lambda x: x + [0, 1])
    >>> result.to_frame().set_index("measure")["change"].round(2).to_dict()
    {'output': 0.3, 'mean_output': 0.3, 'flips': 0.5}
    """
    given, asked = dict(locals()), as_names(metrics or (), "metrics")
    edits = edit if isinstance(edit, Mapping) else {"edit": edit}
    if isinstance(data, Mapping) and edits.keys() <= data.keys():
        # These are some of the model's inputs, unless they are functions that share their names.
        edits = edits if any(map(callable, edits.values())) else {"edit": {**data, **edits}}
    if not edits or any(each is None for each in edits.values()):
        raise InputError(f"{arg('edit')} must be a function of a batch, or the edited data.")
    with warned() as notes:
        arguments = model, data, given
        run = NetworkRunner(*arguments, notes) if is_network(model) else FunctionRunner(*arguments)
        untouched = run()
        reader = OutputReader(untouched, run.ids, given, asked, notes)
        sd = untouched.values.std(axis=0)
        names = ["output", *["mean_output"] * reader.has_one_score]
        if reader.decisions(untouched) is not None:
            names.append("flips")
        elif outcome is None:
            notes.add(f"To count the decisions that flip, give {arg('threshold')}.")
        names, table = names + reader.metrics("metrics", asked, _USUAL), []
        for label, each in edits.items():
            edited = run(each)
            if edited.values.shape != untouched.values.shape:
                raise InputError(f"The edit {label!r} changes the shape of the model's output.")
            if np.allclose(edited.values, untouched.values, 1e-4, 1e-4 * sd) and run.is_idle(each):
                raise InputError(
                    f"The edit {label!r} leaves the data as they were, so it would show nothing. "
                    "Check that it returns the edited batch."
                )
            table += [{"edit": str(label), **reader.change(name, edited)} for name in names]
        return Intervention(
            _table=pd.DataFrame(table),
            output_sd=float(sd.mean()),
            nobs=len(reader.units),
            notes=notes.texts(),
        )
