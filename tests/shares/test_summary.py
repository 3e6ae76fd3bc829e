import csv
import io
import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.iolib.summary import Summary

import icon_stats
from tests.cohorts import mixed_cohort

pytestmark = pytest.mark.filterwarnings("ignore::icon_stats.IconWarning")


def test_the_summary_has_what_a_reader_needs():
    layer, concepts = mixed_cohort(0)
    concepts.loc[:2, "other"] = np.nan
    result = icon_stats.fit(layer, concepts, "b", n_boot=40, n_perm=39, seed=12)
    assert isinstance(result.summary(), Summary)
    text = result.summary().as_text()
    for pattern in [r"Rows used +117", r"Rows dropped +3", r"site +factor +4", r"Seed +12"]:
        assert re.search(pattern, text)
    assert "40 bootstrap resamples of rows" in text
    rows = re.findall(r"^(.+?)  .*?(\d\.\d{4})  \[(\S+), (\S+)\]", text, re.MULTILINE)
    falling = result.importance["layer"].sort_values(ascending=False, kind="stable")
    names = [name.replace(" (outcome)", "") for name, *_ in rows]
    assert names == [*falling.index, "(unexplained)"]
    assert "b (outcome)" in [name for name, *_ in rows]
    expected = result.to_frame().set_index("concept").loc[names, ["importance", "lower", "upper"]]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), expected, atol=5e-5)


def test_a_concept_that_cannot_be_separated_names_its_rival():
    random = np.random.default_rng(0)
    melanoma = random.random(1000) < 0.2
    vignette = melanoma & (random.random(1000) < 0.9)
    concepts = {"age": random.normal(size=1000), "vignette": vignette, "melanoma": melanoma}
    logit = 2.0 * melanoma + 0.5 * vignette + concepts["age"] + random.normal(size=1000)
    notes = " ".join(icon_stats.fit(logit, concepts).notes)
    assert "'vignette' from 'melanoma'" in notes
    assert "'age'" not in notes


def test_concepts_that_mask_each_other_are_named_too():
    a, rest, other, noise = np.random.default_rng(0).normal(size=(4, 1000))
    b = 0.9 * a + 0.44 * rest
    notes = " ".join(icon_stats.fit(a - b + noise / 5, {"other": other, "a": a, "b": b}).notes)
    assert "'a' from 'b'" in notes


def test_many_concepts_and_layers_stay_legible():
    random = np.random.default_rng(0)
    concepts = pd.DataFrame(random.normal(size=(600, 100))).add_prefix("concept_")
    layers = {f"block{k}": concepts.iloc[:, k] + random.normal(size=600) for k in range(20)}
    result = icon_stats.fit({name: layer.to_numpy() for name, layer in layers.items()}, concepts)
    lines = result.summary().as_text().splitlines()
    assert len(lines) < 170
    assert max(map(len, lines)) <= 100
    assert any(re.match(r"block7 .* concept_7 0\.\d{3}", line) for line in lines)
    assert "Layer: block7" in result.summary(layers="block7").as_text()
    with pytest.raises(icon_stats.IconError, match="no layer 'block77'"):
        result.summary(layers=["block77"])


def test_names_stay_text_in_every_form():
    layer, concepts = mixed_cohort(0)
    names = {
        "a": "<script>x</script>",
        "b": r"\input{x}_$5 & 10%",
        "proxy": "=1+1",
        "flag": "\x1b[2J",
    }
    summary = icon_stats.fit({"<b>": layer}, concepts.rename(columns=names)).summary()
    assert "\x1b" not in summary.as_text()
    assert "&lt;script&gt;x" in summary.as_html()
    assert not re.search("<script|<b>", summary.as_html())
    assert r"\textbackslash{}input\{x\}\_\$5 \& 10\%" in summary.as_latex()
    assert r"\input" not in summary.as_latex()
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_all_overlaps_stand_in_one_note_and_a_proxy_is_not_understated():
    age, rest, noise = np.random.default_rng(0).normal(size=(3, 2000))
    (note,) = icon_stats.fit(age + noise, {"age": age, "grip": age + rest / 2}).notes
    assert "'grip' from 'age'" in note and "'age' from 'grip'" in note


def test_a_p_value_at_its_floor_is_shown_as_a_bound():
    age, other, noise = np.random.default_rng(0).normal(size=(3, 200))
    text = str(icon_stats.fit(age + noise, {"age": age, "other": other}, n_perm=99, seed=0))
    assert re.search(r"^age .* <=0\.010  <=0\.020$", text, re.MULTILINE) and "at most" in text
    assert not re.search(r"^other .*<=", text, re.MULTILINE)


def test_rows_lost_to_the_join_are_counted_apart_from_incomplete_ones():
    layer, concepts = mixed_cohort(0)
    ids = pd.Index([f"s{k}" for k in range(120)])
    concepts = concepts.assign(other=concepts["other"][:-3], w=concepts.index != 9).set_index(ids)
    result = icon_stats.fit(pd.DataFrame(layer, ids), concepts[5:], join="inner", weights="w")
    assert (result.n_dropped, result.n_unmatched, result.n_incomplete) == (9, 5, 3)
    assert "5 unmatched, 3 with missing values, 1 with zero weight" in str(result)
