"""A layer gives the same sums however it lies in memory, and is never written to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from icon_stats.core.blocks import Rescaled, block_jobs, standardise_layer
from icon_stats.core.moments import layer_moments
from icon_stats.data.layers.layer import ArrayLayer, RowSubset

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "some columns": lambda values: np.hstack([values, values])[:, : values.shape[1]],
    "every other column": lambda values: values.repeat(2, axis=1)[:, ::2],
    "backwards": lambda values: values[::-1].copy()[::-1],
    "swapped bytes": lambda values: values.astype(values.dtype.newbyteorder()),
}


def basis_of(n):
    columns = np.random.default_rng(1).normal(size=(n, 3))
    return np.linalg.qr(columns - columns.mean(axis=0)).Q * np.sqrt(n)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("needs", ["nothing", "centring", "more centring", "rescaling", "weights"])
def test_a_block_is_standardised_and_its_layer_unchanged(layout, needs):
    random = np.random.default_rng(0)
    plain = random.standard_normal((2400, 140), dtype=np.float32)
    weights = np.resize([0.5, 1.5], len(plain)) if needs == "weights" else None
    if needs == "centring":
        plain += 50
    elif needs == "more centring":
        plain[np.arange(len(plain)) % 150 > 0] += 50  # all but the rows that are looked at first
    elif needs == "rescaling":
        plain[:, 7] *= 1e-20
    values = LAYOUTS[layout](plain.copy())
    block = standardise_layer(Rescaled(ArrayLayer(values), weights, scale=True), 0, 140)

    assert_array_equal(values, plain)
    assert values.flags.writeable
    centred = plain - np.average(plain.astype(float), axis=0, weights=weights)
    expected = centred / np.sqrt(np.average(centred**2, axis=0, weights=weights))
    assert_allclose(block.standardised(), expected, atol=2e-5)


def test_a_tall_layer_has_the_moments_of_the_plain_formula():
    values = np.random.default_rng(0).standard_normal((13_000, 400), dtype=np.float32)
    layer, basis = ArrayLayer(values), basis_of(13_000)
    assert [list(job) for job in block_jobs(layer)] == [[0], [256]]
    standard = (values - values.mean(axis=0, dtype=float)) / values.std(axis=0, dtype=float)
    covariance, moments = basis.T @ standard / 13_000, layer_moments(layer, basis)
    assert_allclose(moments.explained, covariance @ covariance.T / 400, rtol=0, atol=1e-10)
    assert_allclose(moments.scores, standard @ covariance.T / 400, rtol=0, atol=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("last", [1, 3, 129, 255])
def test_a_view_and_a_copy_give_the_very_same_sums(dtype, last):
    viewed = ArrayLayer(np.random.default_rng(0).normal(size=(700, 256 + last)).astype(dtype))
    one, other = (
        layer_moments(layer, basis_of(700), width=256)
        for layer in (viewed, RowSubset(viewed, np.arange(700)))
    )
    assert_array_equal(one.explained, other.explained)
    assert_array_equal(one.scores, other.scores)
