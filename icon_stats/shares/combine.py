"""`combine`: several fits in one table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from icon_stats._util.errors import InputError
from icon_stats._util.spelling import call
from icon_stats.shares.combined import CombinedResults
from icon_stats.shares.result import IconResults
from icon_stats.shares.run_pairing import number_samples, require_alike, require_same_layers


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
    if not runs:
        raise InputError(f"There is nothing to combine. Give a list of what {call('fit')} returns.")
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
    if owner and not listed:
        raise InputError(f"The list of runs{owner} is empty.")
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
        notes.append(f"In {where}{f' (as in {first})' * (len(set(texts.values())) > 1)}: {text}")
    return tuple(notes)
