"""Figures of results. Each function returns a matplotlib figure, and takes ``ax``."""

from icon_stats.inspection.figure import associations
from icon_stats.reliance.figures import ood, ood_sets
from icon_stats.shares.bars import shares, side_by_side
from icon_stats.shares.interval_figures import across_layers, intervals

__all__ = [
    "across_layers",
    "associations",
    "intervals",
    "ood",
    "ood_sets",
    "shares",
    "side_by_side",
]
