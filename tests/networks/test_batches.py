"""Rows keep their ids, whatever form the data has."""

import random

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils import data as td

from icon_stats import capture
from icon_stats._util.errors import InputError

IDS = tuple("abcdefghijk")


class Stream(td.IterableDataset):
    def __init__(self, samples, shuffle=False):
        self.samples, self.shuffle, self.random = list(samples), shuffle, random.Random(0)

    def __iter__(self):
        if self.shuffle:
            self.random.shuffle(self.samples)
        return iter(self.samples)


def labelled(x):
    return td.TensorDataset(x, torch.arange(len(x)))


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x,
        lambda x: x.clone().requires_grad_(),
        lambda x: x.double().numpy(),
        lambda x: x.numpy().astype(">f4"),
        lambda x: (x,),
        lambda x: {"input": x, "labels": torch.zeros(11)},
        lambda x: pd.DataFrame(x.numpy()),
        list,
        labelled,
        Stream,
        lambda x: td.DataLoader(labelled(x)),
        lambda x: td.DataLoader(labelled(x), 4, shuffle=True),
        lambda x: td.DataLoader(labelled(x), 4, drop_last=True),
        lambda x: td.DataLoader(labelled(x), 16, shuffle=True, drop_last=True),
        lambda x: td.DataLoader(labelled(x), 5, shuffle=True, num_workers=1),
        lambda x: td.DataLoader(Stream(x), 5, drop_last=True, num_workers=2),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_every_form_gives_every_row_in_order(mlp, x, form, close):
    store = capture(mlp, form(x), "output", ids=IDS)
    assert store.ids == IDS
    close(store["output"], mlp(x))


def test_the_loaders_collate_function_is_used(mlp, x, close):
    loader = td.DataLoader(x, 4, shuffle=True, collate_fn=lambda rows: 2 * torch.stack(rows))
    close(capture(mlp, loader, "output")["output"], mlp(2 * x))


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": td.SubsetRandomSampler([1, 2, 3])},
        {"sampler": td.WeightedRandomSampler([1.0] * 11, 11)},
        {"sampler": td.RandomSampler(range(11), replacement=True)},
        {"sampler": td.RandomSampler(range(11), num_samples=5)},
        {"sampler": range(10, -1, -1)},
        {"batch_sampler": [[0, 1], [5]]},
        {"batch_size": None},
    ],
)
def test_a_loader_that_chooses_its_rows_is_refused(mlp, x, options):
    with pytest.raises(InputError, match="cannot be linked to the cohort"):
        capture(mlp, td.DataLoader(x, **options), ids=IDS)


def test_a_loader_with_its_own_iteration_is_refused(mlp, x):
    class Normalising(td.DataLoader):
        def __iter__(self):
            return (batch / 255 for batch in super().__iter__())

    with pytest.raises(InputError, match="Normalising has its own way"):
        capture(mlp, Normalising(x))


def test_a_shuffled_stream_needs_its_ids_inside(mlp, x, close):
    samples = [{"input": row, "subject": name} for row, name in zip(x, IDS, strict=True)]
    with pytest.raises(InputError, match="other samples each time"):
        capture(mlp, Stream(samples, shuffle=True), ids=IDS)
    store = capture(mlp, Stream(samples, shuffle=True), "output", ids="subject", batch_size=5)
    assert sorted(store.ids) == list(IDS) and store.ids != IDS
    close(store["output"], mlp(x[[IDS.index(name) for name in store.ids]]))


@pytest.mark.parametrize(("length", "word"), [(9, "more"), (12, "fewer")])
def test_a_stream_with_a_wrong_length(mlp, x, length, word):
    stream = type("Sized", (Stream,), {"__len__": lambda self: length})(x)
    with pytest.raises(InputError, match=f"gave {word} samples"):
        capture(mlp, stream)


def test_a_stream_that_runs_dry(mlp, x):
    stream = Stream([])
    stream.samples = iter(x)
    with pytest.raises(InputError, match="only once"):
        capture(mlp, stream)


@pytest.mark.parametrize("chance", [0.15, 0.5])
@pytest.mark.parametrize("wrap", [lambda data: data, lambda data: td.DataLoader(data, 1)])
def test_random_augmentation_is_refused_even_if_most_rows_escape_it(mlp, chance, wrap):
    class Flipping(td.TensorDataset):
        def __getitem__(self, row):
            return self.tensors[0][row].flip(0) if torch.rand(()) < chance else self.tensors[0][row]

    data = wrap(Flipping(torch.randn(40, 4)))
    with pytest.raises(InputError, match=r"augments at random.*as_is=\['0'\]"):
        capture(mlp, data, "0")
    assert capture(mlp, data, "0", as_is=["0"])["0"].shape == (40, 6)


def test_a_random_part_that_the_model_does_not_get_is_harmless(mlp, x, close):
    class Views(td.TensorDataset):
        def __getitem__(self, row):
            return x[row], x[row] + torch.randn(4)

    close(capture(mlp, Views(x), "output")["output"], mlp(x))


def test_bags_of_unequal_size_are_captured_as_the_message_says(net, close):
    model = net(lambda self, bag: self.tile(bag).mean(1), tile=nn.Linear(4, 2))
    bags = [torch.randn(size, 4) for size in (3, 9, 1, 5)]
    for data in (bags, {"bag": [bag.numpy() for bag in bags]}):
        with pytest.raises(
            InputError, match=r"bags of unequal size.*batch_size=1 and pool='tokens'"
        ):
            capture(model, data)
    store = capture(model, bags, batch_size=1, pool="tokens")
    close(store["tile"], torch.stack([model.tile(bag).mean(0) for bag in bags]))


def test_ids_from_a_key_an_index_or_a_tensor(mlp, x):
    numbers = tuple(str(number) for number in range(100, 111))
    assert capture(mlp, {"input": x, "id": torch.arange(100, 111)}, ids="id").ids == numbers
    assert capture(mlp, {"input": x, "id": list(IDS)}, ids="id", batch_size=5).ids == IDS
    assert capture(mlp, x, ids=torch.arange(100, 111)).ids == numbers
    assert capture(mlp, pd.DataFrame(x.numpy(), index=IDS)).ids == IDS
    assert capture(mlp, x).ids is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": IDS[:5]}, "5 ids for 11 rows"),
        ({"ids": ["a"] * 11}, "repeated"),
        ({"ids": set(IDS)}, "in row order"),
        ({"ids": "subject"}, "not dicts"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"data": torch.zeros(0, 4)}, "no rows"),
        ({"data": iter([])}, "Cannot take rows"),
        ({"data": torch.zeros(3, 5)}, r"failed on batch \(3, 5\) float32 with RuntimeError"),
        ({"data": (torch.zeros(3, 4), torch.zeros(2))}, r"number of rows: \[3, 2\]"),
        ({"data": {"input": [[1], [1, 2]]}}, "differ in length"),
        ({"data": [torch.zeros(3), torch.zeros(4)]}, "could not be made into a batch"),
        ({"data": pd.DataFrame({"sex": ["f"]})}, "'sex' of the data is not numeric"),
        ({"data": ["a first note", "a second note"]}, "Tokenise text first"),
    ],
)
def test_bad_data(mlp, x, options, message):
    with pytest.raises(InputError, match=message):
        capture(mlp, **{"data": x, **options})


def test_an_optional_input_is_not_dropped_silently(net, x, close):
    model = net(lambda self, x, scale=1: x * scale)
    dataset = td.TensorDataset(x, x + 1, torch.zeros(11))
    with pytest.raises(InputError, match="Say which it needs"):
        capture(model, dataset)
    store = capture(model, dataset, forward=lambda model, batch: model(*batch[:2]))
    close(store["output"], x * (x + 1))


def test_nifti_files_reach_a_3d_network_scaled_and_in_the_first_files_axis_order(tmp_path, close):
    volumes = np.random.default_rng(0).integers(0, 900, (5, 4, 5, 6)).astype(np.int16)
    for number, volume in enumerate(volumes):
        image = nibabel.Nifti1Image(volume, np.diag([-2.0, 2, 2, 1]))
        image = nibabel.as_closest_canonical(image) if number == 3 else image
        image.header.set_slope_inter(0.01, 1)
        image.to_filename(tmp_path / f"sub-0{number}_T1w.nii.gz")
    model = nn.Sequential(nn.Conv3d(1, 2, 3))
    store = capture(model, tmp_path, ["input", "0"])
    expected = torch.tensor(volumes[:, None] * 0.01 + 1).float()
    assert store.ids == tuple(f"sub-0{number}" for number in range(5))
    close(store["input"], expected)
    close(store["0"], model(expected))
    files = sorted(tmp_path.iterdir(), reverse=True)
    close(capture(model, files, "0", ids=list("edcba"))["0"], model(expected).flip(0))
    assert capture(model, {"b": files[0], "a": files[1]}, "0").ids == ("b", "a")


def test_samples_that_can_copy_themselves_but_not_a_batch(mlp, x, close):
    class Image(dict):
        def __copy__(self):
            return Image(data=self["data"], kind=self["kind"].lower())

    samples = [{"t1": Image(data=row, kind="anatomy")} for row in x]
    store = capture(mlp, samples, "output", forward=lambda model, batch: model(batch["t1"]["data"]))
    close(store["output"], mlp(x))
