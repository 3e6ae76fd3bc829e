"""The syntax trees of a formula: their size, and the value of an expression."""

import ast
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser import DefaultFormulaParser
from formulaic.transforms import TRANSFORMS
from scipy.interpolate import BSpline
from scipy.linalg import null_space

from icon_stats._util.errors import InputError, muted
from icon_stats.core.types import Floats, Mask
from icon_stats.data.concepts.model import as_days

# Repeated terms count too, so these lie well above the limit on concept columns.
MOST_TERMS, MOST_PRODUCTS = 20_000, 300_000


def _as_factor(values: Any, *_: object, **__: object) -> pd.Series:
    """``C()``. Its contrasts and levels choose a coding, and no share depends on the coding."""
    return pd.Series(values).astype("category")


def _inner_knots(x: Any, count: int) -> Floats:
    """Knots at quantiles. As in R, one at an end moves an eighth of the way to the next."""
    knots = np.nanquantile(x, np.arange(1, count + 1) / (count + 1))
    for end in (np.nanmin(x), np.nanmax(x)):
        if len(others := knots[knots != end]):
            knots[knots == end] += (others[np.abs(others - end).argmin()] - end) / 8
    return np.asarray(knots)


def _b_spline(x: Any, df: Any = None, knots: Any = None, degree: int = 3, **more: Any) -> Any:
    """formulaic's ``bs()``, with R's knots."""
    if knots is None and isinstance(df, int) and df > degree and set(more) <= {"_state"}:
        state = more.get("_state") or {}
        df, knots = None, [] if "knots" in state else list(_inner_knots(x, df - degree))
    return TRANSFORMS["bs"](x, df, knots, degree, **more)


def _natural_spline(x: Any, df: int | None = None, knots: Any = None, _state: Any = None) -> Floats:
    """R's ``ns()``: cubic B-splines that do not bend at either end. `_state` keeps the knots."""
    if knots is None and (not isinstance(df, int) or df < 1):
        raise ValueError("ns needs a whole number df of at least 1, or knots")
    x, state = np.asarray(x, np.float64), {} if _state is None else _state
    if "knots" not in state:
        low, high = np.nanmin(x), np.nanmax(x)
        inner = np.sort(_inner_knots(x, (df or 1) - 1) if knots is None else np.ravel(knots))
        state["knots"] = np.r_[[low] * 4, inner[(inner > low) & (inner < high)], [high] * 4]
    if len(state["knots"]) == 8:
        return np.asarray(x)
    splines = BSpline(state["knots"], np.eye(len(state["knots"]) - 4)[:, 1:], 3)
    bends = splines(state["knots"][[0, -1]], nu=2)
    return np.asarray(splines(x) @ null_space(bends / np.abs(bends).max(axis=1, keepdims=True)))


FUNCTIONS = {
    **TRANSFORMS,
    "C": _as_factor,
    "factor": _as_factor,
    "bs": _b_spline,
    "ns": _natural_spline,
    "abs": np.abs,
    "sqrt": np.sqrt,
}


def compute(tree: ast.Expression, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """The value of an expression of these columns. The tree is rewritten on the way."""
    tree = ast.fix_missing_locations(_Guard().visit(tree))
    undefined = np.zeros(len(next(iter(columns.values()))), bool)
    scope = {
        "__builtins__": {},
        **FUNCTIONS,
        **{f"_icon_call_{name}": tool for name, tool in FUNCTIONS.items()},
        "_icon_counted": _counted,
        "_icon_compared": partial(_compared, undefined),
        **{name: _operand(column) for name, column in columns.items()},
    }
    with np.errstate(all="ignore"), muted():
        result = eval(compile(tree, "<formula>", "eval"), scope)
    block = pd.DataFrame(getattr(result, "__wrapped__", result))
    return block[~undefined].reindex(block.index) if undefined.any() else block


def _operand(column: pd.Series) -> pd.Series:
    """A copy for an expression to use. Floats, since a power of small integers would overflow."""
    if column.dtype.kind == "M":
        return pd.Series(as_days(column))
    column = column.reset_index(drop=True)
    return column.astype(np.float64) if column.dtype.kind in "iuf" else column.copy()


class _Guard(ast.NodeTransformer):
    """Steps in where Python would silently compute something other than what a term says."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name):
            # A column named C or center must not hide the function of that name.
            node.func.id = f"_icon_call_{node.func.id}"
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = ast.Call(ast.Name("_icon_counted", ast.Load()), [node.left], [])
            node.right = ast.Call(ast.Name("_icon_counted", ast.Load()), [node.right], [])
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        sides = [node.left, node.comparators[0]]
        node.left = ast.Call(ast.Name("_icon_compared", ast.Load()), sides, [])
        return node


def _counted(values: Any) -> Any:
    """Truth values as 0 and 1, since pandas takes their sum for "or"."""
    return values.astype(np.float64) if pd.api.types.is_bool_dtype(values) else values


def _compared(undefined: Mask, left: Any, right: Any) -> Any:
    """`left`, after marking the rows with a NaN, which Python would compare as false."""
    kinds = {pd.api.types.infer_dtype(np.atleast_1d(side)) for side in (left, right)}
    if "string" in kinds and kinds & {"integer", "floating", "boolean"}:
        raise ValueError("it compares text with a number; put quotes around levels only")
    undefined |= np.asarray(pd.isna(left)) | np.asarray(pd.isna(right))
    return left


def refuse_huge_expansion(code: str, text: str) -> None:
    """Refuse the formula `code`, which the user wrote as `text`, if it has too many terms.

    The syntax alone decides, since expanding ``(.)**5`` would take many minutes.
    """
    nodes: list[Any] = [DefaultFormulaParser(include_intercept=False).get_ast(code)]
    # A long sum is a deep tree, so there is no recursion: each node follows its parent.
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    sizes: dict[int, int] = {}
    for node in reversed(nodes):
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        sign = node.operator.symbol if parts else ""
        size, products = sum(parts) or 1, 0
        if sign in (":", "*"):
            size = math.prod(parts) + size * (sign == "*")
        elif sign in ("**", "^"):
            written = str(getattr(node.args[1], "token", ""))
            power = min(int(written), 64) if written.isdecimal() else 64
            size = sum(math.comb(parts[0], order + 1) for order in range(power))
            # formulaic tries every ordered choice of terms.
            products = max(parts[0], 2) ** power
        if size > MOST_TERMS or products > MOST_PRODUCTS:
            raise InputError(
                f"The formula {text[:80]!r} is too large to expand: the limit is {MOST_TERMS:,} "
                f"terms, and {MOST_PRODUCTS:,} products in a power. Name the interactions needed."
            )
        sizes[id(node)] = size
