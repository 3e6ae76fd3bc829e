import numpy as np
import pandas as pd
import pytest

from icon_stats.data.layer_design import prepare
from icon_stats.data.options import TableOptions
from tests.loud import Loud

N = 60


@pytest.fixture
def cohort():
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "age": rng.uniform(20, 80, N),
            "sex": rng.choice(["F", "M"], N),
            "site": rng.choice(["Bonn", "Graz", "Oslo"], N),
            "bmi": rng.normal(25, 3, N),
        }
    )


@pytest.fixture
def layer(cohort):
    """Its first column is the age, which shows whether rows were matched rightly."""
    return np.column_stack([cohort["age"], np.random.default_rng(6).normal(size=(N, 3))])


@pytest.fixture
def ids():
    return [f"{row:04d}" for row in range(500, 500 + N)]


@pytest.fixture
def notes():
    return Loud()


@pytest.fixture
def design(notes):
    return lambda activations, concepts, outcome=None, **options: prepare(
        activations, concepts, outcome, TableOptions(**options), notes
    )


@pytest.fixture
def projector():
    """The projection on the span of some centred columns, which no coding changes."""

    def projector(*columns):
        block = np.column_stack(columns).astype(float)
        block = block - block.mean(axis=0)
        return block @ np.linalg.pinv(block, rcond=1e-10)

    return projector
