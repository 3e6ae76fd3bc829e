"""`combine`, which puts several fits in one table, and its result."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icon_stats._util.arguments import check_choice
from icon_stats._util.errors import InputError, arg, call, unknown_name, unmarked
from icon_stats.core.decomposition import MEASURES
from icon_stats.core.types import Floats, Indices
from icon_stats.results.base import Results
from icon_stats.shares import record as cells
from icon_stats.shares.record import Measure
from icon_stats.shares.resampling.intervals import Resampled, average, between_runs
from icon_stats.shares.result import IconResults
from icon_stats.shares.run_pairing import number_samples, require_alike, require_same_layers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from icon_stats.display.text import Summary


_Columns = Mapping[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class CombinedResults(Results):
    """The mean shares of several runs, such as folds or seeds, for one model or several.

    Tables have a row for each concept and a column for each layer. With named models, the model
    is the outer level of the columns, and of the rows in `conf_int`, `spread` and `to_frame`.

    Attributes
    ----------
    notes : tuple of str
    """

    _fits: tuple[IconResults, ...]
    _models: tuple[str, ...] | None  # of each fit
    _samples: tuple[int, ...] | None  # numbers the fits' sets of rows, if there are intervals
    notes: tuple[str, ...]

    @property
    def models(self) -> tuple[str, ...]:
        """The models' names. None were given if it is empty."""
        return tuple(dict.fromkeys(self._models or ()))

    @property
    def runs(self) -> pd.DataFrame:
        """Each run's ``model``, ``nobs`` and ``rows``, which is equal for the same rows."""
        rows = self._samples and [sample + 1 for sample in self._samples]
        columns = {"model": self._models, "nobs": [fit.nobs for fit in self._fits], "rows": rows}
        return pd.DataFrame({name: values for name, values in columns.items() if values})

    @property
    def outcome(self) -> str | None:
        """The name of the concept that is the outcome."""
        return self._fits[0].outcome

    @property
    def n_boot(self) -> int:
        """The number of bootstrap replicates that every run has."""
        return min(fit.n_boot for fit in self._fits)

    @property
    def importance(self) -> pd.DataFrame:
        """The mean of the runs' shares."""
        return self._table("importance")

    @property
    def direct(self) -> pd.DataFrame:
        """The mean of the runs' direct shares."""
        return self._table("direct")

    @property
    def unique(self) -> pd.DataFrame:
        """The mean of what each concept explains beyond the others."""
        return self._table("unique")

    @property
    def marginal(self) -> pd.DataFrame:
        """The mean of what each concept explains alone."""
        return self._table("marginal")

    @property
    def unexplained(self) -> "pd.Series[float]":
        """The mean share of each layer that no concept explains."""
        return (1 - self.importance.sum()).clip(lower=0).rename("unexplained")

    def model(self, name: str) -> "CombinedResults":
        """The runs of one model alone."""
        places = self._places(name)
        samples = self._samples and tuple(self._samples[at] for at in places)
        return CombinedResults(tuple(self._fits[at] for at in places), None, samples, self.notes)

    def spread(self, *, of: Measure = "importance") -> pd.DataFrame:
        """The runs' ``mean``, standard deviation ``sd``, ``min`` and ``max``."""
        return self._tidy(lambda model: model._spread(of))

    def conf_int(self, alpha: float = 0.05, *, of: Measure = "importance") -> pd.DataFrame:
        """Intervals for the mean of these very runs in the population, as in `IconResults`.

        They cover the sampling of rows. What another training would give shows in `spread`.
        """
        return self._tidy(lambda model: cells.bounds(model._resampled(of), alpha=alpha))

    def difference(
        self, first: str, second: str, *, alpha: float = 0.05, of: Measure = "importance"
    ) -> pd.DataFrame:
        """One model's mean shares less another's, in the layers whose names they share.

        The interval covers the sampling of rows and, where a model has several runs, their spread.

        Parameters
        ----------
        first, second : str
            The models' names.
        alpha, of
            As in `conf_int`. Runs on the same rows are paired, which narrows the interval.

        Returns
        -------
        DataFrame
            ``estimate``, ``lower`` and ``upper`` by layer and concept.
        """
        one, other = self.model(first), self.model(second)
        layers = one._layers().intersection(other._layers(), sort=False)
        if layers.empty:
            raise InputError(
                f"The models {first!r} and {second!r} have no layer name in common. Give the "
                "layers to compare the same name in both fits."
            )
        concepts, alpha = one._concepts(), cells.checked_alpha(alpha)
        a, b = (model._resampled(of, concepts, layers) for model in (one, other))
        gaps = [a.less((k, at), b, (k, at), alpha) for k, at in np.ndindex(a.estimate.shape)]
        gap, lower, upper = np.reshape(np.transpose(gaps), (3, *a.estimate.shape))
        runs = [model._values(of, concepts, layers) for model in (one, other)]
        own, theirs = one._samples or (), other._samples or ()
        if sorted(own) == sorted({*theirs}) and len(runs[0]) == len(runs[1]):
            # Fold by fold, the luck of the rows cancels.
            runs = [runs[0][np.argsort(own)] - runs[1][np.argsort(theirs)]]
        margin = between_runs(runs, alpha)
        limits = [gap - np.hypot(gap - lower, margin), gap + np.hypot(upper - gap, margin)]
        lower, upper = np.clip(limits, -a.most, a.most)
        return cells.tidy({"estimate": gap, "lower": lower, "upper": upper}, layers, concepts)

    def to_frame(self) -> pd.DataFrame:
        """One row for each layer and concept: the mean shares, their spread and their intervals."""
        return self._tidy(lambda model: model._columns()).reset_index()

    def summary(
        self, *, layers: str | Sequence[str] | None = None, alpha: float = 0.05
    ) -> "Summary":
        """The result for reading. `layers` get a table each: by default, each model's last."""
        from icon_stats.shares.summary import summarise_runs

        return summarise_runs(self, [layers] if isinstance(layers, str) else layers, alpha)

    def plot(self, **options: Any) -> "Figure":
        """Stacked bars of the mean shares, a panel for each model. See `plots.shares`."""
        from icon_stats.shares.bars import shares

        return shares(self, **options)

    def _places(self, model: str) -> list[int]:
        if not self._models:
            raise InputError(f"No models were named. Give {call('combine')} the runs by name.")
        if str(model) not in self._models:
            raise unknown_name("model", model, self.models)
        return [at for at, name in enumerate(self._models) if name == str(model)]

    def _concepts(self) -> pd.Index:
        return self._fits[0].importance.index

    def _layers(self) -> pd.Index:
        return self._fits[0].importance.columns

    def _table(self, of: str) -> pd.DataFrame:
        if self.models:
            tables = {name: self.model(name)._table(of) for name in self.models}
            return pd.concat(tables, axis=1, names=["model"])
        concepts = self._concepts()
        return pd.DataFrame(
            self._values(of).mean(axis=0)[: len(concepts)], concepts, self._layers()
        )

    def _tidy(self, columns: Callable[["CombinedResults"], _Columns]) -> pd.DataFrame:
        if self.models:
            tables = {name: self.model(name)._tidy(columns) for name in self.models}
            return cells.stacked(tables, "model")
        return cells.tidy(columns(self), self._layers(), self._concepts())

    def _spread(self, of: str) -> dict[str, Floats]:
        values = self._values(of)
        sd = values.std(axis=0, ddof=1) if len(values) > 1 else values[0] * np.nan
        return {"mean": values.mean(0), "sd": sd, "min": values.min(0), "max": values.max(0)}

    def _columns(self) -> _Columns:
        columns = {}
        for of in MEASURES:
            prefix, spread = "" if of == "importance" else f"{of}_", self._spread(of)
            columns[of] = spread.pop("mean")
            columns |= cells.bounds(self._resampled(of), prefix) if self.n_boot else {}
            columns |= {prefix + name: spread[name] for name in (["sd"] if prefix else spread)}
        return columns

    def _values(self, of: str, *names: pd.Index) -> Floats:
        """Each run's estimates in the first run's order, shape (runs, concepts, layers)."""
        check_choice("of", of, MEASURES)
        names = names or (self._concepts(), self._layers())
        return np.array([fit._values(of)[np.ix_(*_order(fit, of, *names))] for fit in self._fits])

    def _resampled(self, of: str, *names: pd.Index) -> Resampled:
        if self._samples is None:
            raise cells.NotComputedError(
                f"There are no intervals. Fit every run with {arg('n_boot', 1000)}."
            )
        names = names or (self._concepts(), self._layers())
        runs = []
        for fit, sample in zip(self._fits, self._samples, strict=True):
            # Runs on different rows may share a seed. Each set of rows gets an order of its own.
            replicates = np.random.default_rng(sample).permutation(self.n_boot)
            runs.append(fit._resampled(of).rearranged(replicates, *_order(fit, of, *names)))
        return average(runs, self._samples)


def _order(fit: IconResults, of: str, concepts: pd.Index, layers: pd.Index) -> list[Indices]:
    """Where the fit holds these concepts, then any unexplained share, and these layers."""
    own = fit.importance
    places = [*own.index.get_indexer(concepts), *[len(concepts)] * (of == "importance")]
    return [np.array(places), own.columns.get_indexer(layers)]


def combine(
    results: Sequence[IconResults] | Mapping[str, IconResults | Sequence[IconResults]],
) -> CombinedResults:
    """Average the fits of several folds or seeds, and compare models.

    Runs count equally. Those on the same rows are paired, and need the same ``seed``; those on
    different rows are independent. Runs that share only some rows are refused.

    Parameters
    ----------
    results : list of IconResults, or mapping of a model's name to one or a list
        With the same concepts and options. Intervals need the same ``n_boot`` in all.

    Returns
    -------
    CombinedResults

    Examples
    --------
    Two models on the same people, of which only the second reads the site.

    >>> import numpy as np, icon_stats
    >>> age, site, noise = np.random.default_rng(0).normal(size=(3, 1000))
    >>> table = {"age": age, "site": site}
    >>> outputs = {"plain": age + noise, "biased": age + site + noise}
    >>> fits = {k: icon_stats.fit(v, table, n_boot=200, seed=0) for k, v in outputs.items()}
    >>> gap = icon_stats.combine(fits).difference("biased", "plain").loc["layer", "site"]
    >>> bool(gap["lower"] > 0.2)
    True
    """
    if isinstance(results, Mapping):
        models = {str(name): _named(fits, f" of {str(name)!r}") for name, fits in results.items()}
    else:
        models = {"": _named(results, "")}
    runs = {name: fit for own in models.values() for name, fit in own.items()}
    if not runs or not all(models.values()):
        raise InputError(
            f"There is nothing to combine. Give each model what {call('fit')} returns."
        )
    require_alike(runs)
    for own in models.values():
        require_same_layers(own)
    fits = tuple(runs.values())
    owners = tuple(model for model, own in models.items() for _ in own)
    return CombinedResults(
        fits,
        owners if isinstance(results, Mapping) else None,
        number_samples(runs) if fits[0].n_boot else None,
        _gathered_notes(runs),
    )


def _named(fits: Any, owner: str) -> dict[str, IconResults]:
    listed = list(fits) if isinstance(fits, Iterable) and not isinstance(fits, str) else [fits]
    named = {f"run {at}{owner}": fit for at, fit in enumerate(listed, 1)}
    for name, fit in named.items():
        if not isinstance(fit, IconResults):
            raise InputError(
                f"{call('combine')} takes what {call('fit')} or {call('load')} returns, and {name} "
                f"is a {type(fit).__name__}."
            )
    return named


def _gathered_notes(runs: Mapping[str, IconResults]) -> tuple[str, ...]:
    """The runs' notes. Of those that differ only in their figures, the first stands for all."""
    alike: dict[frozenset[str], dict[str, str]] = {}
    for name, fit in runs.items():
        for text in fit.notes:
            alike.setdefault(frozenset(re.findall(r"'[^']*'|[a-z]+", text)), {})[name] = text
    notes = []
    for texts in alike.values():
        (first, text), *_ = texts.items()
        where = "every run" if len(texts) == len(runs) else ", ".join(texts)
        where += f" (as in {first})" * (len(set(texts.values())) > 1)
        notes.append(unmarked(f"In {where}: {getattr(text, 'marked', text)}"))
    return tuple(notes)
