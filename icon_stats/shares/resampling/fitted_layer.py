"""What the bootstrap and the permutation test share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from icon_stats._util.threads import run_on_threads
from icon_stats.core.backward_selection import Selection
from icon_stats.core.chance import Dependence
from icon_stats.core.moments import Moments
from icon_stats.core.span import Span
from icon_stats.core.types import Floats, Indices
from icon_stats.shares.resampling.energy import Energy
from icon_stats.shares.resampling.kernel import Products

Result = TypeVar("Result")

_ROUND_VALUES = 2**22  # multiplied by the layer at once
_ROUND_SIZE = 256
_BATCH_VALUES = 2**17  # worked on by one thread at once


@dataclass(frozen=True)
class FittedLayer:
    """A layer that has been decomposed, ready to be resampled.

    `alone` is the dependence of the layer's own rows, and `selection` is set where concepts are
    selected.
    """

    span: Span
    moments: Moments
    dependence: Dependence
    energy: Energy
    alone: Dependence
    selection: Selection | None = None


def rounds(draws: Iterator[Indices], values: int) -> Iterator[Indices]:
    """The draws, stacked for each reading of the layer. One of them takes `values` numbers.

    They are made one by one on this thread, so they depend on the seed alone.
    """
    while taken := list(islice(draws, min(max(_ROUND_VALUES // max(values, 1), 1), _ROUND_SIZE))):
        yield np.array(taken)


def resample(
    draws: Iterator[Indices],
    shape: tuple[int, int],
    kernel: Products,
    prepare: Callable[[Indices], Floats],
    evaluate: Callable[[Floats, Floats], Result],
) -> Iterator[Result]:
    """Yield a result for each batch of draws.

    `prepare` makes an array of `shape` from each draw in a batch, and `evaluate` gets these and
    their products with the kernel. The kernel may have to read the whole layer, so it gets many
    batches at once.
    """
    values = max(shape[0] * shape[1], 1)
    per_batch = min(max(_BATCH_VALUES // values, 1), _ROUND_SIZE // 2)
    for taken in rounds(draws, values):
        prepared = list(run_on_threads(prepare, np.array_split(taken, -(-len(taken) // per_batch))))
        pairs = list(zip(prepared, kernel(prepared), strict=True))
        yield from list(run_on_threads(lambda pair: evaluate(pair[0], pair[1]()), pairs))
