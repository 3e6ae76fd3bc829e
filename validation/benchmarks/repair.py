"""The speed and memory of `erase`, `explore`, `intervene` and `find_leaks`. Linux only.

OMP_NUM_THREADS=1 python -m validation.benchmarks.repair [leace explore wide intervene leaks]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import icon_stats
from validation.benchmarks.fit import cohort
from validation.benchmarks.store import measure, write

_WIDE_ROWS = 2000


def _best(*calls: Callable[[], object], repeats: int) -> list[float]:
    """Each call's least processor time. They take turns."""

    def once(call: Callable[[], object]) -> float:
        start = time.process_time()
        call()
        return time.process_time() - start

    return list(np.min([[once(call) for call in calls] for _ in range(repeats)], axis=0))


def leace() -> None:
    import torch
    from concept_erasure import LeaceEraser

    layer, table = cohort(2000, 4096)
    tensors = torch.from_numpy(layer), torch.tensor(table[["c0"]].to_numpy(np.float32))
    ours, theirs = _best(
        lambda: icon_stats.erase(layer, table, "c0"), lambda: LeaceEraser.fit(*tensors), repeats=2
    )
    print(
        f"2,000 x 4,096: erase {ours:.2f} s, LeaceEraser.fit {theirs:.1f} s: {theirs / ours:.0f}x"
    )


def explore() -> None:
    import torch

    layer, table = cohort(5000, 16_384)
    store = icon_stats.capture(torch.nn.Identity(), layer, "output", batch_size=500)
    for name, source in {"array": layer, "store": store}.items():
        for count in (50, 3):
            concepts = table.iloc[:, -count:]
            plain, ours = _best(
                lambda: icon_stats.fit(source, concepts),  # noqa: B023
                lambda: icon_stats.explore(source, concepts, seed=0),  # noqa: B023
                repeats=3,
            )
            print(
                f"5,000 x 16,384 {name}, {count} concepts: fit {plain:.2f} s, "
                f"explore {ours:.2f} s: {ours / plain:.1f} fits"
            )


def _wide_step(folder: Path, step: str) -> float:
    random, start = np.random.default_rng(0), time.process_time()
    sites = random.choice(list("abcde"), _WIDE_ROWS)
    table = pd.DataFrame({"site": sites, "age": random.normal(size=_WIDE_ROWS)})
    if step == "erase":
        icon_stats.erase(folder / "store", table, "site", keep="age").save(folder / "eraser")
    elif step == "transform":
        icon_stats.load(folder / "eraser").transform(folder / "store", out=folder / "erased")
    else:
        icon_stats.explore(folder / "store", table, seed=0)
    return time.process_time() - start


def wide() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure("write 2,000 x 200,000", write, Path(folder) / "store", _WIDE_ROWS)
        for step in ("erase", "transform", "explore"):
            measure(step, _wide_step, Path(folder), step)


def intervene() -> None:
    import torch

    from validation.skin.network import build
    from validation.training import predict

    model, images = build(), torch.randint(256, (2264, 48, 64, 3), dtype=torch.uint8)
    outcome = np.arange(len(images)) % 7
    bare, ours = _best(
        lambda: [predict(model, each, 32) for each in (images, images // 2)],
        lambda: icon_stats.intervene(model, images, lambda batch: batch // 2, outcome),
        repeats=4,
    )
    print(f"The skin study's network: two passes {bare:.2f} s, intervene {ours / bare:.2f} times")


def _embeddings(folder: Path) -> float:
    import torch

    start = time.process_time()
    train, test = torch.randn(120_000, 768, generator=torch.manual_seed(0)).split(100_000)
    test[:100] = train[:100] + 0.3 * test[:100]
    for name, rows in {"train": train, "test": test}.items():
        icon_stats.capture(torch.nn.Identity(), rows, "output", out=folder / name, batch_size=4000)
    return time.process_time() - start


def _search(folder: Path) -> float:
    start = time.process_time()
    print(icon_stats.find_leaks(folder / "train", folder / "test").finding)
    return time.process_time() - start


def leaks() -> None:
    with tempfile.TemporaryDirectory() as folder:
        measure("write 100,000 and 20,000 x 768, with 100 leaks", _embeddings, Path(folder))
        measure("find_leaks", _search, Path(folder))


if __name__ == "__main__":
    for part in (leace, explore, wide, intervene, leaks):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
