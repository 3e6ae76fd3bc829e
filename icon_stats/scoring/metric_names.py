"""The metrics of a prediction: each option's value, and its name for a reader."""

METRIC_NAMES = {
    "mae": "MAE",
    "error": "error rate",
    "auc": "AUC",
    "brier": "Brier score",
    "log_loss": "log loss",
    "concordance": "concordance",
    "bias": "bias",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "calibration_intercept": "calibration intercept",
    "calibration_slope": "calibration slope",
}
RANKINGS = ("auc", "concordance")
"""These compare pairs of rows, and are better when higher."""
