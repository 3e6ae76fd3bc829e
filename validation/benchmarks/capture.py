"""The time to capture five layers into a store on disk, over that of the bare forward pass.

    python -m validation.benchmarks.capture [--repeats 5] [CASE ...]

The two are timed in turn. The capture includes its trial passes and the sync to disk.
"""

import argparse
import statistics
import tempfile
import time
from itertools import pairwise

import torch
from torch import nn

import icon_stats


def convolutional(axes: int, widths: list[int]) -> nn.Sequential:
    """Blocks of two convolutions that halve the image, then two dense layers."""
    conv, norm, pool, mean = (
        getattr(nn, f"{kind}{axes}d")
        for kind in ("Conv", "BatchNorm", "MaxPool", "AdaptiveAvgPool")
    )
    blocks = [
        nn.Sequential(
            *(conv(narrow, wide, 3, padding=1), norm(wide), nn.ReLU(inplace=True)),
            *(conv(wide, wide, 3, padding=1), norm(wide), nn.ReLU(inplace=True), pool(2)),
        )
        for narrow, wide in pairwise(widths)
    ]
    features = nn.Sequential(mean(1), nn.Flatten(), nn.Linear(widths[-1], 128), nn.ReLU())
    return nn.Sequential(*blocks, features, nn.Linear(128, 2))


def transformer() -> nn.Sequential:
    layers = (nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True) for _ in range(5))
    return nn.Sequential(*layers)


# A model with five children, the shape of its data, the batch size and the pooling.
CASES = {
    "2d": (lambda: convolutional(2, [3, 32, 64, 128]), (512, 3, 64, 64), 32, None),
    "2d-pooled": (lambda: convolutional(2, [3, 32, 64, 128]), (512, 3, 64, 64), 32, "spatial"),
    "3d": (lambda: convolutional(3, [1, 16, 32, 64]), (96, 1, 32, 32, 32), 2, None),
    "tokens": (transformer, (384, 64, 256), 32, None),
    "tokens-pooled": (transformer, (384, 64, 256), 32, "tokens"),
}


def measure(name: str, repeats: int) -> None:
    build, shape, batch_size, pool = CASES[name]
    model, data = build().eval(), torch.randn(shape)
    icon_stats.capture(model, data[: 2 * batch_size], "*", batch_size=batch_size, pool=pool)
    bare, captured = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        with torch.inference_mode():
            for batch in data.split(batch_size):
                model(batch)
        bare.append(time.perf_counter() - start)
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            store = icon_stats.capture(model, data, "*", batch_size=batch_size, pool=pool, out=out)
            captured.append(time.perf_counter() - start)
            megabytes = sum(4e-6 * layer.n_rows * layer.n_columns for layer in store.values())
    ratios = [one / other for one, other in zip(captured, bare, strict=True)]
    print(
        f"{name:14} {len(store)} layers, {megabytes:4.0f} MB   bare {statistics.median(bare):.2f} s"
        f"   ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    torch.manual_seed(0)
    for name in options.cases or CASES:
        measure(name, options.repeats)


if __name__ == "__main__":
    main()
