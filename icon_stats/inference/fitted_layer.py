"""What the bootstrap and the permutation test share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from icon_stats._util.threads import run_on_threads
from icon_stats.core.backward_selection import Selection
from icon_stats.core.chance import Dependence
from icon_stats.core.moments import Moments
from icon_stats.core.span import Span
from icon_stats.core.types import Floats, Indices
from icon_stats.inference.energy import Energy
from icon_stats.inference.kernel import Kernel

_ROUND_VALUES = 2**22  # multiplied by the layer at once
_ROUND_SIZE = 256
_BATCH_VALUES = 2**18  # worked on by one thread at once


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
    kernel: Kernel
    alone: Dependence
    selection: Selection | None = None


def resample(
    draws: Iterator[Indices],
    shape: tuple[int, int],
    kernel: Kernel,
    prepare: Callable[[Indices], Floats],
    evaluate: Callable[[Floats, Floats], Floats],
) -> Iterator[Floats]:
    """Yield a statistic for each draw.

    The draws are made one by one on this thread, so they depend on the seed alone. `prepare` makes
    an array of `shape` from each draw in a batch, and `evaluate` gets these and their products with
    the kernel. The kernel may have to read the whole layer, so it gets many batches at once.
    """
    values = max(shape[0] * shape[1], 1)
    per_round = min(max(_ROUND_VALUES // values, 1), _ROUND_SIZE)
    per_batch = min(max(_BATCH_VALUES // values, 1), _ROUND_SIZE // 2)
    while taken := list(islice(draws, per_round)):
        batches = np.array_split(np.array(taken), -(-len(taken) // per_batch))
        prepared = list(run_on_threads(prepare, batches))
        pairs = list(zip(prepared, kernel(prepared), strict=True))
        for statistics in list(run_on_threads(lambda pair: evaluate(*pair), pairs)):
            yield from statistics
