"""The syntax trees of a formula: their size, and the value of an expression."""

import ast
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser import DefaultFormulaParser
from formulaic.transforms import TRANSFORMS

from icon_stats._util.errors import InputError
from icon_stats._util.muting import muted
from icon_stats.data.concepts.columns import as_days

# Repeated terms count too, so these lie well above the limit on concept columns.
MOST_TERMS, MOST_PRODUCTS = 20_000, 300_000


def _as_factor(values: Any, *_: object, **__: object) -> pd.Series:
    """``C()``. Its contrasts and levels choose a coding, and no share depends on the coding."""
    return pd.Series(values).astype("category")


def _natural_spline(x: Any, df: int | None = None, knots: Any = None) -> Any:
    """R's ``ns()``: a natural cubic spline with its inner knots at quantiles."""
    if knots is None:
        if not isinstance(df, int) or df < 1:
            raise ValueError("ns needs a whole number df of at least 1, or knots")
        knots = np.nanquantile(x, np.arange(1, df) / df)
    low, high = np.nanmin(x), np.nanmax(x)
    inner = [knot for knot in np.unique(knots) if low < knot < high]
    return TRANSFORMS["cr"](x, knots=inner, lower_bound=low, upper_bound=high) if inner else x


FUNCTIONS = {
    **TRANSFORMS,
    "C": _as_factor,
    "factor": _as_factor,
    "ns": _natural_spline,
    "abs": np.abs,
    "sqrt": np.sqrt,
}


def compute(tree: ast.Expression, columns: Mapping[str, pd.Series]) -> Any:
    """The value of an expression of these columns. The tree is rewritten on the way."""
    tree = ast.fix_missing_locations(_Guard().visit(tree))
    scope = {
        "__builtins__": {},
        **FUNCTIONS,
        **{f"_icon_call_{name}": tool for name, tool in FUNCTIONS.items()},
        "_icon_counted": _counted,
        "_icon_compared": _compared,
        **{name: _operand(column) for name, column in columns.items()},
    }
    with np.errstate(all="ignore"), muted():
        result = eval(compile(tree, "<formula>", "eval"), scope)
    return getattr(result, "__wrapped__", result)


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


def _compared(left: Any, right: Any) -> Any:
    """`left`, unless one side is text and the other numbers, which are never equal."""
    kinds = {pd.api.types.infer_dtype(np.atleast_1d(side)) for side in (left, right)}
    if "string" in kinds and kinds & {"integer", "floating", "boolean"}:
        raise ValueError("it compares text with a number; put quotes around levels only")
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
