"""The size of a formula, from its syntax alone: expanding ``(.)**5`` would take many minutes."""

import math
from typing import Any

from formulaic.parser import DefaultFormulaParser

from icon_stats._util.errors import InputError

# Repeated terms count too, so these lie well above the limit on concept columns.
MOST_TERMS = 20_000
MOST_PRODUCTS = 300_000


def refuse_huge_expansion(code: str, text: str) -> None:
    """Refuse the formula `code`, which the user wrote as `text`, if it has too many terms."""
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
