"""PyTorch tensors as layers, ids and outcomes."""

import pickle

import numpy as np
import pytest
import torch

from icon_stats import IconError, fit
from icon_stats.data.ids import as_ids
from icon_stats.data.layers.layer import array_layer

# Small whole numbers, which every type down to bfloat16 holds exactly.
CUBE = np.random.default_rng(0).integers(-50, 50, (12, 2, 5)).astype(np.float32)
FLAT = CUBE.reshape(12, 10)


class Annotated(torch.Tensor):
    """A subclass from another module, as MONAI's MetaTensor is."""


@pytest.mark.parametrize(
    "source",
    [
        list(torch.tensor(CUBE, requires_grad=True).bfloat16()),
        torch.tensor(CUBE, requires_grad=True) * 1,
        torch.tensor(CUBE).half(),
        torch.tensor(CUBE).bfloat16(),
        torch.tensor(CUBE.T.copy()).bfloat16().permute(2, 1, 0),
        torch.tensor(FLAT[:, 0]).bfloat16(),
    ],
)
def test_every_form_gives_the_same_columns(source):
    given = array_layer(source, "the layer")
    for layer in (given, pickle.loads(pickle.dumps(given))):
        parts = [layer.block(start, start + 3) for start in range(0, layer.n_columns, 3)]
        assert {part.dtype for part in parts} == {layer.dtype}
        np.testing.assert_array_equal(np.hstack(parts), FLAT if len(parts) > 1 else FLAT[:, :1])


def test_a_tensor_is_not_copied():
    tensor = torch.tensor(CUBE, requires_grad=True)
    assert np.shares_memory(array_layer(tensor, "the layer").block(0, 3), tensor.detach().numpy())


def test_ids_and_outcomes():
    assert as_ids(torch.tensor([7, 8]), "the ids") == ("7", "8")
    concepts, outcome = {"age": FLAT[:, 0] / 7}, FLAT[:, 1] / 8
    expected = fit(FLAT, concepts, outcome).importance
    tensor = torch.tensor(outcome, requires_grad=True)
    for vector in (tensor[:, None], tensor.as_subclass(Annotated)):
        np.testing.assert_array_equal(fit(FLAT, concepts, vector).importance, expected)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (torch.empty(0, 3, dtype=torch.bfloat16), "empty"),
        (torch.tensor(FLAT * 1j), "complex"),
        (torch.empty(3, 3, device="meta"), "meta"),
    ],
)
def test_bad_tensors(source, message):
    with pytest.raises(IconError, match=message):
        fit(source, {"age": FLAT[:, 0] / 7})
