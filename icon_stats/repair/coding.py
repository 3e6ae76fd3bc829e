"""The concepts' encoding on the rows of a fit, carried over to other rows.

Each factor of a term is written out in plain columns: indicators, or a number. A linear map from
their products to the fit's own columns is found on the fit's rows. It is all plain data, so that
it can be saved.
"""

import ast
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.linalg import khatri_rao

from icon_stats._util.errors import InputError, Notes, quoted
from icon_stats.core.types import Floats
from icon_stats.data.concepts.expressions import FUNCTIONS
from icon_stats.data.concepts.formula import Factor, Formula
from icon_stats.data.concepts.model import as_days, is_factor
from icon_stats.data.ids import id_text
from icon_stats.data.sample import class_names
from icon_stats.data.tables.frames import describe_row

Coding = Mapping[str, Any]

_CURVES = ("bs", "cr", "cs", "cc", "ns", "poly")
_ROW_WISE = ("I", "C", "factor", "abs", "sqrt", "log", "log2", "log10", "exp", "exp2", "exp10")
_FARTHEST = 10  # times the range of the fit, where a value is a code such as -9999
_WAY_OUT = "Transform without labels, by leaving the concepts out"


def learn_coding(
    terms: Sequence[Sequence[Factor]], frame: pd.DataFrame, target: Floats, coded: list[str]
) -> Coding:
    """How to get `target`, which the `terms` span, from the columns of a table like `frame`.

    The numbers in the columns `coded` stand for levels.
    """
    whole = frame.notna().all(axis=1).to_numpy()  # The others were imputed.
    frame, target = frame[whole], target[whole]
    refusal = {"columns": (), "refused": [f.label for term in terms for f in term if f.code]}
    try:
        described = [[_describe(factor, frame, coded) for factor in term] for term in terms]
        plain = _plain_columns(described, frame, Notes())
    except ValueError:
        return refusal
    left, sizes, right = np.linalg.svd(plain, full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-9 * sizes[0])
    weights = right[:rank].T @ (left[:, :rank].T @ target / sizes[:rank, None])
    if not np.allclose(plain @ weights, target, atol=1e-4):
        return refusal
    factors = [factor for term in described for factor in term]
    return {
        "columns": list(frame.columns),
        "categorical": [f["label"] for f in factors if f["is_text"] and not f["is_code"]],
        "terms": described,
        "weights": weights,
        "seen": right[:rank],
    }


def apply_coding(coding: Coding, frame: pd.DataFrame, notes: Notes) -> Floats:
    """The fit's columns for these rows."""
    plain = _plain_columns(coding["terms"], frame, notes)
    outside = np.abs(plain - plain @ coding["seen"].T @ coding["seen"]).max(axis=1)
    if (unseen := ~(outside <= 1e-6 * np.abs(plain).max(axis=1))).any():
        row = frame[list(coding["columns"])].iloc[int(unseen.argmax())]
        values = ", ".join(f"{name} = {value}" for name, value in row.items())
        raise InputError(f"The eraser was fitted on no row like {values}. {_WAY_OUT}.")
    return np.asarray(plain @ coding["weights"])


def _describe(factor: Factor, frame: pd.DataFrame, coded: list[str]) -> dict[str, Any]:
    """Raises ValueError for an expression that depends on all of a column's values."""
    call: Any = ast.parse((factor.code or "0").strip(), mode="eval").body
    rescales = factor.function in ("center", "scale") and isinstance(call.args[0], ast.Name)
    is_code = factor.code is not None and not (factor.only_recodes or rescales)
    label = factor.label if is_code else factor.columns[0]
    found: dict[str, Any] = {"label": label, "columns": factor.columns, "is_code": is_code}
    column = _column(found, frame)
    found["is_text"] = is_factor(column, factor.function == "C" or label in coded)
    found["is_date"] = column.dtype.kind == "M"
    if found["is_text"] or (column.nunique() <= 2 and not found["is_date"]):
        return found | {"levels": sorted(set(class_names(column)))}
    values = _numbers(found, column)
    if factor.only_recodes and factor.function in _CURVES:
        arguments = [ast.literal_eval(item) for item in call.args[1:]]
        keywords = {str(item.arg): ast.literal_eval(item.value) for item in call.keywords}
        found["curve"] = factor.function, arguments, keywords, np.sort(values)
    return found | {"centre": float(values.mean()), "spread": float(np.ptp(values)) or 1.0}


def _column(factor: Coding, frame: pd.DataFrame) -> pd.Series:
    if not factor["is_code"]:
        return frame[str(factor["label"])]
    formula = Formula(f"I({factor['label']})", list(factor["columns"]))
    # The text may come from a file, so this is also what keeps a file from running code.
    for part in formula.factors:
        for node in ast.walk(ast.parse(str(part.code).strip())):
            used = node.func if isinstance(node, ast.Call) else node
            if used is not node or isinstance(node, ast.Attribute):
                owner, _, name = ast.unparse(used).partition(".")
                is_ufunc = owner == "np" and isinstance(getattr(np, name, None), np.ufunc)
                if not (is_ufunc or ast.unparse(used) in (*_ROW_WISE, "np.where", "np.clip")):
                    raise InputError(f"{factor['label']!r} cannot be computed for other rows.")
    (block,) = formula.evaluate(frame).values()
    return block.iloc[:, 0]


def _numbers(factor: Coding, column: pd.Series) -> Floats:
    if factor["is_date"] and column.dtype.kind in "iuf":
        column = pd.to_datetime(column.map(id_text), format="%Y%m%d", errors="coerce")
    elif infer_dtype(column) == "string" and column.str.isdecimal().all():
        column = column.astype(np.float64)
    if column.dtype.kind not in ("M" if factor["is_date"] else "iufb"):
        raise InputError(
            f"{factor['label']!r} held {'dates' if factor['is_date'] else 'numbers'} when the "
            f"eraser was fitted, and here it holds {quoted(column.unique(), 3)}. Correct it."
        )
    return as_days(column) if factor["is_date"] else column.to_numpy(np.float64)


def _plain_columns(terms: Sequence[Sequence[Coding]], frame: pd.DataFrame, notes: Notes) -> Floats:
    blocks = ([_written_out(factor, frame, notes).T for factor in term] for term in terms)
    return np.vstack([reduce(khatri_rao, term) for term in blocks]).T


def _written_out(factor: Coding, frame: pd.DataFrame, notes: Notes) -> Floats:
    """Columns that span the factor and a constant."""
    label, column = factor["label"], _column(factor, frame)
    if column.hasnans:
        row = describe_row(column, int(column.isna().argmax()))
        raise InputError(f"The term {label!r} is undefined in {row}. {_WAY_OUT}.")
    if "levels" in factor:
        codes = pd.Index(factor["levels"]).get_indexer(pd.Index(class_names(column)))
        if (codes < 0).any():
            raise InputError(
                f"The eraser was not fitted on {quoted(column[codes < 0].unique())} of {label!r}, "
                f"and so knows no effect to subtract. {_WAY_OUT}."
            )
        return np.eye(len(factor["levels"]))[codes]
    values = _numbers(factor, column)
    scaled = (values - factor["centre"]) / factor["spread"]
    if (wild := ~(np.abs(scaled) < _FARTHEST)).any():
        at = int(wild.argmax())
        raise InputError(
            f"{label!r} is {column.iloc[at]} in {describe_row(column, at)}, far from all that the "
            "eraser was fitted on. Correct it, or make it a missing value."
        )
    if "curve" not in factor:
        return np.column_stack([np.ones(len(values)), scaled])
    function, arguments, keywords, known = factor["curve"]
    if count := np.sum((values < known[0]) | (values > known[-1])):
        (notes.warn if count > 0.05 * len(values) else notes.add)(
            f"In {count:,} rows {label!r} lies outside the range on which the eraser was fitted. "
            "They get the effect at the nearest end of it."
        )
    # The known values give a spline or a polynomial its knots.
    tool: Any = FUNCTIONS[_CURVES[_CURVES.index(function)]]
    tool(known, *arguments, **keywords, _state=(state := dict[str, Any]()))
    curve = tool(values.clip(known[0], known[-1]), *arguments, **keywords, _state=state)
    return np.column_stack(
        [np.ones(len(values)), pd.DataFrame(getattr(curve, "__wrapped__", curve))]
    )
