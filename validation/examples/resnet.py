"""What an ImageNet ResNet-50 encodes about dermoscopy images from HAM10000.

python -m validation.examples.resnet
"""

import zipfile

import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader
from transformers import AutoImageProcessor, AutoModelForImageClassification

import icon_stats
from validation.workspace import find_data

MODEL = "microsoft/resnet-50"
SOURCE = "https://doi.org/10.7910/DVN/DBW86T"
LESIONS = 300


def main() -> None:
    table = icon_stats.read_table(find_data("ham10000/HAM10000_metadata.csv", SOURCE))
    table = table[table["age"].notna() & (table["sex"] != "unknown")]
    lesions = pd.Series(table["lesion_id"].unique()).sample(LESIONS, random_state=0)
    table = table[table["lesion_id"].isin(lesions)]
    with zipfile.ZipFile(find_data("ham10000/images.zip", SOURCE)) as archive:
        images = [
            Image.open(archive.open(f"images/{name}.jpg")).convert("RGB")
            for name in table["image_id"]
        ]

    processor = AutoImageProcessor.from_pretrained(MODEL)
    model = AutoModelForImageClassification.from_pretrained(MODEL)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    loader = DataLoader(images, 16, collate_fn=lambda batch: processor(batch, return_tensors="pt"))

    layers = {f"stage {i + 1}": f"resnet.encoder.stages.{i}" for i in range(4)}
    store = icon_stats.capture(
        model, loader, layers | {"logits": "output"}, ids=table["image_id"], pool="spatial"
    )
    result = icon_stats.fit(
        store, table, "dx", id="image_id", cluster="lesion_id", n_boot=200, seed=0
    )
    print(store, result.summary(), sep="\n\n")


if __name__ == "__main__":
    main()
