import threading
import warnings

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import icon_stats
from icon_stats.baselines.linear_models import fit_logistic


@pytest.mark.parametrize("levels", [(0, 1), (1, 4), (0, 2, 3, 7)])
@pytest.mark.parametrize("alpha", [0.1, 30.0])
def test_it_is_scikit_learns_fit(levels, alpha):
    random = np.random.default_rng(0)
    features = random.normal(size=(150, 8)) * np.geomspace(0.3, 3, 8)
    codes = np.array(levels)[random.gumbel(features[:, : len(levels)]).argmax(axis=1)]
    renamed = "alpha" in LogisticRegression().get_params()
    reference = LogisticRegression(**{"alpha": alpha} if renamed else {"C": 1 / alpha})
    reference.fit(features, codes)
    model = fit_logistic(features, codes, alpha, 1e-4)
    np.testing.assert_array_equal(model.classes, reference.classes_)
    np.testing.assert_allclose(model.slopes, reference.coef_, atol=1e-6)
    np.testing.assert_allclose(
        model.probabilities(features), reference.predict_proba(features), atol=1e-6
    )


def test_the_baselines_neither_warn_nor_touch_the_filters_on_their_threads(monkeypatch):
    random = np.random.default_rng(0)
    layer = random.normal(size=(90, 40)) * np.geomspace(1e-3, 1, 40)
    concepts = {
        "x": layer[:, 1],
        "flag": layer[:, 0] > 0,
        "site": [f"s{i // 2}" for i in range(90)],
    }
    entered, enter = set(), warnings.catch_warnings.__enter__
    with warnings.catch_warnings(), threadpool_limits(3):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", icon_stats.IconWarning)
        monkeypatch.setattr(
            warnings.catch_warnings,
            "__enter__",
            lambda self: entered.add(threading.get_ident()) or enter(self),
        )
        icon_stats.compare(layer, concepts, methods=["probe", "cav_classic"], gradients=layer)
    assert entered <= {threading.get_ident()}
