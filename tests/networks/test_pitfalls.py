"""The ways to get silently wrong activations."""

import copy
from collections import namedtuple
from threading import Event, Thread

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from icon_stats import IconWarning, capture, open_store
from icon_stats._util.errors import InputError


def test_an_in_place_relu_does_not_overwrite_a_layer(mlp, x, close):
    store = capture(mlp, x, ["0", "1"], batch_size=4)
    assert (mlp[0](x) < 0).any()
    close(store["0"], mlp[0](x))
    close(store["1"], mlp[0](x).relu())


def test_an_in_place_residual_sum_does_not_overwrite_a_layer(net, x, close):
    model = net(lambda self, x: self.fc(x).add_(x), fc=nn.Linear(4, 4))
    close(capture(model, x, "fc")["fc"], model.fc(x))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x.numpy(), list])
def test_a_model_that_changes_its_input_spoils_neither_the_data_nor_the_layer(net, x, wrap, close):
    model = net(lambda self, x: self.fc(x.sub_(5)), fc=nn.Linear(4, 2))
    original = x.clone()
    store = capture(model, wrap(x), ["input", "fc"])
    assert x.equal(original)
    close(store["input"], original)
    close(store["fc"], model.fc(original - 5))


@pytest.fixture
def twice(net):
    return net(
        lambda self, x: self.act(self.fc(self.act(x))),
        act=nn.Tanh(),
        fc=nn.Linear(4, 3),
        idle=nn.Linear(1, 1),
    )


def test_a_module_that_runs_twice_must_be_named_by_its_call(twice, x, close):
    with pytest.raises(InputError, match=r"runs 2 times.*'act#1' and 'act#2'"):
        capture(twice, x, "act")
    store = capture(twice, x, ["act#2", "act#1"], batch_size=4)
    assert list(store) == ["act#1", "act#2"]
    close(store["act#1"], x.tanh())
    close(store["act#2"], twice(x))
    with pytest.raises(InputError, match=r"no layer 'act#3'"):
        capture(twice, x, "act#3")


def test_one_module_under_two_names_runs_twice(x):
    shared = nn.Linear(4, 4)
    with pytest.raises(InputError, match="runs 2 times"):
        capture(nn.Sequential(shared, nn.ReLU(), shared), x, "2")


def test_a_module_that_never_runs(twice, x):
    with pytest.raises(InputError, match="'idle' never ran"):
        capture(twice, x, ["fc", "idle"])
    assert list(capture(twice, x, "*")) == ["act#1", "fc", "act#2"]


@pytest.mark.parametrize("extra_calls", [-1, 1])
def test_a_module_that_runs_more_or_less_often_in_a_later_batch(net, extra_calls):
    def forward(self, x):
        for _ in range(1 + extra_calls * bool((x == 5).any())):
            x = self.fc(x)
        return x

    with pytest.raises(InputError, match="'fc' does not run equally often"):
        capture(net(forward, fc=nn.Linear(1, 1)), torch.arange(40.0)[:, None], "fc", batch_size=4)


def test_a_module_that_sees_only_some_rows_of_a_later_batch(net):
    model = net(lambda self, x: (self.fc(x[x[:, 0] != 5]), x)[1], fc=nn.Linear(1, 2))
    with pytest.raises(InputError, match="does not see every row"):
        capture(model, torch.arange(40.0)[:, None], "fc", batch_size=4)


def test_a_tuple_must_be_subscripted_and_a_state_has_its_rows_second(net, close):
    # Three layers, three steps and three trial rows: shapes alone cannot find the rows.
    model = net(lambda self, x: self.lstm(x)[0], lstm=nn.LSTM(2, 3, num_layers=3, batch_first=True))
    x = torch.randn(9, 3, 2)
    with pytest.raises(InputError, match=r"gives 3 tensors.*'lstm\[0\]', 'lstm\[1\]\[0\]'"):
        capture(model, x, "lstm")
    store = capture(model, x, ["lstm[0]", "lstm[1][0]"], batch_size=3)
    steps, (state, _) = model.lstm(x)
    close(store["lstm[0]"], steps)
    close(store["lstm[1][0]"], state.transpose(0, 1))


def test_dicts_and_named_tuples(net, x, close):
    pair = namedtuple("pair", "values attention")
    model = net(
        lambda self, x: {"score": self.block(x).values.sum(1), "twice": 2 * x},
        block=net(lambda self, x: pair(x + 1, None)),
    )
    with pytest.raises(InputError, match=r"'output\[score\]' and 'output\[twice\]'"):
        capture(model, x, "output")
    store = capture(model, x, ["block", "output['twice']", "output[score]"])
    close(store["block"], x + 1)
    close(store["output['twice']"], 2 * x)
    close(store["output[score]"], (x + 1).sum(1, keepdim=True))


@pytest.mark.parametrize(("steps", "batch_size"), [(3, 3), (4, 4), (5, 4), (2, 2), (5, 1)])
def test_a_batch_axis_that_is_not_first(net, steps, batch_size, close):
    model = net(lambda self, x: self.gru(x.transpose(0, 1))[0][-1], gru=nn.GRU(2, 3))
    x = torch.randn(12, steps, 2)
    store = capture(model, x, "gru[0]", batch_size=batch_size)
    close(store["gru[0]"], model.gru(x.transpose(0, 1))[0].transpose(0, 1))


def test_slices_folded_into_the_batch_axis(net, close):
    model = net(
        lambda self, x: self.conv(x.flatten(0, 1)).reshape(len(x), -1).sum(1),
        conv=nn.Conv2d(1, 2, 3),
    )
    x = torch.randn(7, 3, 1, 4, 4)
    expected = torch.stack([model.conv(scan) for scan in x])
    close(capture(model, x, "conv", batch_size=4)["conv"], expected)
    close(capture(model, x, "conv", pool="spatial")["conv"], expected.mean((1, 3, 4)))


def test_a_tensor_without_rows(net):
    model = net(lambda self, x: x + self.places(torch.arange(5)), places=nn.Embedding(5, 2))
    x = torch.randn(10, 5, 2)
    with pytest.raises(InputError, match="no values for each row"):
        capture(model, x, "places", batch_size=5)
    assert list(capture(model, x)) == ["output"]


@pytest.mark.parametrize(
    "module",
    [nn.GRU(4, 3), nn.BatchNorm1d(5, track_running_stats=False), nn.Softmax(dim=0)],
    ids=["sequence first", "batch statistics", "softmax over rows"],
)
def test_a_model_that_mixes_its_rows_is_refused(module):
    with pytest.raises(InputError, match="depend on the other rows"):
        capture(nn.Sequential(module), torch.randn(10, 5, 4), "*")


def test_the_way_out_for_batch_statistics_is_one_row_at_a_time(close):
    model, x = nn.BatchNorm1d(5, track_running_stats=False), torch.randn(4, 5, 6)
    expected = torch.cat([model(row[None]) for row in x])
    close(capture(model, x, "output", batch_size=1)["output"], expected)


@pytest.mark.parametrize("batch_size", [1, 4])
def test_dropout_that_ignores_eval_mode_is_refused(net, batch_size):
    model = net(lambda self, x: functional.dropout(x))
    with pytest.raises(InputError, match="samples even in eval mode"):
        capture(model, torch.randn(8, 50), "output", batch_size=batch_size)


@pytest.mark.parametrize("batch_size", [1, 5])
def test_squeeze_on_a_lone_last_row(net, x, batch_size, close):
    model = net(lambda self, x: self.fc(x).squeeze(), fc=nn.Linear(4, 1))
    close(capture(model, x, "output", batch_size=batch_size)["output"], model.fc(x))


@pytest.fixture
def training():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.BatchNorm1d(4))
    model(torch.randn(20, 4) + 3)
    model[3].eval()
    return model


def snapshot(model):
    return (
        [(module.training, len(module._forward_hooks)) for module in model.modules()],
        {key: value.tolist() for key, value in model.state_dict().items()},
        [(weight.requires_grad, weight.grad) for weight in model.parameters()],
        torch.is_grad_enabled(),
        torch.backends.mha.get_fastpath_enabled(),
        torch.get_rng_state().tolist(),
    )


@pytest.mark.parametrize("gradients", [False, True])
def test_a_model_in_training_mode_is_evaluated_and_restored(training, x, gradients, close):
    before = snapshot(training)
    store = capture(training, list(x), gradients=gradients)
    assert snapshot(training) == before
    close(store["output"], copy.deepcopy(training).eval()(x))


@pytest.mark.parametrize(("error", "seen"), [(KeyError, InputError), (KeyboardInterrupt,) * 2])
def test_an_exception_leaves_the_model_and_an_earlier_store_whole(
    training, x, tmp_path, error, seen
):
    def forward(model, batch):
        if len(batch) == 8:
            raise error("stop")
        return model(batch)

    earlier = np.asarray(capture(training, x, "0", out=tmp_path / "store")["0"])
    before = snapshot(training)
    with pytest.raises(seen, match="stop"):
        capture(training, x, forward=forward, batch_size=8, out=tmp_path / "store")
    assert snapshot(training) == before
    np.testing.assert_array_equal(open_store(tmp_path / "store")["0"], earlier)


def test_buffers_that_change_in_eval_mode_are_restored(net, x):
    def forward(self, x):
        self.count += 1
        self.last = x.mean(0)
        return x

    model = net(forward)
    model.register_buffer("count", torch.tensor(0))
    model.register_buffer("last", torch.zeros(4))
    before = snapshot(model)
    capture(model, x)
    assert snapshot(model) == before


def test_a_module_with_its_own_train_method_is_switched_back(net, x):
    class Merging(nn.Linear):
        merged = False

        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    model = nn.Sequential(Merging(4, 2))
    capture(model, x)
    assert model.training and not model[0].merged


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_stored_exactly_as_float32(mlp, x, dtype, close):
    mlp.to(dtype)
    store = capture(mlp, x, "0")
    assert store["0"].dtype == np.float32
    close(store["0"], mlp[0](x.to(dtype)), tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_pooled_without_overflow_or_rounding(dtype, close):
    x = (torch.rand(4, 300, 2) * 1000).to(dtype)
    close(capture(nn.Identity(), x, "output", pool="tokens")["output"], x.double().mean(1))


def test_autocast(mlp, x, close):
    with torch.autocast("cpu", torch.bfloat16):
        close(capture(mlp, x, "output")["output"], mlp(x), tolerance=0)


def test_overflow_names_the_row(x):
    model = nn.Linear(4, 2).half()
    x[5] = 1e6
    with pytest.warns(IconWarning, match="NaN or infinite values, first for 'f'"):
        capture(model, x, "output", ids=list("abcdefghijk"), batch_size=4)


def test_float64_keeps_its_precision(mlp, x, close):
    store = capture(mlp.double(), x, "output")
    assert store["output"].dtype == np.float64
    close(store["output"], mlp(x.double()), tolerance=1e-13)


def test_complex_layers_and_codes_are_refused(net, x):
    with pytest.raises(InputError, match="is complex"):
        capture(net(lambda self, x: torch.fft.fft(x)), x, "output")
    with pytest.raises(InputError, match="holds integers"):
        capture(net(lambda self, x: x.argmax(1)), x, "output")
    store = capture(net(lambda self, x: x.argmax(1)), x, "output", as_is=True)
    np.testing.assert_array_equal(store["output"], x.argmax(1, keepdim=True))


def test_captures_that_overlap_leave_the_fused_attention_as_it_was(net, x):
    inside, done, seen = Event(), Event(), []

    def slow(self, x):
        inside.set()
        assert done.wait(30)
        seen.append(torch.backends.mha.get_fastpath_enabled())
        return x

    def starter(self, x):
        if not inside.is_set():
            thread.start()
            assert inside.wait(30)
        return x

    thread = Thread(target=capture, args=(net(slow), x))
    capture(net(starter), x)
    done.set()
    thread.join()
    assert seen and not any(seen) and torch.backends.mha.get_fastpath_enabled()
