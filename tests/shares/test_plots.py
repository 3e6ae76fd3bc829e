import io
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb

import icon_stats
from icon_stats import IconError, plots
from icon_stats.display import labels, palette
from tests.layout import drawn_texts, layout_faults

CASES = [(3, 1, True), (3, 20, False), (60, 1, False), (60, 20, True)]


def legend_of(figure):
    """Each legend entry's text, and its handle."""
    (legend,) = figure.legends
    return {t.get_text(): h for t, h in zip(legend.texts, legend.legend_handles, strict=True)}


def bar(ax, row):
    """The (colour, hatch) and length of each segment of a bar, left to right."""
    blocks = [p for p in ax.patches if p.get_y() < row < p.get_y() + p.get_height()]
    starts = [block.get_x() for block in blocks]
    np.testing.assert_allclose(starts[1:], np.cumsum([b.get_width() for b in blocks])[:-1])
    return [(look(block), block.get_width()) for block in blocks]


def look(patch):
    return to_hex(patch.get_facecolor()), patch.get_hatch() or ""


def captions(figure, ax, row):
    boxed = [t for t in drawn_texts(figure) if isinstance(t, labels.BoxedText) and t.axes is ax]
    return [text.get_text() for text in boxed if text.get_position()[1] == row]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("draw", [plots.shares, plots.intervals, plots.across_layers])
def test_nothing_overlaps_or_is_cut_off(make_fit, draw, case):
    assert layout_faults(draw(make_fit(*case, n_boot=20))) == []


@pytest.mark.parametrize("case", [CASES[0], CASES[3]])
def test_panels_and_maps_are_clean(make_fit, make_data, case):
    result = make_fit(*case, n_boot=20)
    title = "a model whose $name$ is much longer than any panel could be wide " * 2
    panels = {title: result, "marginal": result.marginal.iloc[:, :2]}
    assert layout_faults(plots.side_by_side(panels)) == []
    assert layout_faults(plots.associations(make_data(*case)[1].corr())) == []


def test_bars_are_the_shares_with_the_input_at_the_bottom(make_fit):
    result = make_fit(3, 2)
    figure = result.plot()
    (ax,) = figure.axes
    names = {look(handle): name for name, handle in legend_of(figure).items()}
    assert not ax.yaxis_inverted()
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["layer0", "layer1"]
    for row, layer in enumerate(result.importance):
        expected = {**result.importance[layer], "unexplained": result.unexplained[layer]}
        assert {names[style]: length for style, length in bar(ax, row)} == pytest.approx(expected)
        assert bar(ax, row)[-1][0] == ("#dddddd", "")


def test_every_share_above_five_percent_is_labelled_and_never_merged(make_fit):
    result = make_fit(60, 20, True, n_boot=20)
    figure = plots.shares(result)
    (ax,) = figure.axes
    large = (result.importance > 0.05).any(axis=1)
    assert large.sum() > 9
    assert f"{60 - large.sum()} other concepts" in legend_of(figure)
    assert len({look(handle) for handle in legend_of(figure).values()}) == large.sum() + 2
    for row in (0, 19):
        lengths = [length for _, length in bar(ax, row)]
        assert sum(lengths) == pytest.approx(1)
        shown = [text.split()[-1] for text in captions(figure, ax, row)]
        assert shown == [f"{length:.0%}" for length in lengths if length > 0.05]


def test_categories_colour_their_concepts_which_stay_named(make_fit):
    result = make_fit(60, 1, False, n_boot=20)
    share = result.importance["layer0"]
    figure = plots.shares(result, categories={"first": list(share.index[:7]), "last": "concept 59"})
    (ax,) = figure.axes
    legend = legend_of(figure)
    first = sum(length for style, length in bar(ax, 0) if style == look(legend["first"]))
    assert first == pytest.approx(share.iloc[:7].sum())
    letters = dict(entry.split(": ") for entry in legend if ": " in entry)
    heads = [text.split("\n")[0] for text in captions(figure, ax, 0)]
    assert letters
    assert set(share.index[share > 0.05]) <= {letters.get(head, head) for head in heads}
    assert layout_faults(figure) == []


def test_a_concept_keeps_its_colour_across_panels_and_figures(make_fit):
    result = make_fit(60, 1, False, n_boot=20)
    alone = legend_of(plots.shares(result))
    other = pd.DataFrame({"layer0": {"concept 50": 3.0, "concept 2": 1.0}})
    figure = plots.side_by_side({"fit": result, "other": other})
    beside, lines = legend_of(figure), legend_of(plots.across_layers(result))
    named = [name for name in alone if name.startswith("concept")]
    assert len(named) > 3
    for name in named:
        assert look(beside[name]) == look(alone[name])
        assert lines[name].get_color() == look(alone[name])[0]
    expected = {look(beside["concept 50"]): 0.75, look(beside["concept 2"]): 0.25}
    assert dict(bar(figure.axes[1], 0)) == expected


def test_own_colours_top_and_normalize(make_fit):
    result = make_fit(3, 2)
    largest = result.importance.max(axis=1).idxmax()
    figure = plots.shares(result, top=1, colors={largest: "red", "absent": "blue"}, normalize=True)
    assert list(legend_of(figure)) == [largest, "2 other concepts"]
    (style, length), (_, rest) = bar(figure.axes[0], 0)
    assert style == ("#ff0000", "")
    assert (length, rest) == pytest.approx((result.normalized.at[largest, "layer0"], 1 - length))


def test_a_comparison_has_a_panel_a_method(make_data):
    methods = ["marginal_r2", "icon", "shapley_r2", "coefficients"]
    comparison = icon_stats.compare(*make_data(3, 2, False), methods=methods, seed=0)
    figure = comparison.plot()
    titles = [ax.get_title("left") for ax in figure.axes]
    assert titles == ["ICON", "Marginal R²", "Shapley R²", "Coefficients"]
    lengths = sorted(length for _, length in bar(figure.axes[1], 1))
    assert lengths == pytest.approx(sorted(comparison.normalized["marginal_r2"]["layer1"]))
    assert layout_faults(figure) == []


def test_missing_scores_do_not_pass_for_zeros():
    table = pd.DataFrame({"a": [np.nan, np.nan], "b": [0, 0], "c": [np.nan, 2]}, index=["x", "y"])
    texts = [text.get_text() for text in drawn_texts(plots.side_by_side({"CAV": table}))]
    assert {"not scored", "every score is zero", "CAV\n(1 of 2 not scored)"} <= set(texts)
    (axes,) = plots.side_by_side({"CAV": table[["a", "b"]]}).axes
    assert axes.get_title("left") == "CAV"


def test_intervals_draw_the_layer_s_numbers(make_fit):
    result = make_fit(3, 20, False, n_boot=20)
    (ax,) = plots.intervals(result, "layer3", alpha=0.2).axes
    names = [tick.get_text().removesuffix(" (outcome)") for tick in ax.get_yticklabels()]
    share = result.importance.loc[names, "layer3"]
    assert share.is_monotonic_decreasing
    np.testing.assert_allclose([line.get_xdata()[0] for line in ax.lines], share)
    whiskers = np.array(ax.collections[1].get_segments())[:, :, 0]
    np.testing.assert_allclose(whiskers, result.conf_int(0.2).loc["layer3"].loc[names])
    ranges = [(block.get_x(), block.get_x() + block.get_width()) for block in ax.patches]
    ends = [result.unique.loc[names, "layer3"], result.marginal.loc[names, "layer3"]]
    np.testing.assert_allclose(ranges, np.transpose(ends))
    assert "80% interval" in legend_of(ax.figure)
    assert not any("interval" in name for name in legend_of(plots.intervals(make_fit(3, 2))))


def test_lines_and_bands_follow_the_layers(make_fit):
    result = make_fit(3, 20, False, n_boot=20)
    figure = plots.across_layers(result)
    (ax,) = figure.axes
    for name, line, band in zip(legend_of(figure), ax.lines, ax.collections, strict=False):
        np.testing.assert_allclose(line.get_ydata(), result.importance.loc[name])
        x, y = band.get_paths()[0].vertices.T
        bounds = result.conf_int().loc[("layer12", name)]
        np.testing.assert_allclose([y[x == 12].min(), y[x == 12].max()], bounds)


def test_many_checkpoints_are_thinned_but_the_last_is_named():
    rng = np.random.default_rng(0)
    layers = {f"epoch {i}": rng.normal(size=(30, 1)) for i in range(100)}
    figure = plots.across_layers(icon_stats.fit(layers, {"age": rng.normal(size=30)}))
    assert figure.axes[0].get_xticklabels()[-1].get_text() == "epoch 99"
    assert layout_faults(figure) == []


def test_the_map_keeps_the_strongest_associations(make_data):
    table = make_data(60, 1, False)[1].corr()
    (ax,) = plots.associations(-table, top=2).axes
    np.testing.assert_allclose(ax.images[0].get_array(), table.iloc[:2, :2])
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["concept 0", "concept 1"]


def test_the_caller_s_axes_are_used_and_their_figure_left_alone(make_fit, make_data):
    result = make_fit(3, 2)
    figure, axes = plt.subplots(3, 2, figsize=(10, 10), layout="constrained")
    before = dict(plt.rcParams)
    returned = [
        plots.shares(result, ax=axes[0, 0]),
        plots.intervals(result, ax=axes[0, 1]),
        plots.across_layers(result, ax=axes[1, 0]),
        plots.associations(make_data(3, 2, False)[1].corr(), ax=axes[1, 1]),
        plots.side_by_side({"one": result, "two": result.unique}, ax=axes[2]),
    ]
    assert returned == [figure] * 5
    assert plt.get_fignums() == [figure.number]
    assert list(figure.get_size_inches()) == [10, 10]
    assert dict(plt.rcParams) == before
    assert layout_faults(figure) == []


def test_names_stay_text_in_a_saved_figure(make_fit):
    figure, file = plots.shares(make_fit(3, 1, True, n_boot=20)), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg")
    assert ">cost in $ per $m^2$ \\bad{<" in file.getvalue()
    assert ">_âge à l'école (années)<" in file.getvalue()


def test_shortened_names_differ():
    names = [f"a_very_long_common_start_of_a_name_{i}_and_a_very_long_common_end" for i in (1, 2)]
    assert [text[:3] for text in labels.labels(names, 20, 1)] == ["…1_", "…2_"]
    assert labels.labels(["a\nb", "a b", "c"]) == ["a b [1]", "a b [2]", "c"]


# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISION = {
    "typical": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def least_difference(colors, vision):
    """The smallest CIE76 distance between two of `colors`."""
    rgb = np.array([to_rgb(color) for color in colors])
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    to_xyz = np.array([[0.412, 0.358, 0.180], [0.213, 0.715, 0.072], [0.019, 0.119, 0.950]])
    seen = np.clip(linear @ np.transpose(VISION[vision]), 0, 1)
    x, y, z = np.cbrt(seen @ to_xyz.T / to_xyz.sum(axis=1)).T
    lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    return min(np.linalg.norm(a - b) for a, b in itertools.combinations(lab, 2))


@pytest.mark.parametrize("vision", VISION)
def test_colours_differ_with_any_colour_vision(vision):
    assert least_difference([*palette.COLORS, palette.UNEXPLAINED_STYLE.color], vision) > 10


def test_the_colour_check_rejects_matplotlib_s_default_cycle():
    assert least_difference(plt.get_cmap("tab10").colors, "protan") < 10


def test_the_layout_check_finds_faults():
    figure, ax = plt.subplots()
    for x, text in [(0.5, "one"), (0.5, "two"), (3, "far")]:
        ax.text(x, 0.5, text)
    assert layout_faults(figure) == ["cut off: 'far'", "overlap: 'one' and 'two'"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: plots.shares(r.importance), "found a DataFrame"),
        (lambda r: plots.shares(r, top=0), "top must be"),
        (lambda r: plots.shares(r, top=28), "at most 27"),
        (lambda r: plots.shares(r, normalize="no"), "True or False"),
        (lambda r: plots.shares(r, ax="left"), "ax must be 1"),
        (lambda r: plots.shares(r, colors={"concept 0": "redd"}), "not a colour"),
        (lambda r: plots.shares(r, colors={"concept0": "red"}), "Did you mean 'concept 0'"),
        (lambda r: plots.shares(r, categories={"a": ["concept1"]}), "Did you mean 'concept 1'"),
        (lambda r: plots.shares(r, categories={"a": "concept 1", "b": "concept 1"}), "Keep one"),
        (lambda r: plots.shares(r, categories=["a"]), "must map"),
        (lambda r: plots.shares(r, categories={"a": 3}), "no concept '3'"),
        (lambda r: plots.intervals(r, "layer 1"), "Did you mean 'layer1'"),
        (lambda r: plots.side_by_side([r, r]), "a title for each panel"),
        (lambda r: plots.side_by_side({"a": -r.importance}), "negative"),
        (lambda r: plots.side_by_side({"a": r.to_frame()}), "must hold numbers"),
        (lambda r: plots.associations(r.importance), "square table"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(make_fit, call, message):
    with pytest.raises(IconError, match=message):
        call(make_fit(3, 2))
    assert plt.get_fignums() == []
