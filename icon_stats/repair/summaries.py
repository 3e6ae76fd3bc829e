"""The summaries of an eraser, and of what it does to a model."""

from collections.abc import Mapping

from icon_stats._util.errors import quoted
from icon_stats._util.spelling import arg
from icon_stats.display.text import Summary, TextTable, pvalue, share
from icon_stats.repair.eraser import Eraser
from icon_stats.repair.erasure_results import ErasureResults

MEASURES = {
    "output": "Output",
    "mae": "MAE",
    "auc": "AUC",
    "error": "Error rate",
    "brier": "Brier score",
    "log_loss": "Log loss",
}
_NOTHING_KEPT = (
    "Nothing is kept, so whatever goes with a removed concept is weakened with it. If the outcome "
    f"does, compare with an eraser that names it in {arg('keep')}."
)


def summarise_eraser(result: Eraser) -> Summary:
    """The settings, and each concept's shares before and after."""
    dropped = f" ({result.n_dropped:,} left out)" if result.n_dropped else ""
    facts = {
        "Rows": f"{result.nobs:,}{dropped}",
        "Shape of a row": " x ".join(f"{size:,}" for size in result.shape or (1,)),
        "Directions changed": result.rank,
        "Shrinkage": f"{result.shrinkage:.3g}",
    }
    table = result.to_frame()
    rows = [[*row[:3], *map(share, row[3:])] for row in table.itertuples(index=False)]
    headers = ["Concept", "Role", "df", "Marginal", "after", "Unique", "after", "Overlap"]
    shares = TextTable(rows, headers, title="Shares on the rows used for fitting", align="ll")
    guide = [
        f"Cost to {row['concept']!r}: its own effect stays, but a model can no longer draw on the "
        f"{row['overlap']:.0%} of its variance that the removed concepts explain."
        for row in table.to_dict("records")
        if row["role"] == "kept"
    ] or [_NOTHING_KEPT]
    guide += [
        "Marginal: the concept alone, with what it shares with others. Unique: beyond the others. "
        "After: of the erased layer. Overlap: how much of the concept the removed ones explain.",
        "On these rows a removed concept has no unique share left, by construction. Judge the "
        "eraser on other rows: with fit, with erasure_test, and with a non-linear probe, since "
        "only linear traces are removed.",
    ]
    return Summary([_settings("Eraser for", result, facts), shares], result.notes, guide=guide)


def summarise_changes(result: ErasureResults) -> Summary:
    """The settings, and each measure's change beside that along random directions."""
    facts = {
        "Rows": f"{result.nobs:,}",
        "SD of the output": f"{result.output_sd:.3g}",
        "Random draws": result.n_random,
        "Seed": result.seed,
    }
    rows = []
    for row in result.to_frame().to_dict("records"):
        is_output = row["measure"] == "output"
        ends = ["" if is_output else f"{row[name]:.4g}" for name in ("before", "after")]
        spans = [("change", "lower", "upper"), ("random", "random_min", "random_max")]
        cells = ["{:.3g} ({:.3g} to {:.3g})".format(*map(row.get, span)) for span in spans]
        rows.append([MEASURES[row["measure"]], *ends, *cells, pvalue(row["pvalue"])])
    headers = ["", "Before", "After", "Change (95% interval)", "Random (range)", "p"]
    guide = [
        "Output: how far it moves, on average. Random: the change when each row is moved just as "
        "far along random directions. p ranks the change among those, and cannot be below "
        f"{1 / (1 + result.n_random):.3f}. It is approximate, and too small for a concept of "
        "many levels. The intervals are for this eraser.",
        f"A change well beyond the random ones means that the model uses what was erased of "
        f"{quoted(result.removed)}. A small change does not rule out its use through another "
        "layer, or in a form that is not linear.",
    ]
    tables = [_settings("Erasure from", result, facts), TextTable(rows, headers, title="Changes")]
    return Summary(tables, result.notes, guide=guide + [_NOTHING_KEPT] * (not result.kept))


def _settings(
    title: str, result: Eraser | ErasureResults, facts: Mapping[str, object]
) -> TextTable:
    roles = {"Removed": ", ".join(result.removed), "Kept": ", ".join(result.kept) or "nothing"}
    return TextTable(
        list({**roles, **facts}.items()), title=f"{title} {result.layer!r}", align="ll"
    )
