import pytest
import torch
from torch import nn

from icon_stats import IconWarning, capture, list_layers
from icon_stats._util.errors import InputError


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.relu, self.drop = nn.ReLU(inplace=True), nn.Dropout()

    def forward(self, x):
        y = self.drop(self.relu(self.norm(self.fc(x))))
        y = y - x
        return self.relu(y).view(x.shape[0], -1)


@pytest.fixture
def model():
    model = nn.Sequential(Block(), nn.Linear(4, 2))
    model(torch.randn(9, 4))
    return model.eval()


@pytest.mark.parametrize("rows", [1, 4, "any"])
def test_an_exported_program_gives_the_layers_of_its_model(model, x, rows, tmp_path, close):
    shapes = ({0: torch.export.Dim("rows")},) if rows == "any" else None
    program = torch.export.export(model, (x[: 4 if shapes else rows],), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    layers = ["input", "0.fc", "0.norm", "0.relu#1", "0.relu#2", "0", "output"]
    store = capture(tmp_path / "model.pt2", x, layers, gradients=1)
    expected = capture(model, x, layers, gradients=1)
    assert list(store) == layers
    for name in layers:
        close(store[name], torch.tensor(expected[name].__array__()))
        close(store.gradients["1"][name], torch.tensor(expected.gradients["1"][name].__array__()))
    close(store["output"], model(x))


def test_a_programs_modules_are_listed_and_its_limits_kept(model, x, close):
    program = torch.export.export(model, (x[:4],))
    assert list_layers(program, x).loc["0.norm", "type"] == "BatchNorm1d"
    with pytest.raises(InputError, match="runs 2 times"):
        capture(program, x, "0.relu")
    with pytest.raises(InputError, match="batches of exactly 4"):
        capture(program, x, batch_size=8)
    close(capture(program.module(), x[:8], "output", batch_size=4)["output"], model(x[:8]))


@pytest.mark.parametrize("record", [torch.export.export, torch.jit.trace])
@pytest.mark.parametrize("part", ["norm", "drop"])
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_a_graph_recorded_in_training_mode_is_refused(model, x, record, part):
    getattr(model[0], part).train()
    with pytest.raises(InputError, match=f"in training mode.*{part}"):
        capture(record(model, (x,)), x)


@pytest.mark.parametrize("traced", [True, False])
def test_torchscript_gives_its_input_and_output_only(model, x, traced, tmp_path, close):
    expected = model(x)
    script = torch.jit.trace(model, x) if traced else torch.jit.script(model.train())
    torch.jit.save(script, tmp_path / "model.pt")
    store = capture(tmp_path / "model.pt", x, ["input", "output"], batch_size=4)
    close(store["output"], expected)
    assert list(capture(script, x)) == ["output"]
    with pytest.raises(InputError, match=r"'0\.fc' is TorchScript.*torch\.export"):
        capture(tmp_path / "model.pt", x, "0.fc")


def test_other_files_are_refused(model, x, tmp_path):
    torch.save(model, tmp_path / "pickled.pt")
    (tmp_path / "model.onnx").write_bytes(b"\x08\x07")
    for name, message in [
        ("pickled.pt", "written by torch.save"),
        ("model.onnx", "not a whole torch.export"),
        ("absent.pt2", "Cannot read the model"),
    ]:
        with pytest.raises(InputError, match=message):
            capture(tmp_path / name, x)


def test_the_parts_of_an_exported_modules_output_come_with_a_warning(net, x):
    model = net(
        lambda self, x: torch.sub(*self.pair(x)), pair=net(lambda self, x: (x.sin(), x.cos())[::-1])
    )
    with pytest.warns(IconWarning, match="numbered otherwise"):
        capture(torch.export.export(model, (x,)), x, "pair[0]")
