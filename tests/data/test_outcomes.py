"""Censored times, and outcomes with value labels."""

import numpy as np
import pandas as pd
import pytest

from icon_stats import IconError, subgroups
from icon_stats._util.errors import Notes
from icon_stats.data.options import TableOptions
from icon_stats.data.sample import read_sample

pytestmark = pytest.mark.filterwarnings("error::icon_stats.IconWarning")

RNG = np.random.default_rng(2)
STATUS = RNG.choice(3, 300, p=[0.4, 0.4, 0.2])
TABLE = pd.DataFrame({"futime": RNG.integers(1, 25, 300), "died": STATUS == 1})
TABLE = TABLE.assign(risk=RNG.random(300) / 2 + TABLE["died"] / 4, sex=RNG.choice(["F", "M"], 300))


def sample(table, event="died", positive=None, **options):
    roles = {"outcome": "futime", "folds": {"risk": {}}, "event": event, "positive": positive}
    return read_sample(table, TableOptions(**options), Notes(), concepts=["sex"], **roles)


def test_whole_months_are_a_time():
    found = sample(TABLE)
    assert found.outcome.kind == "numeric" and found.notes.texts() == ()
    assert not found.competing.any()


@pytest.mark.parametrize("name", ["censorship", "CNSR", "is_censored", "alive", "event_free"])
def test_a_status_that_may_mark_censoring_needs_its_event_named(name):
    table = TABLE.assign(**{name: 1 - TABLE["died"]})
    with pytest.raises(IconError, match="positive="):
        sample(table, name)
    np.testing.assert_array_equal(sample(table, name, 0).events, TABLE["died"])


@pytest.mark.parametrize("codes", [[0, 1, 2], [1, 2, 3], ["censored", "cancer", "accident"]])
def test_other_events_compete(codes):
    found = sample(TABLE.assign(died=np.array(codes)[STATUS]), positive=codes[1])
    np.testing.assert_array_equal(found.events + 2 * found.competing, STATUS)
    assert f"'{codes[2]}' as competing" in found.notes.texts()[0]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (TABLE["futime"].mask(TABLE.index == 7, -14.5), "negative in 1 rows, first in row 7"),
        (TABLE["futime"].where(TABLE["died"]), "100% of the censored rows"),
        (TABLE["futime"].mask(TABLE["died"] & (TABLE.index > 50)), "of the rows with the event"),
    ],
)
def test_times_that_are_no_follow_up(times, message):
    with pytest.raises(IconError, match=message):
        sample(TABLE.assign(futime=times))
    assert len(sample(TABLE.assign(futime=times), as_is="futime").table) == times.count()


@pytest.mark.parametrize(
    ("plain", "labelled"),
    [
        ({"outcome": "died", "prediction": "call"}, {}),
        ({"outcome": "died", "prediction": "risk"}, {}),
        ({"outcome": "died", "prediction": "risk", "positive": 1}, {}),
        ({"outcome": "died", "prediction": "risk", "positive": 1}, {"positive": "yes"}),
        ({"outcome": "futime", "prediction": "risk", "event": "died"}, {}),
    ],
)
def test_value_labels_do_not_cost_an_outcome_its_codes(tmp_path, plain, labelled):
    table = TABLE.assign(died=TABLE["died"] * 1, call=(TABLE["risk"] > 0.4) * 1)
    path = tmp_path / "cohort.dta"
    table.to_stata(path, write_index=False, value_labels={"died": {0: "no", 1: "yes"}})
    expected = subgroups(table, by="sex", n_boot=0, **plain)
    found = subgroups(path, by="sex", n_boot=0, **plain | labelled)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_a_horizon_needs_to_know_which_code_is_censored():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": rng.exponential(size=200), "p": rng.random(200)})
    data["end"] = rng.choice(["relapse", "death", "study end"], 200)
    roles = {"outcome": "t", "prediction": "p", "event": "end", "positive": "relapse"}
    assert subgroups(data, **roles).nobs == 200
    with pytest.raises(IconError, match="censored time from a competing event"):
        subgroups(data, **roles, horizon=1)
