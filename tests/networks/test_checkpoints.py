import copy
import os

import pytest
import torch
from torch import nn

from icon_stats import capture
from icon_stats._util.errors import InputError


def build():
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))
    model(torch.randn(9, 4))
    return model.eval()


def weights(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def test_one_layer_is_followed_in_epoch_order_and_the_weights_restored(x, tmp_path, close):
    model, epochs = build(), {f"epoch{number}": build() for number in (10, 2, 1)}
    for name, epoch in epochs.items():
        torch.save(epoch.state_dict(), tmp_path / f"{name}.pt")
    before = weights(model)
    store = capture(model, x, "1", checkpoints=tmp_path / "epoch*.pt", batch_size=4)
    assert list(store) == ["epoch1", "epoch2", "epoch10"]
    for name, epoch in epochs.items():
        close(store[name], epoch[:2](x))
    assert weights(model) == before


def test_the_models_own_state_dict_is_not_overwritten_by_another(x, close):
    model, early = build(), build()
    checkpoints = {0: early.state_dict(), "now": model.state_dict(), "later": early.state_dict()}
    store = capture(model, x, ["1", "output"], checkpoints=checkpoints, gradients=True)
    assert list(store)[:4] == ["0: 1", "0: output", "now: 1", "now: output"]
    close(store["0: output"], early(x))
    close(store["now: output"], model(x))
    close(store.gradients["0"]["0: 1"], early[2].weight.expand(11, 3))


def test_state_dicts_kept_without_a_copy_are_refused(x):
    model = build()
    with pytest.raises(InputError, match="'1' is the very same weights"):
        capture(model, x, "1", checkpoints=[model.state_dict(), model.state_dict()])
    copies = [copy.deepcopy(model.state_dict()) for _ in range(2)]
    assert list(capture(model, x, "1", checkpoints=copies)) == ["0", "1"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda state: {"epoch": 3, "model_state_dict": state},
        lambda state: {"state_dict": {f"model.{key}": value for key, value in state.items()}},
        lambda state: {f"module._orig_mod.{key}": value for key, value in state.items()},
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_the_usual_wrappings(x, tmp_path, wrap, zipped, close):
    saved = build()
    file = tmp_path / "last.ckpt"
    torch.save(wrap(saved.state_dict()), file, _use_new_zipfile_serialization=zipped)
    close(capture(build(), x, "output", checkpoints=[file])["last"], saved(x))


def test_safetensors_with_tied_weights_are_labelled_by_folder(x, tmp_path, close):
    safetensors = pytest.importorskip("safetensors.torch")
    models = [nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)) for _ in range(3)]
    for step, model in enumerate(models):
        model[1].weight = model[0].weight
        (tmp_path / f"step-{step}").mkdir()
        safetensors.save_model(model, tmp_path / f"step-{step}" / "model.safetensors")
    store = capture(models[0], x, "1", checkpoints=tmp_path / "*" / "model.safetensors")
    close(store["step-2"], models[2](x))


def test_a_pickle_is_refused_without_being_run(x, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content in (Trap(), build()):
        torch.save(content, tmp_path / "model.pt")
        with pytest.raises(InputError, match=r"model\.pt holds a pickled"):
            capture(build(), x, "1", checkpoints=[tmp_path / "model.pt"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("1.running_mean"), "lacks '1.running_mean'"),
        (lambda state: state.update(extra=torch.ones(1)), "has the unknown 'extra'"),
        (lambda state: state.update({"0.bias": torch.ones(9)}), "another shape for '0.bias'"),
    ],
)
def test_weights_of_another_network_are_refused(x, change, message):
    state = build().state_dict()
    change(state)
    with pytest.raises(InputError, match=f"'odd' does not fit the model.*{message}"):
        capture(build(), x, "1", checkpoints={"odd": state})


def test_bad_files_and_arguments(x, tmp_path):
    model, file = build(), tmp_path / "cut.pt"
    torch.save(model.state_dict(), file)
    file.write_bytes(file.read_bytes()[:500])
    for checkpoints, message in [
        ([file], r"cut\.pt cannot be read"),
        ([file, file], "do not tell them apart"),
        ([tmp_path], "is not a file"),
        (tmp_path / "*.pth", "No checkpoint matches"),
        (model.state_dict(), "checkpoints= must be"),
        ([], "checkpoints= must be"),
    ]:
        with pytest.raises(InputError, match=message):
            capture(model, x, "1", checkpoints=checkpoints)


def test_the_weights_are_restored_after_an_exception(x):
    model = build()
    before = copy.deepcopy(weights(model))
    with pytest.raises(InputError, match="failed"):
        capture(model, x[:, :2], "1", checkpoints=[build().state_dict()])
    assert weights(model) == before


def test_autocast_keeps_no_checkpoints_weights(x, close):
    model, epochs = build(), {"a": build(), "b": build()}
    states = {name: epoch.state_dict() for name, epoch in epochs.items()}
    with torch.autocast("cpu", torch.bfloat16):
        before = model(x)
        store = capture(model, x, "output", checkpoints=states)
        assert model(x).equal(before)
        for name, epoch in epochs.items():
            close(store[name], epoch(x))
        capture(model, x, "output")
        model(x).sum().backward()
    assert model[0].weight.grad is not None


class Caching(nn.Linear):
    cache = None

    def train(self, mode=True):
        self.cache = None if mode else self.cache
        return super().train(mode)

    def forward(self, x):
        self.cache = self.weight.exp() if self.cache is None else self.cache
        return x @ self.cache.T


def test_what_a_model_caches_in_eval_mode_follows_the_checkpoint(x, close):
    model, *epochs = (Caching(4, 2).eval() for _ in range(3))
    before = model(x)
    store = capture(model, x, checkpoints=[epoch.state_dict() for epoch in epochs])
    close(store["0"], epochs[0](x))
    close(store["1"], epochs[1](x))
    assert model(x).equal(before)


def test_a_model_that_merges_weights_in_eval_mode_is_refused(x):
    class Merging(nn.Linear):
        def train(self, mode=True):
            self.weight.data += self.training - mode
            return super().train(mode)

    with pytest.raises(InputError, match="changes its weights in eval"):
        capture(Merging(4, 2), x, checkpoints=[Merging(4, 2).state_dict()])


@pytest.mark.filterwarnings("ignore:.*(deprecated|quantiz)")
@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel])
def test_quantised_checkpoints(wrap, x, tmp_path, close):
    model, *epochs = (torch.ao.quantization.quantize_dynamic(build()) for _ in range(3))
    before = model(x)
    for number, epoch in enumerate(epochs):
        torch.save({"state_dict": wrap(epoch).state_dict()}, tmp_path / f"e{number}.pt")
    # Dynamic quantisation takes its scale from the batch.
    store = capture(model, x, "output", checkpoints=tmp_path / "e*.pt", batch_size=1)
    for number, epoch in enumerate(epochs):
        close(store[f"e{number}"], torch.cat([epoch(row[None]) for row in x]))
    assert model(x).equal(before)


def test_a_state_dict_that_was_once_assigned_is_still_copied(x):
    model, state = build(), build().state_dict()
    build().load_state_dict(state, assign=True)
    parameter, before = model[0].weight, weights(model)
    capture(model, x, "output", checkpoints=[state])
    assert model[0].weight is parameter and weights(model) == before
