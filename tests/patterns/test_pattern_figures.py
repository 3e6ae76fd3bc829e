import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import icon_stats
from icon_stats import IconError
from icon_stats.cli import main
from icon_stats.display.canvas import page_style

N = 60
IDS = [f"s{row}" for row in range(N)]


@pytest.fixture(autouse=True)
def _offscreen():
    with page_style():
        yield


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": IDS, "age": random.normal(size=N), "site": ["$a", "b_$"] * 30})
    table.loc[0, "age"] = np.nan
    return random.normal(size=(N, 12)), table


@pytest.fixture(scope="module")
def result(data):
    return icon_stats.explore(*data, id="id", n_patterns=3, seed=0)


def _files(folder, ending):
    for row, name in enumerate(IDS):
        if ending == ".png":
            Image.fromarray(np.full((6, 8, 3), row + 2, np.uint8)).save(folder / f"{name}.png")
        else:
            volume = np.zeros((6, 6, 7), np.uint8)
            volume[:, :, 3] = row + 2
            nibabel.Nifti1Image(volume, np.eye(4)).to_filename(folder / f"{name}{ending}")
    return [folder / f"{name}{ending}" for name in IDS]


@pytest.mark.parametrize(
    "form", ["grey", "colour", "channels first", "volume", "files", "mapping", "folder", "nifti"]
)
def test_the_sheet_shows_the_top_rows_own_images(result, form, tmp_path):
    shades = np.arange(2, N + 2, dtype=np.uint8)
    shapes = {"grey": (6, 8), "colour": (6, 8, 3), "channels first": (3, 6, 8)}
    if form in shapes:
        images = np.multiply.outer(shades, np.ones(shapes[form], np.uint8))
    elif form == "volume":
        images = np.zeros((N, 1, 6, 6, 7), np.uint8)
        images[..., 3] = shades[:, None, None, None]
    else:
        files = _files(tmp_path, "_T1w.nii.gz" if form == "nifti" else ".png")
        images = {"files": files, "mapping": pd.Series(files, IDS)[::-1]}.get(form, tmp_path)
    axes = result.plot_images("pattern_1", images, 4).axes[0]
    shown = [f"s{round(255 * image.get_array().mean()) - 2}" for image in axes.images]
    assert shown == list(result.top_rows("pattern_1", 4))
    assert [text.get_text().split()[0] for text in axes.texts] == shown


def test_images_that_cannot_be_matched_to_the_rows_are_refused(result, tmp_path):
    with pytest.raises(IconError, match="layer's 60 rows, in its order; found 59"):
        result.plot_images("age", np.zeros((59, 4, 4)))
    with pytest.raises(IconError, match="0 images in"):
        result.plot_images("age", tmp_path)
    with pytest.raises(IconError, match="Cannot read the image"):
        result.plot_images("age", [tmp_path / "none.png"] * N)


def test_points_and_bars_stand_where_the_result_says(result):
    figure = result.plot_rows(color="site")
    figure.canvas.draw()
    rows = result.patterns[result.concepts["site"] == "b_$"]
    np.testing.assert_allclose(figure.axes[0].collections[0].get_offsets(), rows.iloc[:, :2])
    points = result.plot_rows("pattern_3", color="age").axes[0].collections[0]
    np.testing.assert_allclose(points.get_array(), result.concepts["age"])
    np.testing.assert_allclose(
        [bar.get_width() for bar in result.plot().axes[0].patches], result.shares
    )


def test_the_command_writes_the_functions_result(data, result, tmp_path):
    layer, table = data
    table.join(pd.DataFrame(layer).add_prefix("f")).assign(guess=layer[:, 0]).to_csv(
        tmp_path / "all.csv", index=False
    )
    _files(tmp_path, ".png")
    words = [
        "-a",
        "f*",
        "-c",
        "age,site",
        "--id",
        "id",
        "--prediction",
        "guess",
        "--n-patterns",
        "3",
        "--seed",
        "0",
    ]
    places = ["--images", str(tmp_path), "--details", str(tmp_path / "found")]
    with pytest.raises(SystemExit, match="0"):
        main(["explore", str(tmp_path / "all.csv"), *words, *places])
    written = pd.read_csv(tmp_path / "found" / "patterns.csv", index_col="id")
    np.testing.assert_allclose(written, result.patterns, atol=1e-4)
    assert (tmp_path / "found" / "pattern_3.png").exists()


def test_pictures_keep_their_brightness_and_colours(result):
    def shown(images):
        return [image.get_array() for image in result.plot_images("age", images, 4).axes[0].images]

    deep = [Image.fromarray(np.full((4, 4), 900 * row + 300, np.uint16)) for row in range(N)]
    rows = np.array([IDS.index(label) for label in result.top_rows("age", 4)])
    levels = [picture.mean() for picture in shown(deep)]
    np.testing.assert_allclose(levels, (rows - rows.min()) / np.ptp(rows))
    palette = Image.new("RGB", (4, 4), "blue").convert("P")
    np.testing.assert_array_equal(shown([palette] * N)[0][0, 0], [0, 0, 1])
    assert shown([nibabel.Nifti1Image(np.ones((5, 7)), np.eye(4))] * N)[0].shape == (7, 5)


@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 9, 10), 0), ((9, 10, 3), 2), ((9, 10), ()), ((2, 4, 5, 3), 0)]
)
def test_a_map_is_each_position_s_squared_correlation(shape, axis, tmp_path):
    random = np.random.default_rng(0)
    marked, layer = np.arange(200) % 2, random.normal(size=(200, *shape))
    layer[:, 1, 1] += 3 * np.reshape(marked, (-1, *[1] * (len(shape) - 2)))
    layer[:20, 0] += 4
    icon_stats.explore(layer, {"mark": marked}, adjust=False, seed=0).save(tmp_path / "found")
    result = icon_stats.load(tmp_path / "found")
    for name, values in {"mark": marked, "pattern_1": result.patterns["pattern_1"]}.items():
        squares = np.corrcoef(values, layer.reshape(200, -1).T)[0, 1:] ** 2
        np.testing.assert_allclose(result.map(name), squares.reshape(shape).mean(axis))
    assert result.map("mark", channels=None).shape == shape


def test_a_map_lies_over_the_mean_image(data, result):
    layer, table = data
    spatial = icon_stats.explore(layer.reshape(N, 2, 2, 3), table, id="id", seed=0)
    images = np.random.default_rng(0).random((N, 8, 12))
    for given in (images, images[1:].mean(axis=0)):
        under, over = spatial.plot_map("age", given).axes[0].images
        np.testing.assert_allclose(np.atleast_3d(under.get_array())[..., 0], images[1:].mean(0))
        np.testing.assert_allclose(over.get_array(), spatial.map("age"))
        assert under.get_extent() == over.get_extent()
    with pytest.raises(IconError, match="no positions"):
        result.map("age")
