"""What the first release saved: a fit's file, and the JSON in which R kept other results."""

import base64
from collections.abc import Callable
from typing import Any

import pandas as pd

from icon_stats.results.base import Results
from icon_stats.results.members import read_frame

# That release kept a verdict only as its sentence, whose wording is therefore fixed.
_KINDS = {
    "^Not tested": "not_tested",
    "^Inconclusive": "inconclusive",
    "^Uninformative": "uninformative",
    "^No evidence": "no_evidence",
    "^At the same": "prediction_varies",
    "^The .*made equally common": "levels_changed",
    "^The (?:MAE|error rate) rises": "worse",
    "^The (?:MAE|error rate) falls": "better",
}


def packed_fit(manifest: dict[str, Any]) -> dict[str, Any]:
    """A fit's manifest in today's form."""
    facts = manifest["fit"]
    names = ["importance", "importance_raw", "unique", "marginal", "rsquared", "rsquared_adj"]
    names += ["replicates", "interval_df"] * bool(facts["n_boot"])
    names += ["pvalues"] * bool(facts["n_perm"])
    fields = facts | {
        "concepts": [{"class": "ConceptRecord", "fields": item} for item in facts["concepts"]],
        "layers": [{"class": "LayerRecord", "fields": item} for item in facts["layers"]],
        "arrays": {"mapping": {name: {"array": f"{name}.npy"} for name in names}},
        "versions": {"mapping": facts["versions"]},
    }
    record = {"class": "FitRecord", "fields": fields}
    return {"class": "IconResults", "fields": {"_record": record}}


def from_r_state(
    state: dict[str, Any], read_fit: Callable[[bytes], Results], class_of: Callable[[str], Any]
) -> Results:
    """The result in an R object's ``saved`` field."""

    def unpack(value: Any) -> Any:
        match value:
            case {"fit": text}:
                return read_fit(base64.b64decode(text))
            case {"class": name, "fields": packed}:
                fields = unpack(packed)
                if name == "ValidationResults":
                    fields["_table"] = _with_kinds(fields["_table"])
                return class_of(name)(**fields)
            case {"table": text}:
                return read_frame(base64.b64decode(text))
            case {"mapping": items}:
                return {key: unpack(item) for key, item in items.items()}
            case list():
                return tuple(value)
        return value

    result: Results = unpack(state["result"])
    return result


def _with_kinds(table: pd.DataFrame) -> pd.DataFrame:
    cases = {kind: table["verdict"].str.contains(words) for words, kind in _KINDS.items()}
    return table.assign(kind=pd.DataFrame(cases).idxmax(axis=1))
