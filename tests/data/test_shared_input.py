"""Every public function takes its table, its seed and its paths in the same way."""

import numpy as np
import pandas as pd
import pytest

import icon_stats
from icon_stats import IconError
from tests.release.snapshot import seeded_cohort

LAYERS, DATA = seeded_cohort()
CONCEPTS = "site + sex + grip"
ROLES = {"outcome": "age", "prediction": "predicted", "concepts": ["site", "grip"]}


def fitted(data=DATA, **options):
    return icon_stats.fit(LAYERS, data, "age", formula=CONCEPTS, **options)


CALLS = {
    "fit": lambda data, **options: fitted(data, n_boot=20, **options),
    "compare": lambda data, **options: icon_stats.compare(
        LAYERS, data, "age", formula=CONCEPTS, methods="probe", **options
    ),
    "ood_test": lambda data, **options: icon_stats.ood_test(data, **ROLES, **options),
    "partial_r2_test": lambda data, seed, **options: icon_stats.partial_r2_test(
        data, **ROLES, **options
    ),
    "validate": lambda data, seed, **options: icon_stats.validate(
        fitted(data, **options), data, prediction="predicted", seed=seed, reweight=False
    ),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("saved", [False, True])
def test_the_cluster_may_be_a_level_of_the_index(call, saved, tmp_path):
    indexed = DATA.set_index("person", append=True)
    if saved:
        indexed.to_parquet(tmp_path / "cohort.parquet")
        indexed = tmp_path / "cohort.parquet"
    expected, found = (CALLS[call](data, cluster="person", seed=0) for data in (DATA, indexed))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert "person" in found.summary().as_text()


@pytest.mark.parametrize("call", CALLS)
def test_an_unknown_cluster_is_named(call):
    with pytest.raises(IconError, match=r"no column 'persn'\. Did you mean 'person'"):
        CALLS[call](DATA, cluster="persn", seed=0)


@pytest.mark.parametrize("call", ["fit", "compare", "ood_test", "validate"])
def test_a_generator_gives_a_seed_that_repeats_the_result(call):
    rng = np.random.default_rng(3)
    results = [CALLS[call](DATA, seed=each) for each in (rng, np.random.default_rng(3), rng)]
    first, again, later = (r.settings["seed"] if call == "fit" else r.seed for r in results)
    assert first == again != later
    pd.testing.assert_frame_equal(CALLS[call](DATA, seed=first).to_frame(), results[0].to_frame())


def test_balance_takes_a_generator():
    first, again = (
        icon_stats.balance(DATA, outcome="age", concept="site", seed=np.random.default_rng(3))
        for _ in range(2)
    )
    assert first.index.equals(again.index)


@pytest.mark.parametrize("wrong", [None, 3, b"x", [], ""])
def test_a_path_or_table_of_the_wrong_kind_is_refused(wrong):
    result = fitted()
    calls = [icon_stats.load, icon_stats.open_store, icon_stats.read_table, icon_stats.read_nifti]
    calls += [icon_stats.inspect_table, result.save, result.report]
    calls += [lambda value: icon_stats.fit(value, DATA), lambda value: fitted(value)]
    calls += [lambda value: icon_stats.validate(value, DATA, prediction="predicted")]
    calls += [lambda value: icon_stats.voxel_map(value, DATA, concept="age")]
    for call in calls:
        with pytest.raises(IconError):
            call(wrong)


def test_layers_of_a_summary_must_be_names():
    with pytest.raises(IconError, match="no layer '3'"):
        fitted().summary(layers=3)


def test_validate_refuses_a_misspelt_option_even_without_an_ood_test():
    grouped = icon_stats.fit(
        LAYERS, DATA[["age", "sex", "grip"]], "age", groups={"body": ["sex", "grip"]}
    )
    with pytest.raises(TypeError, match="'alhpa'"):
        icon_stats.validate(grouped, DATA, prediction="predicted", alhpa=0.01)


def test_validate_can_correct_the_ood_tests():
    plain, corrected = (
        icon_stats.validate(
            fitted(), DATA, prediction="predicted", seed=0, ood_correction=method
        ).ood
        for method in (None, "bonferroni")
    )
    expected = np.minimum(3 * plain.to_frame()["pvalue"], 1)
    assert list(corrected.to_frame()["pvalue_adj"]) == pytest.approx(list(expected))


@pytest.mark.parametrize("count", [10**9, 1e9, 10**400], ids=["int", "float", "beyond a float"])
def test_counts_that_would_fill_the_memory_are_refused(count):
    for option in ("n_boot", "n_perm"):
        with pytest.raises(IconError, match=f"{option} can be at most"):
            fitted(**{option: count})
    with pytest.raises(IconError, match="n_orders can be at most"):
        icon_stats.compare(LAYERS, DATA, n_orders=count)


def test_validate_follows_the_fit_in_what_is_real_and_in_the_repeats_found():
    data = DATA.drop(columns="person").assign(grip=DATA["grip"].mask(DATA.index == 3, 4000))
    vouched = fitted(data, as_is="grip")
    assert icon_stats.validate(vouched, data, prediction="predicted").nobs == len(data)

    rows = np.arange(len(DATA)) % 300
    twice = DATA.drop(columns="person").iloc[rows]
    result = fitted(twice)
    assert icon_stats.validate(result, twice, prediction="predicted").cluster == "(repeated rows)"
