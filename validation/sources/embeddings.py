"""DINOv2's embedding of each dermoscopy image."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import Dataset

import icon_stats

MODEL = "facebook/dinov2-small"
# 9 x 7 patches of 14 pixels: the whole image, at a quarter of the cost of the usual 224 x 224.
_SIZE = (126, 98)
_MEAN, _SD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class _Pixels(Dataset):
    def __init__(self, archive: zipfile.ZipFile, ids: Sequence[str]) -> None:
        members = {Path(name).stem: name for name in archive.namelist() if name.endswith(".jpg")}
        self.archive, self.names = archive, [members[image_id] for image_id in ids]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, row: int) -> dict[str, torch.Tensor]:
        with self.archive.open(self.names[row]) as file, Image.open(file) as image:
            small = image.convert("RGB").resize(_SIZE, Image.Resampling.BICUBIC)
        pixels = (np.asarray(small, np.float32) / 255 - _MEAN) / _SD
        return {"pixel_values": torch.from_numpy(pixels).permute(2, 0, 1)}


def embed(archive: Path, ids: Sequence[str]) -> NDArray[np.float32]:
    """The class token after the last normalisation, shape (images, 384)."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained(MODEL)
    with zipfile.ZipFile(archive) as files:
        store = icon_stats.capture(model, _Pixels(files, ids), "layernorm", pool="first")
    return np.array(store["layernorm"])
