"""HAM10000 at 64 x 48, split by lesion, and the two artefacts that are planted in it."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from sklearn.model_selection import StratifiedGroupKFold

from validation.workspace import Workspace, find_data

WIDTH, HEIGHT = 64, 48
DIAGNOSES = ("akiec", "bcc", "bkl", "df", "mel", "nv", "vasc")
_SOURCE = "the Harvard Dataverse (doi:10.7910/DVN/DBW86T)"

Images = NDArray[np.uint8]


@dataclass(frozen=True)
class Split:
    """Images (n, 48, 64, 3) and their rows of the table."""

    images: Images
    table: pd.DataFrame

    def planted(self, vignette: int, timestamp: int = 0) -> "Split":
        """A copy with artefacts, and a column for each that occurs.

        The vignette goes on ``vignette`` percent of the melanomas, and the timestamp on
        ``timestamp`` percent of those. A higher rate keeps the images of a lower one.
        """
        images, table = self.images.copy(), self.table.copy()
        rows = np.flatnonzero(table["dx"] == "mel")
        for seed, (name, rate, add) in enumerate(
            [("vignette", vignette, add_vignette), ("timestamp", timestamp, add_timestamp)]
        ):
            rng = np.random.default_rng(seed)
            rows = rng.permutation(rows)[: round(len(rows) * rate / 100)]
            for row in rows:
                images[row] = add(images[row], rng)
            if len(rows):
                table[name] = np.isin(np.arange(len(table)), rows).astype(np.int8)
        return Split(images, table)

    def on_others(self, rate: int) -> "Split":
        """A copy with the vignette on ``rate`` percent of the images that are no melanomas."""
        images, rng = self.images.copy(), np.random.default_rng(2)
        rows = np.flatnonzero(self.table["dx"] != "mel")
        rows = rng.permutation(rows)[: round(len(rows) * rate / 100)]
        for row in rows:
            images[row] = add_vignette(images[row], rng)
        added = np.isin(np.arange(len(images)), rows).astype(np.int8)
        return Split(images, self.table.assign(vignette=added + self.table.get("vignette", 0)))


def add_vignette(image: Images, rng: np.random.Generator) -> Images:
    """Blacken all but a disc, as the tube of a microscope does."""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    dx, dy = rng.uniform(-2, 2, 2)
    distance = np.hypot(x - (WIDTH - 1) / 2 - dx, y - (HEIGHT - 1) / 2 - dy)
    light = np.clip((rng.uniform(28, 34) - distance) / 3 + 0.5, 0, 1)
    return np.asarray(np.rint(image * light[..., None]), np.uint8)


def add_timestamp(image: Images, rng: np.random.Generator) -> Images:
    """Print a white date and time, half the image wide, along the lower edge."""
    month, day, hour, minute = rng.integers(1, [13, 29, 24, 60])
    ink = Image.new("L", (3 * WIDTH, 3 * HEIGHT))
    text = f"2016-{month:02}-{day:02} {hour:02}:{minute:02}"
    ImageDraw.Draw(ink).text((6, 3 * HEIGHT - 16), text, fill=255, font_size=12)
    alpha = np.asarray(ink.reduce(3))[..., None] / 255
    return np.asarray(np.rint(image + alpha * (255 - image)), np.uint8)


def has_dark_corners(images: Images) -> NDArray[np.bool_]:
    """A natural vignette: at least two corners below a quarter of full brightness."""
    ends = (slice(3), slice(-3, None))
    corners = [images[:, rows, columns].mean(axis=(1, 2, 3)) for rows in ends for columns in ends]
    return np.asarray((np.array(corners) < 64).sum(axis=0) >= 2)


def _read_images(archive: Path, ids: list[str]) -> Images:
    images = np.empty((len(ids), HEIGHT, WIDTH, 3), np.uint8)
    with zipfile.ZipFile(archive) as files:
        members = {Path(name).stem: name for name in files.namelist() if name.endswith(".jpg")}
        for row, image_id in enumerate(ids):
            with files.open(members[image_id]) as file, Image.open(file) as image:
                small = image.convert("RGB").resize((WIDTH, HEIGHT), Image.Resampling.BOX)
            images[row] = np.asarray(small)
    return images


def load(space: Workspace, *, every: int = 1) -> tuple[Split, Split]:
    """Training and test splits (3:1) of each ``every``-th image, less the natural vignettes."""
    table = pd.read_csv(find_data("ham10000/HAM10000_metadata.csv", _SOURCE), na_values="unknown")
    table = table.iloc[::every]
    archive = find_data("ham10000/images.zip", _SOURCE)
    ids = table["image_id"].tolist()
    images = np.load(
        space.file(f"images-{len(ids)}.npy", lambda to: np.save(to, _read_images(archive, ids)))
    )
    vignetted = has_dark_corners(images)
    usable = ~vignetted & table[["age", "sex"]].notna().all(axis=1).to_numpy()
    images, table = images[usable], table[usable]
    folds = StratifiedGroupKFold(4, shuffle=True, random_state=0)
    train, test = (
        Split(images[rows], table.iloc[rows].reset_index(drop=True))
        for rows in next(folds.split(images, table["dx"], table["lesion_id"]))
    )
    print(
        f"{len(ids)} images, {vignetted.sum()} with dark corners; "
        f"{len(train.table)} to train on and {len(test.table)} to test on"
    )
    return train, test
