"""`subgroups` beside fairlearn: ``python -m validation.benchmarks.subgroups``.

It needs ``pip install fairlearn``.
"""

import argparse

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from sklearn.metrics import roc_auc_score

import icon_stats
from validation.benchmarks.timing import fastest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=1000)
    n_boot = parser.parse_args().replicates
    rng = np.random.default_rng(0)
    ill = 1 * (rng.random(10_000) < 0.3)
    data = pd.DataFrame({"ill": ill, "score": ill + rng.normal(size=len(ill))})
    data["group"] = rng.choice(list("abcdefgh"), len(ill))
    found = {}

    def ours() -> None:
        roles = {"outcome": "ill", "prediction": "score", "by": "group"}
        table = icon_stats.subgroups(data, **roles, metrics="auc").to_frame()
        found["ours"] = table[["estimate", "lower", "upper"]].to_numpy()[1:]

    def theirs() -> None:
        columns = {
            "y_true": data["ill"],
            "y_pred": data["score"],
            "sensitive_features": data["group"],
        }
        frame = MetricFrame(
            metrics=roc_auc_score,
            **columns,
            n_boot=n_boot,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
        found["theirs"] = np.column_stack([frame.by_group, *frame.by_group_ci])

    (own,), (other,) = fastest(ours, repeats=3), fastest(theirs, repeats=1)
    gaps = np.abs(found["ours"] - found["theirs"]).max(axis=0)
    print(
        f"{own:.2f} s, and fairlearn's {n_boot:,} replicates {other:.1f} s: {other / own:.0f}x. "
        f"The estimates differ by {gaps[0]:.0e}, and the intervals' ends by {gaps[1:].max():.3f}."
    )


if __name__ == "__main__":
    main()
