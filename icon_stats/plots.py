"""Figures of results. Each function returns a matplotlib figure, and takes ``ax``."""

from icon_stats.report.figures.associations import associations
from icon_stats.report.figures.bars import shares, side_by_side
from icon_stats.report.figures.estimates import across_layers, intervals
from icon_stats.report.figures.ood_panels import ood, ood_sets

__all__ = [
    "across_layers",
    "associations",
    "intervals",
    "ood",
    "ood_sets",
    "shares",
    "side_by_side",
]
