import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_distances
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import icon_stats
from icon_stats import IconError
from icon_stats.data.store.writer import StoreWriter
from icon_stats.display.canvas import page_style


def split():
    """A strong factor hides that test rows 0 to 4 are noisy copies of training rows 10 to 14."""
    random = np.random.default_rng(0)
    layer = random.normal(size=(500, 60))
    layer[400:405] = layer[10:15] + np.linspace(0.1, 0.5, 5)[:, None] * layer[400:405]
    layer = (layer + 5 * random.normal(size=(500, 1))) * np.geomspace(0.01, 100, 60)
    return layer[:400], layer[400:]


def test_the_pairs_and_ratios_are_those_of_the_plain_method():
    train, test = split()
    white = make_pipeline(StandardScaler(), PCA(whiten=True)).fit(train)
    distances = np.sort(cosine_distances(white.transform(test), white.transform(train)))
    pairs = icon_stats.find_leaks(train, test).to_frame()
    assert sorted(pairs["test"]) == list(range(5))
    assert (pairs["train"] == pairs["test"] + 10).all()
    assert pairs["ratio"].is_monotonic_increasing
    expected = (distances[:, 0] / distances[:, 5])[pairs["test"]]
    np.testing.assert_allclose(pairs["ratio"], expected, rtol=1e-3)


def test_stores_and_tables_give_ids_and_the_pairs_own_images(tmp_path):
    (train, test), stores = split(), []
    ids = [[f"{side}{row}" for row in range(n)] for side, n in (("a", 400), ("b", 100))]
    for values, names in zip((train, test), ids, strict=True):
        with StoreWriter(None) as writer:
            writer.append({"fc": values}, ids=names)
            stores.append(writer.finish())
    found = icon_stats.find_leaks(*stores)
    old, new = (
        pd.DataFrame(*each).add_prefix("f") for each in zip((train, test), ids, strict=True)
    )
    shuffled = icon_stats.find_leaks(old, new.iloc[:, ::-1])
    pd.testing.assert_frame_equal(shuffled.to_frame(), found.to_frame(), rtol=1e-3)
    found.save(tmp_path / "leaks.icon")
    assert str(icon_stats.load(tmp_path / "leaks.icon")) == str(found)
    assert "only the closest" in found.finding
    images = [np.arange(n)[:, None, None] / 1000 + np.zeros((6, 6)) for n in (400, 100)]
    with page_style():
        shown = [
            round(1000 * p.get_array()[0, 0]) for p in found.plot_images(*images).axes[0].images
        ]
        assert sum(bar.get_height() for bar in found.plot().axes[0].patches) == 100
    assert shown == [int(id[1:]) for id in found.to_frame()[["test", "train"]].to_numpy().flat]


@pytest.mark.filterwarnings("ignore:Only 400 of")
def test_oversampling_hides_no_leak():
    train, test = split()
    assert len(icon_stats.find_leaks(np.tile(train, (7, 1)), test).to_frame()) == 5


@pytest.mark.parametrize(("dimensions", "columns"), [(3, 3), (8, 8), (16, 16), (6, 200), (64, 64)])
def test_few_rows_are_named_by_chance_in_any_dimension(dimensions, columns):
    random = np.random.default_rng(0)
    layer = np.tanh(
        random.normal(size=(3000, dimensions)) @ random.normal(size=(dimensions, columns))
    )
    assert len(icon_stats.find_leaks(layer[:1000], layer[1000:]).to_frame()) <= 20


def test_people_on_both_sides(tmp_path):
    train, test = split()
    people = np.arange(400) // 2, [f"{row // 2:04}" for row in range(394, 494)]
    found = icon_stats.find_leaks(train, test, cluster=people)
    assert (found.shared, found.n_shared_rows) == (("0197", "0198", "0199"), 6)
    found.save(tmp_path / "counts.icon", rows=False)
    counts = icon_stats.load(tmp_path / "counts.icon")
    assert counts.finding == found.finding
    assert counts.finding[:40] in str(counts)
    assert not hasattr(counts, "shared")
    assert icon_stats.find_leaks(train, test).n_shared is None


def test_refusals():
    train, test = split()
    with pytest.raises(IconError, match="two vectors"):
        icon_stats.find_leaks(train, test, cluster=(range(100), range(400)))
    with pytest.raises(IconError, match="training rows"):
        icon_stats.find_leaks(train, test[:, 1:])
    for few in (train[:1], train[:5], 0 * train):
        with pytest.raises(IconError, match="search needs"):
            icon_stats.find_leaks(few, test)
    test[3, 0] = np.nan
    with pytest.raises(IconError, match=r"test layer has NaN .* row 3"):
        icon_stats.find_leaks(train, test)


@pytest.mark.parametrize("spelling", ["p{}", "sub-P{}", "P{:04}"])
def test_people_spelt_in_two_ways_are_no_all_clear(spelling):
    layer = np.random.default_rng(0).normal(size=(60, 40))
    people = [f"P{k}" for k in range(40)], [spelling.format(k) for k in range(30, 50)]
    with pytest.raises(IconError, match="spell one person differently"):
        icon_stats.find_leaks(layer[:40], layer[40:], cluster=people)
    assert not icon_stats.find_leaks(layer[:40], layer[40:], cluster=people, as_is="cluster").shared
