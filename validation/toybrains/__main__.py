"""Train CNNs on ToyBrains, and measure how far each method lies from the causal truth."""

from itertools import product

import pandas as pd

from validation.toybrains import measures, results
from validation.toybrains.audit import Setting, audit
from validation.toybrains.graph import SCENARIOS
from validation.toybrains.network import Run
from validation.workspace import Workspace, make_parser


def _settings(qs: list[int], ns: list[int]) -> list[Setting]:
    sweeps = [*(Setting(q=q) for q in qs), *(Setting(n=n) for n in ns)]
    return [Setting(), Setting(with_causes=False), *sweeps]


def main() -> None:
    parser = make_parser("toybrains", __doc__)
    parser.add_argument(
        "--full", action="store_true", help="the paper's 90 networks, epochs and sweeps"
    )
    parser.add_argument("--only", choices=["baselines", "measures"], help="one of the parts")
    options = parser.parse_args()
    if options.quick and options.full:
        parser.error("choose --quick or --full")
    scenarios = range(len(SCENARIOS))
    if options.quick:
        runs = [Run(4, 32, 0, 2, n_train=3000, n_test=500, channels=4)]
        settings = _settings([100], [100])
    elif options.full:
        grid = product((512, 1024, 2048, 4096, 8192), scenarios, range(3))
        runs = [Run(scenario, width, seed, 100) for width, scenario, seed in grid]
        settings = _settings([5, 10, 15, 20, *range(40, 101, 10)], [50, 100, 250, 1000, 2500, 5000])
    else:
        runs = [Run(scenario, width, 0, 3) for width in (512, 2048) for scenario in scenarios]
        settings = _settings([5, 10, 100], [50, 100, 1000])
    space = Workspace.open("toybrains", options)
    if options.only != "measures":
        rows = pd.concat([audit(space, run, settings) for run in runs], ignore_index=True)
        results.write(space, rows)
    if options.only != "baselines":
        measures.write(space, runs)


if __name__ == "__main__":
    main()
