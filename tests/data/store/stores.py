"""The small store that these tests write, and those that releases wrote."""

import sys
from pathlib import Path

import numpy as np
import pytest

from icon_stats.data.store.writer import StoreWriter

VERSION_1, VERSION_2 = (Path(__file__).parent / f"store-v{number}" for number in (1, 2))
VALUES = np.random.default_rng(0).normal(size=(40, 3, 201)).astype(np.float32)
FLAT = VALUES.reshape(40, -1)
IDS = tuple(f"{row:03}é" for row in range(40))

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, limits or locks")


def write(out, values=VALUES, ids=IDS, step=7):
    with StoreWriter(out) as writer:
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            writer.append(
                {"z/wide": rows, "a": rows.reshape(len(rows), -1)[:, 0]},
                ids=ids and ids[start : start + step],
                gradients={"1": {"z/wide": rows[:, ::-1]}},
            )
        return writer.finish()


def listing(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}
