import warnings

import pytest
import torch
from torch import nn

from icon_stats import IconWarning


@pytest.fixture(autouse=True)
def seeded_and_quiet():
    """A warning that a test does not expect fails it."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", IconWarning)
        warnings.filterwarnings("ignore", message=".*torch.jit.*")
        yield


@pytest.fixture
def net():
    """Build a model from a function of (self, inputs) and its named modules."""

    def build(function, **modules):
        model = type("Net", (nn.Module,), {"forward": function})()
        for name, module in modules.items():
            model.add_module(name, module)
        return model

    return build


@pytest.fixture
def mlp():
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(inplace=True), nn.Linear(6, 2))


@pytest.fixture
def x():
    return torch.randn(11, 4)


@pytest.fixture
def close():
    """Assert that a stored layer equals a tensor, shape included."""

    def check(layer, expected, tolerance=1e-5):
        values = torch.from_numpy(layer.__array__().copy())
        expected = expected.detach().to(values.dtype)
        torch.testing.assert_close(values, expected, atol=tolerance, rtol=tolerance)

    return check
