"""Python's messages in R's words: its functions' names, its syntax, and rows counted from 1."""

import ast
import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from inspect import isfunction, signature

import icon_stats
from icon_stats._util.errors import warned

# A user's own text stands in quotes, and is passed over.
_QUOTED = r"""(?<!\w)'(?:[^'\\\n]|\\.)*'(?!\w)|"(?:[^"\\\n]|\\.)*\""""
_VALUE = (
    rf"{_QUOTED}|\[(?:{_QUOTED}|[^]])*\]|\{{(?:{_QUOTED}|[^}}])*\}}|-?\d+(?:\.\d+)?|True|False|None"
)
_PHRASES = {
    r"\bto_frame\(\)": "tidy()",
    r"\bconf_int\(": "confint(",
    r"\bsummary\(layers=\[\.\.\.\]\)": "summary(fit, layers = ...)",
    r"\bTrue or False\b": "TRUE or FALSE",
    r"(?<=as )np\.log1p\b": "log1p",
    r"(?:(?<=as )|(?<=write ))C\(": "factor(",
    r"\bsort_index\(\)": "order(as.integer(rownames(concepts)))",
    r"\b(?<=[Tt]he )index(?= of (?:the|layer))|(?<=concepts' )index\b": "row names",
    r"(?<=or the )index names\b": "row names give",
    r"\ba default index is no label": "automatic row names are no labels",
    r"\bpass its values alone": "remove its names with unname()",
    r", column '0'(?=\. Activations)": "",
    r"\bhas NaN in\b": "has NA or NaN in",
    r"\bremove it from both the activations and the concepts": (
        "leave it out with `subset`. na.action = na.omit leaves out every row with an NA"
    ),
    r"(?<=\ba )mapping\b": "named list",
    r"\bmust be None\b": 'must be "none"',
    r"\bis not a DataFrame\b": "is not a data frame",
    r"\bwhose index names the rows": "with row names",
    r"\bas in store\[.*on the command line": "as in layers$hidden or store$layers$hidden",
    r"\bas in table\[\S*\]": "as in cohort$age",
    r"\bevidence\['detail'\]": "evidence$detail",
    r"\bCheck that rows come first": (
        "If a model left rows out, use predict(model, newdata = concepts) with na.action = "
        "na.omit. Otherwise check that rows come first"
    ),
    r"\bGive transform\b": "Give predict()",
    r"\bwhat (?:icon_stats\.)?fit or (?=compare|load)": "what icon_fit or icon_",
    r"\bicon_stats\.(?=compare|validate|fit|combine|audit)": "icon_",
    r"\b(?=combine takes|erase returns|read_table\()": "icon_",
    r"\b(?=(?:(?:ood|partial_r2|erasure)_test|read_nifti|open_store|balance_weights)\b)": "icon_",
}
_POSITION = r"(?P<place>\d[\d,]*?)(?P<sign>\s\(|,\s)counting\sfrom\s0(?P<end>\)|,\s|)"


def in_r_words(text: str) -> str:
    """A message or a summary as an R user should read it.

    >>> print(in_r_words("Column 'x=1' is odd in row 0 (counting from 0). Pass categorical=['x']."))
    Column 'x=1' is odd in row 1. Pass categorical = "x".
    >>> print(in_r_words("Pass id= or na_values={'iq': [-9, 0]}, or try partial_r2_test."))
    Pass `id` or na_values = list(iq = c(-9, 0)), or try icon_partial_r2_test.
    >>> print(in_r_words("Give a mapping such as prediction={'a b': 'p', ...}."))
    Give a named list such as prediction = list(`a b` = "p", ...).
    """
    return _pattern().sub(_replacement, text)


@cache
def _pattern() -> re.Pattern[str]:
    phrases = "|".join(f"(?P<phrase{at}>{phrase})" for at, phrase in enumerate(_PHRASES))
    options = "|".join(sorted(_options()))
    return re.compile(
        rf"{_QUOTED}|{phrases}|{_POSITION}|\b(?P<option>{options})=(?P<value>{_VALUE}|\w+)?"
        rf"|(?<=, column )(?P<column>\d+)(?=\. Activations)"
        rf"|(?:(?<=as in )|(?<=mapping: ))(?P<literal>{_VALUE})"
    )


def _options() -> Collection[str]:
    public = (getattr(icon_stats, name) for name in icon_stats.__all__ if name.islower())
    names = {name for item in public if isfunction(item) for name in signature(item).parameters}
    return names | {"of"}


def _replacement(found: re.Match[str]) -> str:
    if found["place"]:
        rest = " (" if found["sign"].endswith("(") and found["end"] != ")" else ""
        return f"{int(found['place'].replace(',', '')) + 1}{rest}" + (
            found["end"] if found["sign"].startswith(",") else ""
        )
    if found["column"]:
        return str(int(found["column"]) + 1)
    if found["option"]:
        value = found["value"]
        return f"{found['option']} = {_r_code(value)}" if value else f"`{found['option']}`"
    if found["literal"]:
        return found["literal"] if found["literal"][0] not in "[{" else _r_code(found["literal"])
    if found.lastgroup:
        return list(_PHRASES.values())[int(found.lastgroup.removeprefix("phrase"))]
    return found[0]


def _r_code(python: str) -> str:
    with suppress(ValueError, SyntaxError):
        return _literal(ast.literal_eval(python.replace(", ...}", ", ...: ...}")))
    return python


def _literal(value: object) -> str:
    match value:
        case bool():
            return str(value).upper()
        case None:
            return "NULL"
        case str():
            return json.dumps(value, ensure_ascii=False)
        case list() | tuple():
            items = ", ".join(map(_literal, value))
            return items if len(value) == 1 else f"c({items})"
        case dict():
            pairs = (f"{_name(str(key))} = {_literal(item)}" for key, item in value.items())
            return f"list({', '.join(pairs)})".replace("Ellipsis = ", "")
    return "..." if value is Ellipsis else str(value)


def _name(text: str) -> str:
    return text if re.fullmatch(r"[A-Za-z][\w.]*", text) else f"`{text}`"


def warn(message: str) -> None:
    """Warn of how R's own objects were read."""
    with warned() as notes:
        notes.warn(message)
