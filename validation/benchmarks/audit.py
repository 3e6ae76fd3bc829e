"""An audit's processor time and memory, and how they grow.

    python -m validation.benchmarks.audit [--beside FOLDER] [WORK ...]

FOLDER holds another version of the package, such as a checkout of a release. Each work runs once,
in a process of its own with one BLAS thread.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import icon_stats


def simulated(rows: int, concepts: int = 10, layers: bool = False):
    """Of each ten concepts, six are numbers, two have two levels, and the others 4 and 12."""
    rng = np.random.default_rng(0)
    ill = rng.random(rows) < 0.2
    values = rng.normal(size=(rows, concepts)) + 0.5 * ill[:, None]
    table = pd.DataFrame(values).add_prefix("concept ")
    for at, name in enumerate(table):
        if levels := {6: 2, 7: 2, 8: 4, 9: 12}.get(at % 10):
            table[name] = "level " + pd.qcut(table[name], levels, labels=False).astype(str)
    causes, found = np.c_[ill, values[:, :10:3], rng.exponential(size=(rows, 5))], {}
    for name in ("early", "middle", "late") if layers else ():
        drive = causes @ rng.normal(size=(10, 512)) + 2 * rng.normal(size=(rows, 512))
        found[name] = np.maximum(drive, 0).astype(np.float32)
    data = table.assign(ill=ill, p=expit(2 * ill + values[:, 0] + rng.normal(size=rows) - 2))
    return partial(icon_stats.audit, found or None, data, "ill", prediction="p", seed=0)


def chexnet():
    """In one call, or in one for each finding where a version takes a single outcome."""
    data = Path(os.environ.get("ICON_STATS_DATA") or Path(__file__).parents[3] / "shared" / "data")
    films = pd.read_csv(data / "chexnet" / "predictions.csv.gz").drop(columns="image")
    columns = {name.removeprefix("prob_"): name for name in films if name.startswith("prob_")}
    audit = partial(icon_stats.audit, None, cluster="patient", seed=0)
    if hasattr(icon_stats.Audit, "passed"):
        return partial(audit, films, list(columns), prediction=columns)
    concepts = ["patient", "age", "sex", "view", "followup"]
    return lambda: [audit(films[[*concepts, y, p]], y, prediction=p) for y, p in columns.items()]


COMPARED = {
    "layers": partial(simulated, 5000, layers=True),
    "predictions": partial(simulated, 5000),
    "chexnet": chexnet,
}
WORKS = COMPARED | {
    "20000-rows": partial(simulated, 20_000),
    "200000-rows": partial(simulated, 200_000),
    "100-concepts": partial(simulated, 20_000, 100),
}


def measured(work: str, package: Path) -> tuple[float, float]:
    """Seconds, and the process's peak in megabytes."""
    settings = os.environ | {"PYTHONPATH": str(package), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-P", __file__, "--here", work]
    found = subprocess.run(command, env=settings, stdout=subprocess.PIPE, text=True, check=True)
    seconds, peak = map(float, found.stdout.split())
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", default=list(WORKS), help=", ".join(WORKS))
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for work in options.works:
        if options.here:
            warnings.simplefilter("ignore", icon_stats.IconWarning)
            simulated(300)(n_boot=50)  # Imports are not the audit's work.
            call, start = WORKS[work](), time.process_time()
            call()
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(time.process_time() - start, peak)
            continue
        seconds, peak = measured(work, Path(__file__).parents[2])
        line = f"{work}: {seconds:.1f} s, {peak:,.0f} MB"
        if options.beside and work in COMPARED:
            other = measured(work, options.beside.resolve())[0]
            line += f"; beside it {other:.1f} s, {other / seconds:.1f} times as long"
        print(line, flush=True)


if __name__ == "__main__":
    main()
