"""What a release offers and computes. The fixtures beside this file hold it for cd0c251."""

import inspect
import warnings

import numpy as np
import pandas as pd
import typer

import icon_stats
from icon_stats.cli import app


def seeded_cohort():
    rng = np.random.default_rng(20261225)
    n = 900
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
    layers, data = seeded_cohort()
    concepts = data[["age", "site", "sex", "grip"]]
    roles = {"outcome": "age", "prediction": "predicted", "concepts": ["site", "sex", "grip"]}
    draws = {"n_boot": 200, "n_perm": 99, "seed": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", icon_stats.IconWarning)
        fit = icon_stats.fit(layers, concepts, "age", **draws)
        return {
            "fit": fit,
            "clustered": icon_stats.fit(
                layers,
                data,
                "age",
                formula="site * sex + bs(grip, df=4)",
                cluster="person",
                **draws,
            ),
            "compare": icon_stats.compare(layers, concepts, "age", seed=1),
            "ood_test": icon_stats.ood_test(data, **roles, seed=1),
            "partial_r2_test": icon_stats.partial_r2_test(data, **roles, cluster="person"),
            "validate": icon_stats.validate(fit, data, prediction="predicted", seed=1),
            "inspect_table": icon_stats.inspect_table(concepts),
        }


def seeded_tables(results):
    balanced = icon_stats.balance(seeded_cohort()[1], outcome="age", concept="site")
    tables = {name: result.to_frame() for name, result in results.items()}
    return tables | {"balance": balanced[["age", "site"]].reset_index()}


def python_surface(results):
    """Each public function, method and attribute, with its parameters."""
    store = icon_stats.read_nifti(_scans())
    owners = {
        "": (icon_stats, icon_stats.__all__),
        "plots.": (icon_stats.plots, icon_stats.plots.__all__),
        "datasets.": (icon_stats.datasets, ["brain_age"]),
        "rbridge.": (icon_stats.rbridge, icon_stats.rbridge.__all__),
    }
    made = [*results.values(), store, store.grid, icon_stats.datasets.brain_age(n=200)]
    for item in made:
        owners[f"{type(item).__name__}."] = (item, [n for n in dir(item) if n[0] != "_"])
    return {
        prefix + name: _parameters(getattr(owner, name, None))
        for prefix, (owner, names) in owners.items()
        for name in names
    }


def command_line_surface():
    """Each command's arguments, in order, and each flag with its default."""
    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "flags": {
                flag: str(p.default)
                for p in command.params
                if p.param_type_name == "option"
                for flag in (*p.opts, *p.secondary_opts)
            },
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def _scans():
    import nibabel

    return nibabel.Nifti1Image(np.ones((2, 2, 2, 3)), np.eye(4))


def _parameters(item):
    if not inspect.isroutine(item):
        return None
    return [
        f"{p.name} {p.kind.name} {'required' if p.default is p.empty else repr(p.default)}"
        for p in inspect.signature(item).parameters.values()
    ]
