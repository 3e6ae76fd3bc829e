"""Write R's functions and their help from Python's signatures and docstrings.

    source r-wrapper/tools/env.sh && python r-wrapper/tools/generate.py

This writes R/generated.R, and then has roxygen2 write man/ and NAMESPACE. An argument names
another copy of the package to write to. Examples, which only R can give, are in R/examples.R.
"""

import ast
import inspect
import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import icon_stats
from icon_stats.rbridge._objects import InR, attributes, s3_class
from icon_stats.results.base import Results

R = InR()


@dataclass
class Function:
    """One function of R's.

    `runner` is the function in R/runners.R that carries out the call. `placed` are the arguments
    that need no name, by default those that Python takes by position or requires. `sources` are
    Python's functions, by default its namesake.
    """

    runner: str
    placed: str = ""
    sources: str = ""
    renamed: dict[str, str] = field(default_factory=dict)
    left_out: str = ""


FUNCTIONS = {
    "icon_audit": Function("run_on_layers"),
    "icon_fit": Function("run_on_layers"),
    "icon_compare": Function("run_on_layers"),
    "icon_explore": Function("run_on_layers"),
    "icon_erase": Function("run_on_layers"),
    "icon_ood_test": Function("run_on_table", "data outcome prediction concepts"),
    "icon_partial_r2_test": Function("run_on_table", "data outcome prediction concepts"),
    "icon_validate": Function("run_on_table", "results data prediction"),
    "icon_subgroups": Function("run_on_table", "data outcome prediction by"),
    "icon_balance_weights": Function("run_on_table", "data outcome concepts"),
    "icon_transfer": Function("run_transfer", "development external outcome"),
    "icon_balance": Function("run_balance", "data outcome concept"),
    "icon_erasure_test": Function(
        "run_erasure_test", left_out="layer output pool ids batch_size token_mask forward"
    ),
    "icon_intervene": Function(
        "run_intervene", left_out="output batch_size preprocess token_mask forward"
    ),
    "icon_find_leaks": Function("run_plain"),
    "icon_map": Function("run_method", sources="Exploration.map", renamed={"self": "x"}),
    "icon_of_label": Function("run_method", sources="Audit.of_label", renamed={"self": "x"}),
    "icon_combine": Function("run_plain"),
    "icon_load": Function("run_plain"),
    "icon_read_table": Function("run_plain"),
    "icon_open_store": Function("run_plain"),
    "icon_read_nifti": Function("run_read_nifti"),
    "icon_save": Function("run_writer", sources="Audit.save", renamed={"self": "fit"}),
    "icon_report": Function(
        "run_writer",
        sources="Audit.report IconResults.report",
        renamed={"self": "fit"},
        left_out="associations",
    ),
    "predict.icon_eraser": Function(
        "run_transform", sources="Eraser.transform", renamed={"self": "object", "layer": "newdata"}
    ),
}

# What `run_on_layers` takes beside Python's arguments.
AS_IN_LM = {"formula": "NULL", "data": None, "subset": None, "na.action": None}

# The help of an argument, or of "function.argument", where R differs. {} is Python's text.
HELP = {
    "...": "Not used. The arguments after it need their full names, and a misspelt one is an "
    "error. `NULL` means the default.",
    "activations": "One layer, a named list of layers with the input side first (as from "
    "[icon_layers()]), or a store from [icon_open_store()]. A layer has one row for each sample: a "
    "numeric vector, matrix or array, a `Matrix`, a data frame, an Arrow table, or a file's path.",
    "icon_audit.activations": "The layers, as for [icon_fit()], or `NULL` to audit the predictions "
    "alone.",
    "icon_explore.layer": "One layer, in any form that [icon_fit()] takes.",
    "icon_erase.layer": "One layer, in any form that [icon_fit()] takes.",
    "icon_validate.layer": "{} A position counts from 1.",
    "icon_fit.concepts": "{} So does a `mids` object from mice.",
    "run_on_layers.data": "Another name for `concepts`, as in "
    "`icon_fit(layers, age ~ sex, data = cohort)`.",
    "run_on_layers.formula": "Such as `age ~ sex + factor(site) + ns(bmi, df = 4)`. Each term is "
    "one concept, and a left-hand side is the outcome. It may also come second. See [icon_data].",
    "icon_audit.formula": "Such as `ill ~ site + cut(age, 3)`: the outcome and the concepts. R "
    "computes each term as a column, so there are no interactions. It may also come second.",
    "formula": "Terms that other arguments may then name, such as `~ ns(bmi, df = 4)`.",
    "subset": "The rows to use, as in [lm()]. It applies to the layers too.",
    "na.action": "`na.omit` leaves out the rows with an `NA` in a concept or in a layer, and "
    "`na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides "
    "about the concepts.",
    "event": "{} An outcome that is `Surv(time, status)` needs none.",
    "icon_fit.outcome": "{} It may be `Surv(time, status)`.",
    "icon_fit.weights": "{} They are a column, with or without quotes, or a vector.",
    "prediction": "{} It may also be the values, as `predict(model, newdata = data)` gives them: "
    "a vector, or a matrix with a named column for each class.",
    "icon_transfer.outcome": "{} It may be `Surv(time, status)`, or a formula that picks the "
    "concepts too, as in [icon_audit()].",
    "icon_transfer.prediction": "{}",
    "correction": '{} `"none"` means no correction.',
    "ood_correction": '{} `"none"` means no correction.',
    "seed": "A whole number, which gives the same numbers as in Python. Without it, a call that "
    "draws takes a seed from R's generator, so [set.seed()] makes it repeatable.",
    "icon_balance.seed": "It is fixed, and not drawn from R's generator, so that two calls give a "
    "sample and its twin.",
    "client": "A `dask.distributed` client made with reticulate. {}",
    "icon_erasure_test.model": "A function from the layer's values to the model's output.",
    "icon_erasure_test.data": "Rows of the layer.",
    "icon_intervene.model": "A function from the data to the model's output, such as "
    '`function(x) predict(fitted, x, type = "response")`.',
    "icon_intervene.data": "The model's inputs: a data frame, a matrix, an array or a vector.",
    "icon_intervene.edit": "A function that returns the edited data, the edited data themselves, "
    "or a named list of either. Every row must keep its place.",
    "icon_intervene.metrics": "As in [icon_subgroups()]. By default the MAE and bias, or the AUC, "
    "error rate, sensitivity and specificity.",
    "icon_intervene.ids": "One id for each row, or the column that holds them.",
    "icon_intervene.outcome": "Each row's true value or class.",
    "icon_read_nifti.out": "The folder to write. The default is deleted when R ends.",
    "path": "A file.",
    "icon_read_table.path": "{}",
    "icon_open_store.path": "The folder of a store.",
    "icon_save.fit": "A result.",
    "icon_save.rows": "{} An exploration keeps them by default.",
    "icon_report.fit": "A result of [icon_audit()] or [icon_fit()].",
    "icon_report.images": "For an audit: an array of images, their paths, or their folder. The "
    "page then shows, and so holds, the most extreme images of each pattern that repeats.",
    "icon_find_leaks.cluster": "{} They come as a list of two vectors, without names.",
    "icon_map.x": "A result of [icon_explore()].",
    "icon_map.name": "A pattern or a concept.",
    "icon_map.channels": "The axis of a row to average over, counting from 1.",
    "icon_of_label.x": "A result of [icon_audit()] with several labels.",
    "icon_of_label.label": "One of them.",
    "object": "A result of [icon_erase()].",
}

WORDS = {
    "True": "`TRUE`",
    "False": "`FALSE`",
    "None": "`NULL`",
    "NaN": "`NA`",
    "DataFrame": "data frame",
    "DataFrames": "data frames",
    "Series": "named vector",
    "mapping": "named list",
    "mappings": "named lists",
}


def sections(source) -> dict[str, str]:
    """A docstring's sections by their headings. The opening text has none."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(source) or "", flags=re.M)
    return dict(zip(["", *parts[1::2]], parts[::2], strict=True))


def entries(section: str) -> dict[str, tuple[str, str]]:
    """The type and the text of each name in a list of parameters or attributes."""
    found = re.findall(r"^(\w+(?:, \w+)*)(?: : (.*))?$((?:\n    .*)*)", section, flags=re.M)
    return {n: (kind, " ".join(text.split())) for ns, kind, text in found for n in ns.split(", ")}


def described(source, name: str) -> str:
    """A parameter's help, with a reference such as "As in `fit`." replaced by what it names."""
    kind, text = entries(sections(source).get("Parameters", "")).get(name, ("", ""))
    if reference := re.match(r"As (?:in|for) `([\w.]+)`\.", text):
        target = attrgetter(reference[1])(icon_stats)
        if not (inherited := described(target, name)):
            raise LookupError(f"{source.__name__} refers to {reference[1]}, which lacks {name}.")
        return inherited + text[reference.end() :]
    if kind.startswith("{"):
        choices = kind[1 : kind.index("}")].split(", ")
        return f"One of {', '.join(f'``{choice}``' for choice in choices)}. {text}".strip()
    return text or (kind and f"A {kind.removesuffix(', optional')}.")


def in_r(text: str) -> str:
    """A docstring's text as roxygen's Markdown, with R's names and syntax."""

    def code(python: str) -> str:
        try:
            parsed = ast.parse(f"f({python})", mode="eval").body
            parts = [R.code(ast.literal_eval(value)) for value in parsed.args]
            parts += [R.option(each.arg, ast.literal_eval(each.value)) for each in parsed.keywords]
            return python if len(parsed.args) > 1 else ", ".join(parts)
        except (SyntaxError, ValueError):
            return R.function(python) if "(" in python else python

    def name(python: str) -> str:
        if f"icon_{python}" in FUNCTIONS:
            return f"[icon_{python}()]"
        if is_result(kind := getattr(icon_stats, python, None)):
            return f"`{s3_class(kind)}`"
        member = python.rpartition(".")[2] if python[0].isupper() else python
        return f"`{member if member in icon_stats.__all__ else R.function(member)}`"

    def replacement(found: re.Match) -> str:
        if found["code"]:
            return f"`{code(found['code'])}`"
        return name(found["name"]) if found["name"] else WORDS[found[0]]

    pattern = rf"``(?P<code>.+?)``|`(?P<name>.+?)`|\b(?:{'|'.join(WORDS)})\b"
    return re.sub(pattern, replacement, " ".join(text.split())).replace("@", "@@")


def is_result(kind) -> bool:
    return isinstance(kind, type) and issubclass(kind, Results) and kind is not Results


def value_help(kind) -> list[str]:
    """The paragraphs on a result's class and its elements."""
    texts = {n: text for n, (_, text) in entries(sections(kind).get("Attributes", "")).items()}
    elements: dict[str, list[str]] = {}
    for name in attributes(kind):
        held = getattr(kind, name, None)
        text = inspect.getdoc(held) if isinstance(held, property) else None
        elements.setdefault(in_r(texts.get(name) or text or ""), []).append(f"`{name}`")
    plain = elements.pop("", [])
    return [
        f"@return An `{s3_class(kind)}`: a list of plain R data, with the methods in "
        "[icon_results], [icon_tidiers] and [icon_plots].",
        *(f"- {', '.join(names)}: {text}" for text, names in elements.items()),
        *([f"- {', '.join(plain)}."] if plain else []),
    ]


def definition(r_name: str, function: Function) -> str:
    """One function with its help."""
    paths = function.sources.split() or [r_name.removeprefix("icon_")]
    sources = [attrgetter(path)(icon_stats) for path in paths]
    defaults: dict[str, str | None] = {}
    texts, placed = {}, function.placed.split()
    for source in sources:
        for name, parameter in inspect.signature(source).parameters.items():
            formal = function.renamed.get(name, name)
            if formal in defaults or name in function.left_out.split():
                continue
            is_needed = parameter.default is parameter.empty
            defaults[formal] = None if is_needed else R.code(parameter.default)
            texts[formal] = in_r(described(source, name))
            if not function.placed and (is_needed or parameter.kind != parameter.KEYWORD_ONLY):
                placed.append(formal)
    if function.runner == "run_on_layers":
        defaults = {name: defaults[name] for name in placed} | AS_IN_LM | defaults
    formals = [*placed, "...", *(name for name in defaults if name not in placed)]

    title, *paragraphs = map(in_r, sections(sources[0])[""].strip().split("\n\n"))
    blocks = [f"@title {re.sub(r'[][]|[.]$', '', title)}", f"@description {title}"]
    blocks += [part for paragraph in paragraphs for part in ("", paragraph)]
    named: dict[str, list[str]] = {}
    for name in formals:
        keys = (f"{r_name}.{name}", f"{function.runner}.{name}", name)
        template = next((HELP[key] for key in keys if key in HELP), "{}")
        if not (text := template.format(texts.get(name, "")).strip()):
            raise LookupError(f"Neither Python nor HELP describes `{name}` of {r_name}.")
        named.setdefault(text, []).append(name)
    blocks += [f"@param {','.join(names)} {text}" for text, names in named.items()]
    if is_result(kind := inspect.signature(sources[0]).return_annotation):
        blocks += value_help(kind)
    comments = [
        textwrap.fill(block, 100, initial_indent="#' ", subsequent_indent="#'   ", **_WHOLE_WORDS)
        or "#'"
        for block in [*blocks, "@export"]
    ]

    opening = f"{r_name} <- function("
    # No line may break inside an argument, so its spaces are hidden until the lines are made.
    arguments = [n if defaults.get(n) is None else f"{n} = {defaults[n]}" for n in formals]
    signature = textwrap.fill(
        ", ".join(argument.replace(" ", "\0") for argument in arguments) + ") {".replace(" ", "\0"),
        100,
        initial_indent=opening,
        subsequent_indent=" " * len(opening),
        **_WHOLE_WORDS,
    ).replace("\0", " ")
    body = f'  {function.runner}(invocation("{sources[0].__name__}"))'
    return "\n".join([*comments, signature, body, "}"])


_WHOLE_WORDS = {"break_long_words": False, "break_on_hyphens": False}


def main(package: Path) -> None:
    header = "# Written by tools/generate.py from Python's signatures and docstrings. Do not edit."
    parts = [header, *(definition(*item) for item in FUNCTIONS.items())]
    (package / "R" / "generated.R").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    subprocess.run(["Rscript", "-e", "roxygen2::roxygenise()"], cwd=package, check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])
