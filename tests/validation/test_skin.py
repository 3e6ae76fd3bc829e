import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

from validation.skin import data
from validation.skin.experiments import by_rate
from validation.skin.truth import true_share
from validation.workspace import Workspace


@pytest.fixture
def split():
    images = np.full((60, data.HEIGHT, data.WIDTH, 3), 150, np.uint8)
    return data.Split(images, pd.DataFrame({"dx": ["mel", "nv", "bkl"] * 20}))


def changed(first, second):
    return (first.images != second.images).any(axis=(1, 2, 3))


def test_the_vignette_is_on_exactly_the_labelled_melanomas(split):
    planted = split.planted(40)
    carriers = planted.table["vignette"] == 1
    assert planted.table["dx"][carriers].tolist() == ["mel"] * 8
    assert (changed(planted, split) == carriers).all()
    assert (data.has_dark_corners(planted.images) == carriers).all()
    assert (planted.images[:, 16:32, 24:40] == 150).all()
    assert split.planted(90).table["vignette"][carriers].all()
    assert not changed(split.planted(0), split).any()


def test_the_timestamp_changes_only_its_own_vignetted_images(split):
    stamped = split.planted(40, 50)
    assert stamped.table["vignette"][stamped.table["timestamp"] == 1].tolist() == [1] * 4
    assert (changed(stamped, split.planted(40)) == stamped.table["timestamp"]).all()


def test_the_true_share_ignores_what_merely_goes_with_the_artefact():
    rng = np.random.default_rng(0)
    carriers = np.arange(20_000) % 2
    clean = rng.normal(size=(20_000, 3)) * [1, 1, 0] + np.outer(carriers, [0, 5, 0])
    planted = clean + np.outer(carriers, [2, 0, 0])
    # Half of the first column, and none of the second; the third is constant.
    assert true_share(planted, clean, carriers) == pytest.approx(0.25, abs=0.01)
    assert true_share(clean, clean, carriers) == 0


def test_no_lesion_is_in_both_splits(data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("ICON_STATS_DATA", str(data_dir))
    train, test = data.load(Workspace("skin", tmp_path, tmp_path, tmp_path), every=15)
    assert train.table["lesion_id"].duplicated().any()
    assert not set(train.table["lesion_id"]) & set(test.table["lesion_id"])
    assert not data.has_dark_corners(train.images).any()


def test_each_normalised_score_keeps_its_method():
    scores = {
        ("true effect", "vignette"): 0.5,
        ("probe", "dx"): 0.9,
        ("probe", "vignette"): 0.9,
        ("ICON", "dx"): 0.3,
        ("ICON", "vignette"): 0.1,
    }
    table = pd.Series(scores).rename_axis(["method", "concept"]).to_frame("logits")
    row = by_rate({40: table}, "vignette").loc[40]
    assert row["score"]["logits"].to_dict() == {"true effect": 0.5, "probe": 0.9, "ICON": 0.1}
    assert row["normalised"]["logits"].to_dict() == pytest.approx({"probe": 0.5, "ICON": 0.25})
