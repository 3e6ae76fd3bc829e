"""The figures behind `icon_stats.plots`."""
