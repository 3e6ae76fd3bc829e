"""Experiments 2a, 2b and 2c, and the layer-wise figure."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

import icon_stats
from validation.methods import ICON, TRUTH, add_legend, draw_lines
from validation.skin.audit import METHODS, Study
from validation.skin.network import HEAD

SHORTCUT = 40


def by_rate(scores: dict[int, pd.DataFrame], artefact: str) -> pd.DataFrame:
    """Rates by (scale, layer, method). The true effect is a share, and is not normalised."""
    rows = {}
    for rate, table in scores.items():
        own = table.xs(artefact, level="concept")
        normalised = (own / table.groupby("method").sum()).loc[own.index.drop(TRUTH)]
        rows[rate] = pd.concat({"score": own.T.stack(), "normalised": normalised.T.stack()})
    return pd.DataFrame(rows).T


def _accuracy(study: Study, rates: Sequence[int]) -> pd.DataFrame:
    table = pd.DataFrame(
        [(study.accuracy(k, 0), study.accuracy(k, k)) for k in rates],
        pd.Index(rates, name="k"),
        ["clean", "with vignette"],
    )
    return table.assign(gain=table["with vignette"] - table["clean"])


def _layers_figure(study: Study) -> Figure:
    figure = Figure((11, 6.5), layout="constrained")
    for part, k in zip(figure.subfigures(2, squeeze=False).flat, (0, SHORTCUT), strict=True):
        scores, result = study.audit(k, SHORTCUT, all_layers=True)
        panels = {ICON: result.importance}
        for method in METHODS.values():
            table = scores.loc[[method]].droplevel(0)
            panels[method] = table.groupby(table.index.str.replace("_.*", "", regex=True)).sum()
        icon_stats.plots.side_by_side(
            {**panels, ICON: result},
            colors={"dx": "#0072b2", "vignette": "#e69f00", "age": "#009e73", "sex": "#cc79a7"},
            ax=part.subplots(1, len(panels), sharey=True),
        )
        part.suptitle(f"Trained with the vignette on {k}% of melanomas", fontweight="bold")
    return figure


def _rates_figure(experiments: dict[str, pd.DataFrame]) -> Figure:
    titles = {
        "2a": ("2a: a vignette never seen in training", "% of test melanomas with it"),
        "2b": ("2b: a timestamp never seen in training", "% of vignetted test images with it"),
        "2c": ("2c: a learned vignette", "% of training melanomas with it (k)"),
    }
    figure = Figure((10.5, 8), layout="constrained")
    axes = figure.subplots(3, 3, sharex="col")
    for (top, middle, bottom), (name, table) in zip(axes.T, experiments.items(), strict=True):
        draw_lines(top, table["normalised"]["L-1"])
        draw_lines(middle, table["normalised"]["logits"])
        draw_lines(bottom, table["score"]["logits"][[ICON, TRUTH]])
        top.set_title(titles[name][0], fontsize=11)
        bottom.set_xlabel(titles[name][1])
    labels = ("normalised score at L-1", "normalised score at the logits", "share of the logits")
    for row, label in zip(axes, labels, strict=True):
        row[0].set_ylabel(label)
        highest = max(ax.get_ylim()[1] for ax in row)
        for ax in row:
            ax.set_ylim(-0.03 * highest, highest)
    add_legend(figure, axes[0, 0], axes[2, 0])
    return figure


def run(study: Study, rates: Sequence[int]) -> None:
    """Run everything at these rates above zero, and write the tables and figures."""
    space, ks = study.space, [0, *rates]
    space.write_table("accuracy", "Balanced accuracy on the test split", _accuracy(study, ks))
    experiments = {
        "2a": by_rate({rate: study.audit(0, rate)[0] for rate in rates}, "vignette"),
        "2b": by_rate(
            {rate: study.audit(SHORTCUT, SHORTCUT, rate)[0] for rate in rates}, "timestamp"
        ),
        "2c": by_rate({k: study.audit(k, 10)[0] for k in ks}, "vignette"),
    }
    for name, table in experiments.items():
        by_layer = pd.concat({layer: table.xs(layer, axis=1, level=1) for layer in HEAD})
        space.write_table(name, f"Experiment {name}", by_layer.rename_axis(["layer", "rate"]))
    space.write_figure("rates", _rates_figure(experiments))
    space.write_figure("layers", _layers_figure(study))
