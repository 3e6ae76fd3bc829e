import io
import pickletools
import zipfile
from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import icon_stats
from icon_stats import IconError, IconWarning
from icon_stats.data.layers.layer import ArrayLayer
from icon_stats.display.canvas import page_style
from icon_stats.repair.decoder import effect_error, random_effects

torch = pytest.importorskip("torch")
nn = torch.nn
CODES = np.arange(120) % 3
SITE = {"site": np.array(list("cab"))[CODES]}


def convolution():
    torch.manual_seed(0)
    parts = {"conv": nn.Conv2d(1, 6, 3), "relu": nn.ReLU(inplace=True), "flat": nn.Flatten()}
    images = torch.randn(120, 1, 8, 8) + torch.tensor(CODES)[:, None, None, None]
    return nn.Sequential(OrderedDict(parts, head=nn.Linear(216, 3))).eval(), images


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.act = nn.LSTM(3, 8, batch_first=True), nn.Tanh()
        self.unused = nn.Linear(8, 8)

    def forward(self, x, attention_mask):
        return self.act(self.act(self.lstm(x)[0]))


def hooks(model):
    return sum(len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules())


def layer_of(model, data, name, pool=None):
    return np.asarray(icon_stats.capture(model, data, name, pool=pool, batch_size=64)[name])


@pytest.mark.parametrize(
    ("name", "pool"), [("conv", None), ("conv", "spatial"), ("flat", None), ("input", None)]
)
def test_the_attached_layer_is_the_transformed_one(name, pool):
    model, images = convolution()
    layer, before = layer_of(model, images, name, pool), model(images)
    eraser = icon_stats.erase(layer, SITE, "site")
    with eraser.attach(model, name):
        after = model(images)
        if name != "input":
            np.testing.assert_allclose(
                layer_of(model, images, name, pool), eraser.transform(layer), atol=1e-4
            )
    at = ["input", "conv", "relu", "flat"].index(name)
    rebuilt = nn.Sequential(*model[:at], eraser.to_module(pool=pool), *model[at:])
    torch.testing.assert_close(rebuilt(images), after)
    assert not torch.allclose(before, after)
    assert model(images).equal(before)


@pytest.mark.parametrize(
    ("name", "pool"), [("lstm[0]", "tokens"), ("act#2", "last"), ("act#1", "first")]
)
def test_pooled_tokens_are_erased_whatever_the_padding(name, pool):
    torch.manual_seed(0)
    model = Text()
    data = {
        "x": torch.randn(120, 5, 3),
        "attention_mask": torch.arange(5) < torch.randint(1, 6, (120, 1)),
    }
    layer = layer_of(model, data, name, pool)
    eraser = icon_stats.erase(layer, SITE, "site")
    with eraser.attach(model, name):
        np.testing.assert_allclose(
            layer_of(model, data, name, pool), eraser.transform(layer), atol=1e-5
        )
    for wrong, message in [
        ("act", "more than once"),
        ("unused", "did not run"),
        ("lstm", "3 tensors"),
    ]:
        with pytest.raises(IconError, match=message), eraser.attach(model, wrong):
            model(**data)
        assert hooks(model) == 0
    with pytest.raises(IconError, match="Give the pool="), eraser.attach(model, "act#1"):
        model(torch.randn(2, 8, 3), None)


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-10), ("bfloat16", 0.05)])
def test_the_models_precision_is_kept(dtype, error):
    model, images = convolution()
    model, images = model[:1].to(getattr(torch, dtype)), images.to(getattr(torch, dtype))
    eraser = icon_stats.erase(model(images), SITE, "site")
    expected = eraser.transform(model(images))
    with eraser.attach(model, "conv"):
        found = model(images)
    torch.testing.assert_close(found, expected, atol=error, rtol=0)
    assert found.requires_grad
    with eraser.attach(model.to("meta"), "conv"):
        assert model(images.to("meta")).is_meta


def test_the_module_needs_nothing_of_ours():
    model, images = convolution()
    eraser = icon_stats.erase(layer_of(model, images, "conv", "spatial"), SITE, "site")
    whole, file = nn.Sequential(model[0], eraser.to_module(pool="spatial")), io.BytesIO()
    torch.save(whole, file)
    pickled = zipfile.ZipFile(file).read("archive/data.pkl")
    assert not any("icon_stats" in str(argument) for _, argument, _ in pickletools.genops(pickled))
    exported = torch.export.export(whole, (images,)).module()
    for copy in (torch.load(io.BytesIO(file.getvalue()), weights_only=False), exported):
        torch.testing.assert_close(copy(images), whole(images))


def test_the_test_of_a_network_gives_scikit_learns_metrics(tmp_path):
    model, images = convolution()
    eraser = icon_stats.erase(
        layer_of(model, images, "conv", "spatial")[:60], {"site": SITE["site"][:60]}, "site"
    )
    truth, rows = SITE["site"][60:], images[60:]
    options = {"layer": "conv", "pool": "spatial", "classes": ["c", "a", "b"], "n_random": 2}
    result = icon_stats.erasure_test(eraser, model, rows, truth, positive="a", **options)
    with torch.no_grad():
        before = model(rows)
        with eraser.attach(model, "conv"):
            after = model(rows)
    table = result.to_frame().set_index("measure")
    expected = [roc_auc_score(truth == "a", each.softmax(1)[:, 1]) for each in (before, after)]
    np.testing.assert_allclose(table.loc["auc", ["before", "after"]], expected)
    assert table.loc["output", "change"] == pytest.approx(
        (after - before).abs().mean().item(), 1e-5
    )
    assert (result.n_fitted, hooks(model)) == (0, 0)
    result.save(tmp_path / "test.icon")
    assert str(icon_stats.load(tmp_path / "test.icon")) == str(result)
    with page_style():
        assert result.plot().axes[1].lines[0].get_xdata()[0] == table.loc["auc", "change"]
        assert eraser.plot().axes[0].patches[0].get_width() == eraser.to_frame().iloc[0, 3]
    with pytest.warns(IconWarning, match="10 of these 70 rows"):
        icon_stats.erasure_test(
            eraser, model, images[50:], layer="conv", pool="spatial", n_random=1
        )
    with pytest.raises(IconError, match="Give classes="):
        icon_stats.erasure_test(eraser, model, rows, truth, layer="conv", pool="spatial")


def shortcut(n, random):
    """Both a signal and the scanner are in the layer, and the scanner goes with the disease."""
    ill = random.integers(2, size=n)
    scanner = np.where(random.random(n) < 0.85, ill, 1 - ill)
    layer = random.normal(size=(n, 40))
    layer[:, :10] += 0.3 * ill[:, None]
    layer[:, 10:20] += 2 * scanner[:, None]
    return layer, pd.DataFrame({"ill": ill, "scanner": scanner})


def test_a_model_that_reads_the_scanner_stands_out_and_one_that_ignores_it_does_not():
    random = np.random.default_rng(0)
    (layer, table), (new, truth) = shortcut(2000, random), shortcut(500, random)
    eraser = icon_stats.erase(layer, table, "scanner", keep="ill")
    model = LogisticRegression().fit(layer, table["ill"].map({0: "well", 1: "ill"}))
    labels = truth["ill"].map({0: "well", 1: "ill"})
    used = icon_stats.erasure_test(eraser, model, new, labels, metric="log_loss", seed=0).to_frame()
    assert used["after"][1] == pytest.approx(
        log_loss(labels, model.predict_proba(eraser.transform(new)))
    )
    assert (used["pvalue"] < 0.05).all()
    assert (used["lower"] > used["random_max"]).all()
    honest = icon_stats.erasure_test(eraser, lambda h: h[:, :10].sum(1), new, truth["ill"], seed=0)
    assert (honest.to_frame()["pvalue"] > 0.2).all()


@pytest.mark.parametrize("sides", ["ab", "abcdefgh"])
def test_a_coin_does_not_stand_out_where_the_model_reads_the_layers_main_axis(sides):
    random = np.random.default_rng(0)
    layer = 3 * random.normal(size=(600, 1)) + random.normal(size=(600, 60))
    found = []
    for seed in range(8):
        eraser = icon_stats.erase(layer[:400], {"coin": random.choice(list(sides), 400)}, "coin")
        result = icon_stats.erasure_test(eraser, lambda h: h.sum(1), layer[400:], seed=seed)
        found.append(result.to_frame()["pvalue"][0])
    assert np.median(found) > 0.2


def test_the_interval_is_a_paired_t_interval_over_clusters_joined_by_id():
    from scipy.stats import ttest_1samp

    random = np.random.default_rng(0)
    (layer, table), (new, _) = shortcut(300, random), shortcut(200, random)
    eraser = icon_stats.erase(layer, table, "scanner", keep="ill")
    new = pd.DataFrame(new, [f"s{row}" for row in range(200)])
    age, person = new.sum(axis=1) + random.normal(size=200), np.arange(200) // 4
    result = icon_stats.erasure_test(
        eraser, lambda h: h.sum(axis=1), new, age[::-1], cluster=person
    )
    change = (eraser.transform(new).sum(axis=1) - age).abs() - (new.sum(axis=1) - age).abs()
    expected = ttest_1samp(change.groupby(person).mean(), 0).confidence_interval()
    found = result.to_frame().loc[1, ["lower", "upper"]].astype(float)
    # Tails a little heavier than normal take a few degrees of freedom off.
    assert found.mean() == pytest.approx(np.mean(expected))
    assert 1 <= np.ptp(found) / np.ptp(expected) < 1.01


def test_random_directions_have_the_sampling_error_of_clustered_rows():
    random, person = np.random.default_rng(0), np.arange(800) // 4
    layer = np.c_[random.normal(size=200)[person], random.normal(size=800)]
    layer = (layer - layer.mean(axis=0)) / layer.std(axis=0)
    error, design_effect = effect_error(2.0 * (person[:, None] % 2) - 1, np.zeros((800, 0)), person)
    draws = random_effects(np.zeros((1, 2)), error, design_effect, ArrayLayer(layer), person, 0)
    slopes = [next(draws)[0] for _ in range(500)]
    # A column that is the same in a person's rows rests on 200 values, and the other on 800.
    np.testing.assert_allclose(np.var(slopes, axis=0), [1 / 200, 1 / 800], rtol=0.4)


def test_random_directions_are_as_large_as_a_strong_effect():
    random = np.random.default_rng(0)
    effects, layer = random.normal(size=(3, 400)), ArrayLayer(random.normal(size=(50, 400)))
    turned = next(random_effects(effects, np.eye(3) / 9, 1, layer, np.arange(50), 0))
    np.testing.assert_allclose(turned @ turned.T / 400, effects @ effects.T / 400, atol=0.2)
    assert abs(np.corrcoef(turned.ravel(), effects.ravel())[0, 1]) < 0.1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("coarse", [False, True])
def test_new_rows_of_a_narrow_or_coarse_layer_are_not_taken_for_old_ones(coarse):
    layer = np.random.default_rng(0).normal(size=(4000, 14 if coarse else 2))
    layer = 1.0 * (layer > 0) if coarse else layer
    eraser = icon_stats.erase(layer[:2000], {"sex": [0, 1] * 1000}, "sex")
    assert icon_stats.erasure_test(eraser, lambda h: h, layer[2000:], n_random=1).n_fitted == 0


def test_the_module_computes_in_its_own_type_under_autocast():
    layer = torch.randn(120, 200, generator=torch.manual_seed(0)) + 3 * torch.tensor(CODES)[:, None]
    eraser = icon_stats.erase(layer, SITE, "site")
    with torch.autocast("cpu", torch.bfloat16):
        found = eraser.to_module()(layer)
    torch.testing.assert_close(found, eraser.transform(layer), atol=1e-4, rtol=0)


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
def test_an_exported_program_is_tested_as_its_model_is(tmp_path):
    model, images = convolution()
    eraser = icon_stats.erase(
        layer_of(model, images, "flat")[:60], {"site": CODES[:60] > 0}, "site"
    )
    program = torch.export.export(model, (images[:8],))
    torch.export.save(program, tmp_path / "model.pt2")
    first, *others = (
        icon_stats.erasure_test(
            eraser, each, images[60:], CODES[60:], layer="flat", n_random=2, seed=0
        ).to_frame()
        for each in (model, program, tmp_path / "model.pt2")
    )
    assert first["change"][0] > 0
    for other in others:
        pd.testing.assert_frame_equal(other, first, atol=1e-4)


def test_a_layer_that_the_output_does_not_read_is_refused():
    class Sideline(nn.Module):
        def __init__(self):
            super().__init__()
            self.side, self.head = nn.Tanh(), nn.Linear(8, 1)

        def forward(self, x):
            self.side(x)
            return self.head(x)

    model, x = Sideline(), torch.randn(120, 8, generator=torch.manual_seed(0))
    eraser = icon_stats.erase(icon_stats.capture(model, x + 1, "side"), SITE, "site")
    with pytest.raises(IconError, match="does not depend on 'side'"):
        icon_stats.erasure_test(eraser, model, x)


def sound(n, random):
    """The layer holds the disease and the age. The site goes with the disease, and is not in it."""
    table = pd.DataFrame({"ill": random.integers(2, size=n), "age": random.normal(size=n)})
    table["site"] = random.random(n) < 0.25 + 0.5 * table["ill"]
    return np.c_[2 * table["ill"], table["age"], np.zeros((n, 20))] + random.normal(
        size=(n, 22)
    ), table


@pytest.mark.parametrize("keep", [(), "age"])
def test_a_sound_model_is_not_blamed_for_what_goes_with_the_outcome(keep):
    random = np.random.default_rng(0)
    (layer, table), (new, truth) = sound(800, random), sound(800, random)
    eraser = icon_stats.erase(layer, table, "site", keep=keep)
    with pytest.warns(IconWarning, match="outcome in keep="):
        found = icon_stats.erasure_test(eraser, lambda h: h[:, 0], new, truth["ill"], seed=0)
    assert found.to_frame()["pvalue"].isna().all()


def test_a_use_of_what_does_not_go_with_the_outcome_is_found_with_nothing_kept():
    random = np.random.default_rng(0)
    (layer, table), (new, truth) = sound(800, random), sound(800, random)
    eraser = icon_stats.erase(layer, table, "age")
    found = icon_stats.erasure_test(eraser, lambda h: h[:, :2].sum(1), new, truth["ill"], seed=0)
    assert (found.to_frame()["pvalue"] < 0.05).all()


@pytest.mark.filterwarnings("ignore:What was erased")
@pytest.mark.parametrize("kind", ["threshold", "pairs"])
def test_the_error_is_that_of_the_classifier_s_own_decisions(kind):
    from sklearn.model_selection import FixedThresholdClassifier
    from sklearn.svm import SVC

    layer = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("pqrs"))
    grade = np.digitize(layer["p"] + layer["q"], [0] if kind == "threshold" else [-0.6, 0.6])
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.8)
    model = (model if kind == "threshold" else SVC(decision_function_shape="ovo")).fit(layer, grade)
    named = layer.assign(scan=[f"s{row}" for row in range(300)])
    table = pd.DataFrame({"scan": named["scan"], "side": np.arange(300) % 2})
    eraser = icon_stats.erase(named[:150], table[:150], "side", id="scan")
    found = icon_stats.erasure_test(
        eraser, model, named[150:], grade[150:], metric="error", n_random=1
    ).to_frame()
    erased = eraser.transform(named[150:]).drop(columns="scan")
    expected = [1 - model.score(x, grade[150:]) for x in (layer[150:], erased)]
    np.testing.assert_allclose(found.loc[1, ["before", "after"]].astype(float), expected)
