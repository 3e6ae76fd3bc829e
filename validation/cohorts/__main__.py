"""Audit a published chest X-ray network, and follow three models to cohorts that they never saw."""

import warnings

import pandas as pd

import icon_stats
from validation.cohorts import chest, left_out
from validation.workspace import Workspace, make_parser

PARTS = ("audit", "forecast", "brain", "skin")


def main() -> None:
    parser = make_parser("cohorts", __doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    space, quick, parts = Workspace.open("cohorts", options), options.quick, options.parts
    films, findings = chest.load(quick)
    if "audit" in parts:
        audit = chest.audit(films, findings, n_boot=0 if quick else 200)
        print(audit.summary())
        audit.report(space.cache / "chexnet.html", title="CheXNet")
        columns = ["status", "kind", "size", "size_lower", "size_upper", "harm", "harm_lower"]
        space.write_table("chexnet", "CheXNet", audit.evidence[[*columns, "harm_upper", "finding"]])
        space.write_figure("chexnet", audit.plot())
    if "forecast" in parts:
        table = pd.concat(chest.forecasts(films, findings, k) for k in range(1 if quick else 4))
        table = table.rename_axis(["split", "finding", "change"])
        space.write_table("forecasts", "CheXNet's forecasts", table)
        errors = table[["development", "expected"]].sub(table["external"], axis=0).abs()
        space.write_table(
            "errors", "Their mean errors", errors.groupby("change", sort=False).mean()
        )
    # A forecast for a new site always rests on a level that development lacks.
    warnings.simplefilter("ignore", icon_stats.IconWarning)
    tables = {"FCON 1000": left_out.brain_sites(quick)} if "brain" in parts else {}
    if "skin" in parts and not quick:
        tables["HAM10000"] = left_out.skin_collections(space)
    if tables:
        space.write_table("left-out", "Each site left out in turn", pd.concat(tables))


if __name__ == "__main__":
    main()
