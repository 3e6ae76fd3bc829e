"""Formulas. formulaic parses them, and each term becomes one concept."""

import ast
import copy
import keyword
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import khatri_rao

from icon_stats._util.errors import InputError, Notes, arg, phrase, unknown_name
from icon_stats.core.basis import block_basis, joint_basis
from icon_stats.data.concepts.expressions import FUNCTIONS, compute, refuse_huge_expansion
from icon_stats.data.concepts.model import Concept, refuse_too_many, to_concept
from icon_stats.data.tables.frames import describe_row

_SPLINES = ("bs", "cr", "cs", "cc", "ns")
_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]*)` | \bQ\(\s*(?P<mark>["'])(?P<q>.*?)(?P=mark)\s*\) | "[^"]*" | '[^']*'
    | (?P<word>[\w.]+)""",
    re.VERBOSE,
)
_ALIAS = re.compile(r"_icon_column_\d+_")


@dataclass(frozen=True)
class Factor:
    """A column, or an expression of columns. A term is a product of these.

    `code` refers to an awkward column by an alias, so that no name is ever evaluated.
    """

    label: str
    code: str | None
    columns: tuple[str, ...]
    function: str | None = None
    only_recodes: bool = False


class Formula:
    """A parsed right-hand side.

    >>> formula = Formula("C(site) + `a b`*bs(age, df=4)", ["age", "site", "a b"])
    >>> list(formula.terms)
    ['C(site)', 'a b', 'bs(age, df=4)', 'a b:bs(age, df=4)']
    """

    def __init__(
        self,
        text: str,
        names: Sequence[str],
        outcome: str | None = None,
        not_concepts: Collection[str | None] = (),
    ) -> None:
        if not isinstance(text, str):
            raise InputError(f"formula must be text such as 'sex + C(site)', not {text!r}.")
        self._text, self._names, self._not_concepts = text, names, not_concepts
        self._known = set(names)
        self._aliases: dict[str, str] = {}
        self.terms: dict[str, tuple[Factor, ...]] = {}
        # formulaic passes over the removal of a term that is not there, such as a misspelt one.
        self.subtracted = [
            token["word"]
            for token in _TOKEN.finditer(text)
            if (token["word"] or "").isidentifier()
            and text[: token.start()].rstrip().endswith("-")
            and not text[token.end() :].lstrip().startswith("(")
        ]
        for term in self._parse():
            parts = [part for part in term.factors if part.eval_method.value != "literal"]
            if factors := tuple(map(self._factor, parts)):
                name = ":".join(factor.label for factor in factors)
                if self.terms.setdefault(name, factors) != factors:
                    raise InputError(f"Two terms are named {name!r}. Rename that column.")
        if outcome is not None:
            self._add_outcome(outcome)

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms.values() for factor in term))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def categorical(self) -> set[str]:
        """The columns that appear only as ``C(column)``."""
        others = [f for f in self.factors if not (f.function == "C" and f.only_recodes)]
        return set(self.columns) - {name for factor in others for name in factor.columns}

    def add_column(self, name: str) -> None:
        """Make a column a term of its own, unless it is one."""
        self.terms.setdefault(name, (Factor(name, None, (name,)),))

    def with_terms(self, names: Iterable[str]) -> "Formula":
        """The formula of only these terms."""
        formula = copy.copy(self)
        formula.terms = {name: self.terms[name] for name in names}
        return formula

    def up_to(self, name: str) -> "Formula":
        """The formula of a term and its terms of lower order."""
        own = set(self.terms[name])
        return self.with_terms(key for key, term in self.terms.items() if set(term) <= own)

    def evaluate(self, frame: pd.DataFrame) -> dict[Factor, pd.DataFrame]:
        """Every factor's values, which may hold NaN."""
        return {f: frame[[f.label]] if f.code is None else self.run(f, frame) for f in self.factors}

    def encode(
        self, values: Mapping[Factor, pd.DataFrame], categorical: Collection[str], notes: Notes
    ) -> list[Concept]:
        """One concept for each term, from the complete values of its factors."""
        encoded = {f: _encode(f, values[f], f.label in categorical, notes) for f in self.factors}
        width = sum(math.prod(encoded[f].df for f in term) for term in self.terms.values())
        refuse_too_many(width, "The formula")
        present = {frozenset(term) for term in self.terms.values()}
        concepts = []
        for name, term in self.terms.items():
            if len(term) == 1:
                concepts.append(replace(encoded[term[0]], name=name))
                continue
            # R's rule: a factor is centred where the term without it is in the formula too.
            blocks = [
                encoded[factor].basis
                if frozenset(term) - {factor} in present
                else _uncentred(encoded[factor], values[factor])
                for factor in term
            ]
            refuse_too_many(math.prod(block.shape[1] for block in blocks), f"The term {name!r}")
            products = reduce(khatri_rao, (block.T for block in blocks)).T
            concepts.append(Concept(name, "term", joint_basis([products])))
        return concepts

    def _parse(self) -> Any:
        left, tilde, right = _TOKEN.sub(self._alias_token, self._text).partition("~")
        if tilde and re.fullmatch(r"\s*[\w.]+\s*", left):
            raise InputError(
                f"The formula {self._text!r} has a left-hand side. Give only the terms after '~', "
                f"and name the outcome with {arg('outcome')}."
            )
        code = right if tilde and not left.strip() else left + tilde + right
        try:
            refuse_huge_expansion(code, self._text)
            parsed = formulaic.Formula(code, _ordering="none")
            if not isinstance(parsed, formulaic.SimpleFormula):
                raise ValueError("it has several parts. Join its terms with '+'")
        except InputError:
            raise
        except Exception as error:  # Its parser raises Python's errors beside its own.
            cause = self._restore(str(error).partition("\n")[0])
            hint = "Put backticks around a name with spaces or signs."
            if grouping := re.search(r"\|\s*(\w+)", code):
                name = self._restore(grouping[1])
                hint = (
                    f"There are no random effects: write {phrase('C', r='factor')}({name}) for its "
                    "share, or, if its rows are repeats of one unit, pass "
                    f"{arg('cluster', name.strip('`'))}."
                )
            elif "as.factor" in code:
                hint = "Write a factor as C(site)."
            raise InputError(
                f"Cannot read the formula {self._text!r}: {cause.rstrip('.')}. {hint}"
            ) from error
        return parsed

    def _alias_token(self, token: re.Match[str]) -> str:
        word = token["word"]
        if word == "." and not token.string[: token.start()].endswith((")", "]", "`")):
            names = [name for name in self._names if name not in self._not_concepts]
            refuse_too_many(len(names), "The formula")
            return f"({' + '.join(map(self._alias, names))})"
        name = token["quoted"] if token["quoted"] is not None else token["q"]
        if name is None and word in self._known and not (word.isascii() and word.isidentifier()):
            name = None if re.fullmatch(r"[\d.]+", word) else word
        return token[0] if name is None else self._alias(name.strip())

    def _alias(self, name: str) -> str:
        if name not in self._known:
            raise unknown_name("column", name, self._names)
        # A plain name stays as it is, so that `age` and age are the same term.
        is_taken = keyword.iskeyword(name) or _ALIAS.fullmatch(name)
        if name.isascii() and name.isidentifier() and not is_taken:
            return name
        alias = f"_icon_column_{self._names.index(name)}_"
        self._aliases[alias] = name
        return alias

    def _restore(self, code: str) -> str:
        return _ALIAS.sub(lambda found: f"`{self._aliases.get(found[0], found[0])}`", code)

    def _column(self, variable: str) -> str:
        name = self._aliases.get(variable, variable)
        if name in self._known:
            return name
        for whole in self._names:
            if name in whole and name != whole and whole in self._text and not whole.isidentifier():
                raise InputError(f"In a formula, put backticks around the name `{whole}`.")
        raise unknown_name("column", name, self._names)

    def _factor(self, part: Any) -> Factor:
        if part.eval_method.value == "lookup":
            name = self._column(part.expr)
            return Factor(name, None, (name,))
        label = self._restore(part.expr)
        tree = ast.parse(part.expr.strip(), mode="eval").body
        nodes = list(ast.walk(tree))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        columns = []
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                raise InputError(f"The term {label!r} uses {node.attr}, which no formula may.")
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("poly", *_SPLINES):
                _refuse_huge_spline(node, label)
            if not isinstance(node, ast.Name):
                continue
            if node in called and node.id not in FUNCTIONS:
                raise unknown_name("function for formulas", self._restore(node.id), FUNCTIONS)
            is_tool = node in called or node in owners or node.id not in self._known
            if not (is_tool and node.id in FUNCTIONS):
                columns.append(self._column(node.id))
        if not columns:
            raise InputError(f"The term {label!r} uses no column. Remove it from the formula.")
        call = tree if isinstance(tree, ast.Call) else None
        function = call.func.id if call and isinstance(call.func, ast.Name) else None
        function = "C" if function == "factor" else function
        direct = bool(call and call.args and isinstance(call.args[0], ast.Name))
        recodes = direct and len(columns) == 1 and function in ("C", "poly", *_SPLINES)
        return Factor(label, part.expr, tuple(dict.fromkeys(columns)), function, recodes)

    def _add_outcome(self, outcome: str) -> None:
        """``C(dx)`` or ``bs(age)`` is the outcome itself, not a second concept of its span."""
        own = [
            name
            for name, term in self.terms.items()
            if len(term) == 1 and term[0].only_recodes and term[0].columns == (outcome,)
        ]
        if own and outcome not in self.terms:
            self.terms = {outcome if n == own[0] else n: term for n, term in self.terms.items()}
        self.add_column(outcome)

    def run(self, factor: Factor, frame: pd.DataFrame) -> pd.DataFrame:
        """The values of a factor that is an expression."""
        by_name = {name: alias for alias, name in self._aliases.items()}
        data = {by_name.get(name, name): frame[name] for name in factor.columns}
        tree = ast.parse(str(factor.code).strip(), mode="eval")
        try:
            block = compute(tree, data).set_axis(frame.index)
        except Exception as error:  # The expression is the user's own code.
            hint = "Check its arguments, and that the columns hold numbers where it needs them."
            if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
                hint = "Write a power with **, as in I(age**2)."
            raise InputError(
                f"Cannot compute the term {factor.label!r}: {self._restore(str(error))[:300]}. "
                + hint
            ) from error
        for _, column in block.items():
            if column.dtype.kind == "c" or (block.shape[1] > 1 and column.dtype.kind not in "biuf"):
                raise InputError(f"The term {factor.label!r} does not give real numbers.")
            if column.dtype.kind == "f" and (infinite := np.isinf(column.to_numpy())).any():
                raise InputError(
                    f"The term {factor.label!r} is infinite in "
                    f"{describe_row(column, int(infinite.argmax()))}. Use a transform that is "
                    f"finite there, such as {phrase('np.log1p', r='log1p')} for a logarithm of "
                    "zeros."
                )
        return block


def _refuse_huge_spline(call: ast.Call, label: str) -> None:
    """Check the size asked for before formulaic spends minutes on building it."""
    named = [item.value for item in call.keywords if item.arg in ("df", "degree")]
    for size in [*call.args[1:2], *named]:
        if found := re.fullmatch(r"(\d+)(?: \*\* (\d+))?", ast.unparse(size)):
            refuse_too_many(int(found[1]) ** min(int(found[2] or 1), 64), f"The term {label!r}")


def _encode(factor: Factor, block: pd.DataFrame, categorical: bool, notes: Notes) -> Concept:
    if block.shape[1] == 1:
        declared = categorical or factor.function == "C"
        return to_concept(factor.label, block.iloc[:, 0], categorical=declared, notes=notes)
    refuse_too_many(block.shape[1], f"The term {factor.label!r}")
    numbers = block.to_numpy(np.float64)
    if factor.function in _SPLINES:
        return Concept(factor.label, "spline", joint_basis([numbers]))
    return Concept(factor.label, "term", block_basis(numbers))


def _uncentred(concept: Concept, block: pd.DataFrame) -> NDArray[np.float64]:
    """A factor's indicators, or the numbers themselves at unit size."""
    if concept.codes is not None and concept.values is None:
        return np.column_stack([np.ones(len(block)), concept.basis])
    numbers = block.to_numpy(np.float64) if concept.values is None else concept.values[:, None]
    sizes = np.abs(numbers).max(axis=0)
    return np.asarray(numbers / np.where(sizes > 0, sizes, 1))
