"""Writes what dcurves and scikit-survival find in cohort.csv to python.csv. Run it here."""


def main() -> None:
    import pandas as pd
    from dcurves import dca
    from sksurv.metrics import brier_score, cumulative_dynamic_auc
    from sksurv.util import Surv

    data = pd.read_csv("cohort.csv")
    # Off the risks' own thousandths, since dcurves treats a risk that equals the threshold.
    cuts, rows = [0.1005, 0.3005, 0.5005], []
    for case, options in {"binary": {}, "any": {"time": 4, "time_to_outcome_col": "time"}}.items():
        curve = dca(data.copy(), "any", ["risk"], thresholds=cuts, **options)
        curve = curve[curve["model"] == "risk"]
        rows += [(case, *pair) for pair in zip(cuts, curve["net_benefit"], strict=True)]
    # scikit-survival takes the weight just after a time, so tied censored times come later.
    times = Surv.from_arrays(data["any"] == 1, data["time"] + 0.01 * (1 - data["any"]))
    rows.append(("any", "auc", cumulative_dynamic_auc(times, times, data["risk"], 4)[1]))
    rows.append(("any", "brier", brier_score(times, times, 1 - data["risk"], 4)[1][0]))
    pd.DataFrame(rows, columns=["case", "name", "value"]).to_csv("python.csv", index=False)


if __name__ == "__main__":
    main()
