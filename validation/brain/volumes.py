"""The whole image path on simulated NIfTI volumes with a planted scanner shortcut."""

from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from nibabel.nifti1 import Nifti1Image
from numpy.typing import NDArray
from scipy.special import expit
from torch import nn
from torch.nn.functional import mse_loss

import icon_stats
from validation.training import keep_best, run_epochs
from validation.workspace import Workspace

_SIZE = 16
_MEAN_AGE, _SD_AGE = 55.0, 10.0
_AXES = np.mgrid[:_SIZE, :_SIZE, :_SIZE] - (_SIZE - 1) / 2
_RADIUS = np.linalg.norm(_AXES, axis=0)


def simulate_people(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """Older people go more often to scanner B. Grip strength falls with age, but is in no image."""
    age = rng.normal(size=n)
    return pd.DataFrame(
        {
            "participant_id": [f"sub-{i:04}" for i in range(n)],
            "age": _MEAN_AGE + _SD_AGE * age,
            "scanner": np.where(rng.random(n) < expit(1.5 * age), "B", "A"),
            "sex": rng.choice(["female", "male"], n),
            "grip_strength": 35 - 3 * age + 5 * rng.normal(size=n),
        }
    )


def draw_volume(
    age: float, scanner: str, sex: str, rng: np.random.Generator
) -> NDArray[np.float32]:
    """A head whose ventricle grows loosely with age. Scanner B adds a gradient of brightness."""
    atrophy = (age - _MEAN_AGE) / _SD_AGE + rng.normal()
    head = expit(3 * (6.5 + 0.4 * (sex == "male") - _RADIUS))
    ventricle = expit(3 * (2.8 + 0.35 * atrophy - _RADIUS))
    field = 1 + 0.04 * _AXES[2] * (scanner == "B")
    volume = (head - 0.8 * ventricle) * field + 0.05 * rng.normal(size=head.shape)
    return np.asarray(volume, np.float32)


def _write_cohort(n: int, seed: int, folder: Path) -> None:
    rng = np.random.default_rng(seed)
    people = simulate_people(n, rng)
    folder.mkdir(exist_ok=True)
    people.to_csv(folder / "participants.tsv", sep="\t", index=False)
    for person in people.to_dict("records"):
        volume = draw_volume(person["age"], person["scanner"], person["sex"], rng)
        image = Nifti1Image(volume, np.diag([10, 10, 10, 1]))  # type: ignore[no-untyped-call]
        image.to_filename(folder / f"{person['participant_id']}_T1w.nii.gz")


def _build() -> nn.Sequential:
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Sequential(nn.Conv3d(1, 8, 3, stride=2, padding=1), nn.ReLU()),
            conv2=nn.Sequential(nn.Conv3d(8, 16, 3, stride=2, padding=1), nn.ReLU()),
            hidden=nn.Sequential(nn.Flatten(), nn.Linear(16 * (_SIZE // 4) ** 3, 32), nn.ReLU()),
            head=nn.Linear(32, 1),
        )
    )


def _train(folder: Path, epochs: int) -> nn.Sequential:
    scans = icon_stats.read_nifti(folder)
    people = pd.read_csv(folder / "participants.tsv", sep="\t", index_col="participant_id")
    ages = (people["age"][list(scans.ids or ())] - _MEAN_AGE) / _SD_AGE
    inputs = torch.tensor(np.asarray(scans["voxels"])).reshape(-1, 1, _SIZE, _SIZE, _SIZE)
    targets = torch.tensor(ages.to_numpy(np.float32))[:, None]
    torch.manual_seed(0)
    model, cut = _build(), len(inputs) * 4 // 5
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    steps = run_epochs(
        model, (inputs[:cut], targets[:cut]), mse_loss, optimizer, epochs=epochs, batch_size=32
    )
    keep_best(model, steps, (inputs[cut:], targets[cut:]), mse_loss)
    return model


def run(space: Workspace, *, n_train: int, n_test: int, epochs: int, n_boot: int) -> None:
    """Write files, train, capture to a store, fit, run both tests and write the report."""
    training = space.file(f"volumes-train{n_train}", partial(_write_cohort, n_train, 0))
    held_out = space.file(f"volumes-test{n_test}", partial(_write_cohort, n_test, 1))
    model = space.network(
        f"volumes-n{n_train}-epochs{epochs}", _build(), partial(_train, training, epochs)
    )
    layers = ["input", "conv1", "conv2", "hidden", "output"]
    icon_stats.capture(model, held_out, layers, batch_size=64, out=space.cache / "volumes-store")

    store, participants = (
        icon_stats.open_store(space.cache / "volumes-store"),
        held_out / "participants.tsv",
    )
    result = icon_stats.fit(store, participants, "age", id="participant_id", n_boot=n_boot, seed=0)
    print(result.summary())

    people = icon_stats.read_table(participants, id="participant_id")
    predicted = pd.Series(np.asarray(store["output"])[:, 0], store.ids) * _SD_AGE + _MEAN_AGE
    people["predicted"] = people["participant_id"].map(predicted)
    concepts = ["scanner", "grip_strength", "sex"]
    ood = icon_stats.ood_test(
        people, outcome="age", prediction="predicted", concepts=concepts, seed=0, correction=None
    )
    beyond = icon_stats.partial_r2_test(
        people,
        outcome="age",
        prediction="predicted",
        concepts=concepts,
        joint=False,
        curved=False,
        correction="bonferroni",
    )
    print(ood.summary(), beyond.summary(), sep="\n")

    columns = [
        result.importance["output"].rename("share of the output"),
        result.conf_int().loc["output"].drop(index="(unexplained)"),
        result.marginal["output"].rename("marginal"),
        ood.to_frame().set_index("concept")[["n", "delta", "pvalue"]].add_prefix("ood "),
        beyond.to_frame().set_index("concept")[["partial_r2", "pvalue_adj"]],
    ]
    space.write_table("volumes", "A planted scanner shortcut", pd.concat(columns, axis=1))
    print(f"wrote {result.report(space.cache / 'volumes-report.html', checks=[ood, beyond])}")
