"""The CAV scores against Captum's TCAV and a direct calculation, and the gradients' alignment."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import icon_stats
from icon_stats import IconError, IconWarning, compare
from icon_stats.baselines.linear_models import (
    fit_classifier,
    indicators,
    principal_coordinates,
    tune,
)
from icon_stats.data.layers.layer import ArrayLayer

CAVS = ["cav_classic", "cav_signal"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"marker": rng.integers(0, 2, 90), "ruler": rng.integers(0, 2, 90)})
    layer = table.to_numpy() @ rng.normal(size=(2, 12)) + rng.normal(size=(90, 12))
    return layer, rng.normal(size=(90, 12)) + rng.normal(size=12), table


def cavs(layer, gradient, table, **options):
    return compare(layer, table, methods=CAVS, gradients=gradient, **options).to_frame()


def signal_score(layer, gradient, members):
    direction = layer[members].mean(axis=0) - layer[~members].mean(axis=0)
    return abs(np.mean(gradient @ direction > 0) - 0.5) / 0.5


@pytest.mark.parametrize("p", [3, 9000])
def test_signal_score_equals_the_definition(p):
    rng = np.random.default_rng(p)
    members = rng.random(70) < 0.3
    layer = (members[:, None] + rng.normal(size=(70, p))) * rng.uniform(0.1, 10, p) + 50
    gradient = rng.normal(size=(70, p)) + p**-0.5
    result = compare(layer, {"marker": members}, methods="cav_signal", gradients=gradient)
    found = result.importance["cav_signal"].loc["marker", "layer"]
    assert found == pytest.approx(signal_score(layer, gradient, members))


def test_scores_ignore_the_labels_the_sign_of_the_output_and_the_layers_unit(data):
    layer, gradient, table = data
    assert_frame_equal(cavs(layer, gradient, table), cavs(1e-9 * layer, -gradient, 1 - table))


def test_a_zero_gradient_scores_zero(data):
    layer, gradient, table = data
    assert (cavs(layer, 0 * gradient, table)["importance"] == 0).all()


def test_a_linear_head_is_noted_as_uninformative(data):
    layer, gradient, table = data
    result = compare(layer, table, methods="cav_signal", gradients=np.tile(gradient[0], (90, 1)))
    assert any("is 1 for every concept scored at 'layer'" in note for note in result.notes)


def test_other_concepts_get_nan_and_a_reason_unless_binarised(data):
    layer, gradient, table = data
    site = np.digitize(layer[:, 1], [-1, 0.5])
    table = table.assign(age=layer[:, 0], site=np.array(list("abc"))[site])
    with pytest.warns(IconWarning, match="No score from the CAVs for 'age' and 'site': not binary"):
        plain = compare(layer, table, methods=CAVS, gradients=gradient)
    for method in CAVS:
        assert plain.importance[method]["layer"].isna().tolist() == [False, False, True, True]
        assert plain.reasons[method]["layer"].str.contains("not binary").sum() == 2
        assert plain.normalized[method]["layer"].sum() == pytest.approx(1)

    split = compare(layer, table, methods=CAVS, gradients=gradient, binarize=True)
    found = split.importance["cav_signal"]["layer"]
    older = layer[:, 0] > np.median(layer[:, 0])
    by_level = [np.mean(site == k) * signal_score(layer, gradient, site == k) for k in range(3)]
    assert_allclose(found[["age", "site"]], [signal_score(layer, gradient, older), sum(by_level)])
    assert split.importance["cav_classic"].notna().all(axis=None)
    assert any("'age': at the median" in note for note in split.notes)


def test_a_number_mostly_at_its_maximum_is_still_split(data):
    layer, gradient, _ = data
    score = np.minimum(layer[:, 0], np.quantile(layer[:, 0], 0.3))
    found = cavs(layer, gradient, {"score": score}, binarize=True)["importance"].iloc[1]
    assert found == pytest.approx(signal_score(layer, gradient, score == score.max()))


@pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")
@pytest.mark.parametrize("labelled", [False, True])
def test_gradients_follow_the_join_and_the_dropped_rows(data, labelled):
    layer, gradient, table = data
    expected = cavs(layer[10:], gradient[10:], table[10:].reset_index(drop=True))
    ids = [f"image {row}" for row in range(90)]
    table = table.set_axis(ids).astype(float)
    table.iloc[:10, 0] = np.nan
    if labelled:
        gradient = pd.DataFrame(gradient, index=ids).sample(frac=1, random_state=1)
    found = cavs(pd.DataFrame(layer, index=ids), gradient, table.sample(frac=1, random_state=2))
    assert_frame_equal(found, expected)


def test_a_layer_without_a_gradient_gets_nan(data):
    layer, gradient, table = data
    with pytest.warns(IconWarning, match="no gradient for layer 'tokens'"):
        found = cavs({"tokens": layer, "fc": layer}, {"fc": gradient}, table)
    assert (found["importance"].isna() == (found["layer"] == "tokens")).all()
    assert set(found["reason"]) == {"no gradient", ""}


def test_output_chooses_among_gradients(data):
    layer, gradient, table = data
    several = {0: {"fc": gradient[::-1] + 1}, 1: {"fc": gradient}}
    assert_frame_equal(
        cavs({"fc": layer}, several, table, output=1), cavs({"fc": layer}, gradient, table)
    )


@pytest.mark.filterwarnings("ignore:.*matched by position")
def test_refusals(data):
    layer, gradient, table = data
    ids = [f"r{row}" for row in range(90)]
    gap = gradient.copy()
    gap[4, 2] = np.nan
    several = {0: {"layer": gradient}, 1: {"layer": gradient}}
    cases = [
        (layer, None, {}, "'cav_classic' needs the model's gradients"),
        (layer, gradient[1:], {}, r"shape \(90, 12\), but its gradient has shape \(89, 12\)"),
        (layer, gradient[:, 1:], {}, r"gradient has shape \(90, 11\)"),
        (layer.reshape(90, 3, 4), gradient.reshape(90, 4, 3), {}, r"shape \(90, 4, 3\)"),
        (layer, {"fc": gradient}, {}, "gradients are of 'fc', but the layers are 'layer'"),
        (layer, gap, {}, r"gradient.*row 4"),
        (layer, {}, {}, "In the gradients: There are no layers"),
        (layer, "absent.npy", {}, "In the gradients: There is no file"),
        (layer, several, {}, "outputs '0' and '1'. Choose"),
        (layer, several, {"output": 2}, "no output with gradients named '2'"),
        (layer, gradient, {"output": 1}, "these belong to one"),
        (pd.DataFrame(layer, ids), pd.DataFrame(gradient, ids)[1:], {}, r"unmatched \('r0'\)"),
    ]
    for activations, gradients, options, message in cases:
        with pytest.raises(IconError, match=message):
            cavs(activations, gradients, table, **options)


@pytest.fixture(scope="module")
def network():
    """A three-class network, its inputs, and two binary concepts that shift them."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 3)
    ).eval()
    with torch.no_grad():
        model[2].weight *= 6  # saturated units make the gradient differ from row to row
    labels = torch.randint(0, 2, (400, 2))
    inputs = labels.float() @ torch.randn(2, 8) * 0.6 + torch.randn(400, 8)
    return model, inputs, pd.DataFrame(labels.numpy(), columns=["marker", "ruler"])


def captum_score(model, inputs, members, target, direction, folder):
    """Captum's TCAV on layer "1", from its own activations and gradients."""
    import torch

    concept = pytest.importorskip("captum.concept")

    class Classifier(concept.Classifier):
        def __init__(self):
            pass

        def train_and_eval(self, dataloader, **options):
            values, labels = (torch.cat(part).numpy() for part in zip(*dataloader, strict=True))
            self.vector = torch.tensor(direction(values, labels == 0), dtype=torch.float32)
            return {}

        def weights(self):
            return torch.stack([self.vector, -self.vector])

        def classes(self):
            return [0, 1]

    members = torch.tensor(members)
    pair = [
        concept.Concept(k, f"side{k}", torch.utils.data.DataLoader(inputs[rows], batch_size=400))
        for k, rows in enumerate([members, ~members])
    ]
    tcav = concept.TCAV(model, ["1"], classifier=Classifier(), save_path=str(folder))
    share = tcav.interpret(inputs, [pair], target=target)["0-1"]["1"]["sign_count"][0]
    return abs(float(share) - 0.5) / 0.5


def mean_difference(values, members):
    return values[members].mean(axis=0) - values[~members].mean(axis=0)


def tuned_c(values, members):
    """The C that cav_classic chooses, in the units of the layer."""
    rows, codes = np.arange(len(values)), members.astype(np.intp)
    reduced = principal_coordinates(ArrayLayer(values), rows, rows[:0], scale=False)
    (penalty,) = tune(reduced, [indicators(codes)], rows)
    return 1 / fit_classifier(reduced.train, codes, penalty).alpha


def logistic_normal(values, members):
    model = LogisticRegression(C=tuned_c(values, members), solver="newton-cholesky", tol=1e-10)
    return model.fit(values.astype(float), members).coef_[0]


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("target", [0, 2])
@pytest.mark.parametrize(
    ("method", "direction"), [("cav_signal", mean_difference), ("cav_classic", logistic_normal)]
)
def test_scores_match_captum(network, tmp_path, target, method, direction):
    model, inputs, table = network
    store = icon_stats.capture(model, inputs, ["1"], gradients=True)
    found = compare(store, table, methods=method, output=target).importance[method]["1"]
    expected = [
        captum_score(model, inputs, table[name].to_numpy() == 1, target, direction, tmp_path / name)
        for name in table
    ]
    assert all(0 < score < 1 for score in expected)
    assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_the_classic_penalty_predicts_as_well_as_the_best_on_a_grid(network):
    model, inputs, table = network
    values, members = model[:2](inputs).detach().double().numpy(), table["marker"].to_numpy() == 1

    def loss(c):
        model = LogisticRegression(C=c, solver="newton-cholesky")
        return -cross_val_score(model, values, members, scoring="neg_log_loss").mean()

    assert loss(tuned_c(values, members)) < 1.01 * min(map(loss, np.logspace(-2, 2, 5)))


def test_a_store_brings_its_gradients(network, tmp_path):
    model, inputs, table = network
    store = icon_stats.capture(model, inputs, ["1", "3"], gradients=2, out=tmp_path / "store")
    whole = compare(tmp_path / "store", table, seed=0)
    assert len(whole.methods) == 8
    assert whole.output == "2"
    part = compare({"1": store["1"]}, table, methods=CAVS, gradients=store)
    assert_frame_equal(part.importance["cav_signal"], whole.importance["cav_signal"][["1"]])

    bare = icon_stats.capture(model, inputs, ["1"])
    with pytest.raises(IconError, match="holds activations only"):
        compare(bare, table, gradients=bare)
