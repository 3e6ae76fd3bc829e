"""What DistilBERT encodes about short clinical notes.

    python -m validation.examples.distilbert

The notes are made from templates, so the truth is known. Each states the patient's sex, age and
complaint in its hospital's wording. Smoking goes with the complaint but is never written down.
"""

import numpy as np
import pandas as pd
from transformers import AutoModel, AutoTokenizer

import icon_stats

MODEL = "distilbert/distilbert-base-uncased"
NOTES = 400
TEMPLATES = {
    "north": "{age}-year-old {sex} with {complaint}.",
    "south": "Seen in clinic today: a {sex} aged {age}, who reports {complaint}.",
    "east": "Referral. Patient: {sex}, {age}. Reason: {complaint}. Please assess and advise.",
}
COMPLAINTS = {
    "lung": ["a persistent cough", "shortness of breath", "wheezing at night", "blood in sputum"],
    "skin": ["an itchy rash", "a changing mole", "scaly patches on both elbows", "hives"],
}


def make_notes() -> tuple[list[str], pd.DataFrame]:
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "complaint": random.choice(list(COMPLAINTS), NOTES),
            "hospital": random.choice(list(TEMPLATES), NOTES),
            "sex": random.choice(["woman", "man"], NOTES),
            "age": random.integers(20, 90, NOTES),
        }
    )
    table["smoker"] = random.random(NOTES) < np.where(table["complaint"] == "lung", 0.85, 0.15)
    texts = [
        TEMPLATES[row["hospital"]].format(
            age=row["age"], sex=row["sex"], complaint=random.choice(COMPLAINTS[row["complaint"]])
        )
        for row in table.to_dict("records")
    ]
    return texts, table


def main() -> None:
    texts, table = make_notes()
    tokens = AutoTokenizer.from_pretrained(MODEL)(texts, padding=True, return_tensors="pt")
    model = AutoModel.from_pretrained(MODEL)
    store = icon_stats.capture(model, tokens, ["embeddings", "transformer.layer.*"], pool="tokens")
    result = icon_stats.fit(store, table, "complaint")
    print(store, result.summary(), sep="\n\n")


if __name__ == "__main__":
    main()
