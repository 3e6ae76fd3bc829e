"""What the bootstrap and the permutation test share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from icon_stats.core.decomposition import Decomposition
from icon_stats.core.moments import Moments
from icon_stats.core.span import Span
from icon_stats.core.threads import run_on_threads
from icon_stats.core.types import Floats
from icon_stats.inference.energy import Energy
from icon_stats.inference.kernel import Kernel

_ROUND_VALUES = 2**22  # multiplied by the layer at once
_ROUND_SIZE = 256
_BATCH_VALUES = 2**19  # worked on by one thread at once


@dataclass(frozen=True)
class FittedLayer:
    """A layer that has been decomposed, ready to be resampled."""

    span: Span
    moments: Moments
    fit: Decomposition
    energy: Energy
    kernel: Kernel


def generator(seed: int, stream: int, draw: int) -> np.random.Generator:
    """The random numbers of one draw: the same for every layer, batch size and thread count."""
    return np.random.default_rng([seed, stream, draw])


def resample(
    count: int,
    shape: tuple[int, int],
    kernel: Kernel,
    draw: Callable[[range], Floats],
    evaluate: Callable[[Floats, Floats], Floats],
) -> Iterator[Floats]:
    """Yield a statistic for each of `count` draws.

    `draw` makes an array of `shape` for each draw in a range. `evaluate` gets a batch of these and
    their products with the kernel. The kernel may have to read the whole layer, so it gets many
    batches at once.
    """
    values = max(shape[0] * shape[1], 1)
    per_round = min(max(_ROUND_VALUES // values, 1), _ROUND_SIZE)
    per_batch = min(max(_BATCH_VALUES // values, 1), _ROUND_SIZE // 4)
    for start in range(0, count, per_round):
        draws = range(start, min(start + per_round, count))
        batches = [draws[at : at + per_batch] for at in range(0, len(draws), per_batch)]
        drawn = list(run_on_threads(draw, batches))
        pairs = list(zip(drawn, kernel(drawn), strict=True))
        for statistics in list(run_on_threads(lambda pair: evaluate(*pair), pairs)):
            yield from statistics
