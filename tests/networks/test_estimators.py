import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from scipy.stats import zscore
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, StackingRegressor, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import icon_stats
from icon_stats import IconError, IconWarning, capture, list_layers
from icon_stats.networks import estimators

pytestmark = pytest.mark.filterwarnings("ignore:Stochastic Optimizer")

X = np.random.default_rng(0).normal(size=(60, 4))
TWO, THREE, AMOUNT = X[:, 0] > 0, np.digitize(X[:, 0], [-0.5, 0.5]), 50 + 10 * X[:, 0]
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(
    site=np.tile(["n", "s", "w"], 20), subject=[f"s{row}" for row in range(60)]
)


def same(layer, expected):
    np.testing.assert_allclose(layer, np.reshape(expected, (60, -1)), atol=1e-12)


def mlp(kind=MLPClassifier, **options):
    return kind(hidden_layer_sizes=(5, 3), max_iter=3, random_state=0, **options)


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
@pytest.mark.parametrize("classes", [TWO, THREE])
def test_an_mlp_gives_its_hidden_layers_and_logits(activation, classes):
    model = mlp(activation=activation).fit(X, classes)
    store = capture(model, X)
    assert list(store) == ["hidden1", "hidden2", "output"]
    activations = model._forward_pass([X, None, None, None])
    same(store["hidden1"], activations[1])
    same(store["hidden2"], activations[2])
    logits = np.asarray(store["output"])
    if classes is TWO:
        same(expit(logits), model.predict_proba(X)[:, 1])
    else:
        same(softmax(logits, axis=1), model.predict_proba(X))


FOREST = RandomForestClassifier(3, random_state=0)


@pytest.mark.parametrize(
    ("model", "y", "note", "expected"),
    [
        (SVC(), TWO, "decision_function", lambda m: m.decision_function(X)),
        (LogisticRegression(), THREE, "decision_function", lambda m: m.decision_function(X)),
        (FOREST, TWO, "predict_proba", lambda m: m.predict_proba(X)[:, 1]),
        (FOREST, THREE, "predict_proba", lambda m: m.predict_proba(X)),
        (
            FOREST,
            np.c_[TWO, THREE],
            "predict_proba",
            lambda m: np.hstack(m.predict_proba(X))[:, 1:],
        ),
        (mlp(MLPRegressor), AMOUNT, "predict", lambda m: m.predict(X)),
        (RFE(Ridge()), AMOUNT, "predict", lambda m: m.predict(X)),
        (StackingRegressor([("a", Ridge())]), AMOUNT, "predict", lambda m: m.predict(X)),
        (PLSRegression(), AMOUNT, "predict", lambda m: m.predict(X)),
        (KMeans(3, random_state=0), None, "", lambda m: m.transform(X)),
        (make_pipeline(PCA(2), "passthrough"), None, "", lambda m: m.transform(X)),
    ],
)
def test_the_output_is_a_score_and_never_a_code(model, y, note, expected):
    model = clone(model).fit(X, y)
    store = capture(model, X, "output", batch_size=25)
    same(store["output"], expected(model))
    assert list_layers(model, X).loc["output", "note"] == note


def test_a_search_over_nested_pipelines_on_the_whole_cohort_table():
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    prepare = Pipeline([("encode", encode), ("skip", "passthrough"), ("pca", PCA(3))])
    head = TransformedTargetRegressor(mlp(MLPRegressor), transformer=StandardScaler())
    search = GridSearchCV(Pipeline([("prepare", prepare), ("net", head)]), {}, cv=2)
    features = TABLE[["site", "b", "a"]]
    model = search.fit(features, AMOUNT).best_estimator_
    for table in (TABLE, pl.from_pandas(TABLE)):
        store = capture(search, table, ids="subject")
        assert list(store) == ["prepare.encode", "prepare", "net.hidden1", "net.hidden2", "output"]
        same(store["prepare"], model[:-1].transform(features))
        same(store["output"], search.predict(features))
    shuffled = TABLE[["subject", "a"]].sample(frac=1, random_state=0)
    result = icon_stats.fit({"output": store["output"]}, shuffled, id="subject", adjust=False)
    r = np.corrcoef(search.predict(features), X[:, 0])[0, 1]
    assert result.rsquared["output"] == pytest.approx(r**2)
    listed = list_layers(search, TABLE)
    assert listed.loc["net.hidden1", "shape"] == (5,)
    assert listed.loc["input", "note"] == "holds other things than numbers"
    chosen = capture(search, TABLE, ["net.hidden*", "prepare.pca"])
    assert list(chosen) == ["prepare.pca", "net.hidden1", "net.hidden2"]
    assert list(capture(search, TABLE, {"age": "net", "h": "*.hidden2"})) == ["h", "age"]


@pytest.mark.parametrize("names", [["left lobe", "b", "c", "d"], [3, 2, 1, 0]])
def test_lightgbm_gets_its_columns_by_name(names):
    lightgbm = pytest.importorskip("lightgbm")
    table = pd.DataFrame(X, columns=names)
    model = lightgbm.LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1).fit(table, AMOUNT)
    same(capture(model, table[names[::-1]])["output"], model.predict(table))
    doubled = icon_stats.intervene(model, table[names[::-1]], lambda rows: 2 * rows).to_frame()
    change = np.abs(model.predict(2 * table) - model.predict(table)).mean()
    assert doubled["change"][0] == pytest.approx(change)
    with pytest.raises(IconError, match="lacks the model's columns"):
        capture(model, table.add_prefix("other "))
    same(capture(model.fit(X, AMOUNT), TABLE[[*"abcd"]])["output"], model.predict(X))


def test_sparse_steps_and_ids_across_batches(monkeypatch):
    monkeypatch.setattr(estimators, "_DENSE_VALUES", 500)
    notes = pd.Series([f"w{row % 7} v{row}" for row in range(60)], TABLE["subject"])
    model = make_pipeline(TfidfVectorizer(), mlp()).fit(notes, TWO)
    store = capture(model, notes, batch_size=25)
    assert store.ids == tuple(TABLE["subject"])
    same(store["tfidfvectorizer"], model[0].transform(notes).toarray())
    same(expit(store["output"]), model.predict_proba(notes)[:, 1])


def test_a_step_that_works_in_place_spoils_neither_the_data_nor_a_layer():
    steps = StandardScaler(copy=False, with_std=False), StandardScaler(copy=False), Ridge()
    model, data = make_pipeline(*steps).fit(X.copy(), AMOUNT), X.copy()
    store = capture(model, data, ["input", "standardscaler-1"])
    same(data, X)
    same(store["input"], X)
    same(store["standardscaler-1"], X - X.mean(axis=0))


def test_a_step_that_mixes_rows_is_not_run_in_batches():
    model = make_pipeline(FunctionTransformer(zscore), Ridge()).fit(X, AMOUNT)
    same(capture(model, X)["output"], model.predict(X))
    with pytest.raises(IconError, match="depend on the other rows"):
        capture(model, X, batch_size=20)


def test_layers_without_numbers():
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(), Ridge()
    model = make_pipeline(*steps).fit(TABLE[["site"]].astype(object), AMOUNT)
    assert list(capture(model, TABLE)) == ["onehotencoder", "output"]
    with pytest.raises(IconError, match="other things than numbers"):
        capture(model, TABLE, "simpleimputer")
    with pytest.raises(IconError, match="classes but no scores"):
        capture(VotingClassifier([("a", SVC())]).fit(X, TWO), X)
    gap = np.where(np.arange(60)[:, None] == 41, np.nan, X)
    with pytest.warns(IconWarning, match="first for row 41"):
        capture(StandardScaler().fit(X), gap, batch_size=25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": Ridge()}, "NotFittedError"),
        ({"data": X[:, :2]}, "has 2 features"),
        ({"data": "features.csv"}, "Cannot take rows"),
        ({"data": X[:0]}, "no rows"),
        ({"layers": "hiden1"}, "Did you mean 'hidden1'"),
        ({"layers": {"h": "hidden*"}}, "is given the one name"),
        ({"layers": []}, "at least one layer"),
        ({"ids": "subject"}, "no column of ids"),
        ({"ids": range(5)}, "5 ids for 60"),
        ({"gradients": 0}, "gradients= is for PyTorch"),
        ({"pool": "spatial"}, "pool= is for PyTorch"),
    ],
)
def test_bad_calls(options, message):
    with pytest.raises(IconError, match=message):
        capture(**{"model": mlp().fit(X, TWO), "data": X} | options)


def test_torch_is_never_imported():
    code = """
import sys, icon_stats
from sklearn.linear_model import Ridge
data = [[0.0], [1.0], [3.0]]
model = Ridge().fit(data, [0, 1, 2])
icon_stats.list_layers(model, data), icon_stats.capture(model, data)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
