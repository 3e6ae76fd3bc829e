"""What a release offers, and one result of each kind.

Run under a release, ``python snapshot.py FOLDER`` writes its fixtures. Those are never regenerated.
"""

import inspect
import json
import pickle
import re
import sys
import warnings
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import typer

import icon_stats
import icon_stats.cli


def seeded_cohort(n=900):
    rng = np.random.default_rng(20261225)
    age = rng.normal(60, 8, n)
    site = np.array(list("abc"))[np.digitize(age + rng.normal(0, 16, n), [53, 67])]
    data = pd.DataFrame(
        {
            "age": age,
            "site": site,
            "sex": rng.choice(["f", "m"], n),
            "grip": -0.4 * age + rng.normal(0, 8, n),
            "person": np.arange(n) // 2,
        }
    )
    causes = np.c_[(age - 60) / 8, site == "c", data.sex == "m"]
    hidden = causes @ rng.normal(size=(3, 12)) + rng.normal(size=(n, 12))
    data["predicted"] = 60 + 0.7 * (age - 60) + 4 * (site == "c") + rng.normal(0, 3, n)
    return {"hidden": hidden, "output": data["predicted"].to_numpy()}, data


def seeded_results():
    layers, data = seeded_cohort(240)
    ill = (data["age"] + data["grip"] > 36).astype(int)
    risk = 1 / (1 + np.exp(1 - 1.5 * ill - (data["site"] == "c") - layers["hidden"][:, 0] / 3))
    data = data.assign(scan=[f"scan-{row:03d}" for row in data.index])
    concepts, hidden = data[["age", "site", "sex", "grip"]], layers["hidden"]
    cases = data[["scan", "site", "sex", "person"]].assign(ill=ill, risk=risk)
    roles = {"outcome": "age", "prediction": "predicted", "concepts": ["site", "sex"], "id": "scan"}
    draws, chosen = {"n_boot": 50, "seed": 1}, {"prediction": "risk", "id": "scan"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", icon_stats.IconWarning)
        fit = icon_stats.fit(layers, concepts, "age", n_perm=19, **draws)
        eraser = icon_stats.erase(hidden, concepts, "site", keep="age")
        return {
            "fit": fit,
            "audit": icon_stats.audit(
                hidden, cases, "ill", cluster="person", n_perm=19, n_patterns=2, **chosen, **draws
            ),
            "audit_alone": icon_stats.audit(
                None, data[["age", "site", "predicted"]], "age", prediction="predicted", **draws
            ),
            "combine": icon_stats.combine(
                {"a": fit, "b": icon_stats.fit({"hidden": hidden**2}, concepts, "age", **draws)}
            ),
            "compare": icon_stats.compare(layers, concepts, "age", methods="partial_r2", seed=1),
            "erase": eraser,
            "erasure_test": icon_stats.erasure_test(
                eraser, lambda values: 60 + values[:, 0], hidden, data["age"], seed=1
            ),
            "explore": icon_stats.explore(hidden, cases, "ill", n_patterns=2, seed=1, **chosen),
            "inspect_table": icon_stats.inspect_table(concepts),
            "ood_test": icon_stats.ood_test(data, **roles, min_size=60, seed=1),
            "partial_r2_test": icon_stats.partial_r2_test(data, **roles, cluster="person"),
            "subgroups": icon_stats.subgroups(cases, outcome="ill", by="site", **chosen, **draws),
            "validate": icon_stats.validate(fit, data, prediction="predicted", min_size=60, seed=1),
        }


def python_surface(results):
    """Each public function, method and attribute, with its parameters."""
    store = icon_stats.read_nifti(nibabel.Nifti1Image(np.ones((2, 2, 2, 3)), np.eye(4)))
    owners = {
        "": (icon_stats, icon_stats.__all__),
        "plots.": (icon_stats.plots, icon_stats.plots.__all__),
        "datasets.": (icon_stats.datasets, ["brain_age"]),
        "rbridge.": (icon_stats.rbridge, icon_stats.rbridge.__all__),
    }
    for item in [*results, store, store.grid, icon_stats.datasets.brain_age(n=200)]:
        owners[f"{type(item).__name__}."] = (item, [n for n in dir(item) if n[0] != "_"])
    return {
        prefix + name: _parameters(getattr(owner, name, None))
        for prefix, (owner, names) in owners.items()
        for name in names
    }


def command_line_surface(app):
    """Each command's number of arguments, and its flags."""
    return {
        name: {
            "arguments": sum(p.param_type_name == "argument" for p in command.params),
            "flags": [f for p in command.params for f in p.opts + p.secondary_opts if f[0] == "-"],
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def r_surface():
    """The R package's functions and methods."""
    namespace = Path(icon_stats.__file__).parents[1] / "r-wrapper" / "NAMESPACE"
    return re.findall(r"^(?:export|S3method)\(.*\)$", namespace.read_text(), re.M)


def _parameters(item):
    if not inspect.isroutine(item):
        return None
    return [
        [p.name, p.kind.name, p.default is p.empty]
        for p in inspect.signature(item).parameters.values()
    ]


def write_fixtures(folder):
    results = seeded_results()
    for name, result in results.items():
        result.save(folder / f"{name}.icon")
        result.to_frame().to_csv(folder / f"{name}.csv", index=False)
    (folder / "fit.pickle").write_bytes(pickle.dumps(results["fit"]))
    surface = {
        "python": python_surface(results.values()),
        "command line": command_line_surface(icon_stats.cli.app),
        "r": r_surface(),
    }
    (folder / "surface.json").write_text(json.dumps(surface) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
