"""Use icon_stats on R's data from Python, through rpy2.

The functions here take the arguments of their namesakes in `icon_stats`, any of which may be an
R object, and return the same Python results. `to_r` turns a result into the S3 object of the R
package, and `expose` lets an R script call the R package's functions. The R package need not be
installed. Importing this module does not start R.
"""

from __future__ import annotations

import inspect as _inspect
from typing import Any as _Any
from typing import cast as _cast

import pandas as _pd

import icon_stats as _icon
from icon_stats.rbridge import _embedded, _mixed, _objects, _service

__all__ = [
    "audit",
    "balance",
    "balance_weights",
    "combine",
    "compare",
    "erase",
    "erasure_test",
    "explore",
    "expose",
    "fit",
    "from_r",
    "ood_test",
    "partial_r2_test",
    "subgroups",
    "to_r",
    "validate",
]


def fit(
    activations: _Any, concepts: _Any, outcome: _Any = None, **options: _Any
) -> _icon.IconResults:
    """`icon_stats.fit` on R matrices, arrays, named lists, data frames and formulas.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> result = fit(r("as.matrix(iris[1:4])"), r("iris"), formula=r("~ Species"))
    >>> round(float(result.rsquared["layer"]), 3)
    0.722
    """
    return _cast("_icon.IconResults", _call("fit", activations, concepts, outcome, **options))


def compare(
    activations: _Any, concepts: _Any, outcome: _Any = None, **options: _Any
) -> _icon.Comparison:
    """`icon_stats.compare` on R objects.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> result = compare(r("swiss[1]"), r("swiss[-1]"), methods=["shapley_r2"], adjust=False)
    >>> round(float(result.importance["shapley_r2"].loc["Education", "layer"]), 3)
    0.26
    """
    return _cast("_icon.Comparison", _call("compare", activations, concepts, outcome, **options))


def ood_test(data: _Any, **options: _Any) -> _icon.OodResults:
    """`icon_stats.ood_test` on an R data frame.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> cars = r("transform(mtcars, predicted = fitted(lm(mpg ~ wt)))")
    >>> test = ood_test(cars, outcome="mpg", prediction="predicted", concepts=["am"], seed=0)
    >>> test.to_frame()["feasible"].tolist()  # 32 cars are too few
    [False]
    """
    return _cast("_icon.OodResults", _call("ood_test", data, **options))


def partial_r2_test(data: _Any, **options: _Any) -> _icon.PartialR2Results:
    """`icon_stats.partial_r2_test` on an R data frame.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> cars = r("transform(mtcars, predicted = fitted(lm(mpg ~ wt + hp)))")
    >>> test = partial_r2_test(cars, outcome="mpg", prediction="predicted", concepts=["hp"])
    >>> bool(test.significant["hp"])
    True
    """
    return _cast("_icon.PartialR2Results", _call("partial_r2_test", data, **options))


def validate(results: _Any, data: _Any, **options: _Any) -> _icon.ValidationResults:
    """`icon_stats.validate` on an R data frame, for results from either language.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> cars = r("transform(mtcars, predicted = fitted(lm(mpg ~ wt + hp)))")
    >>> result = fit(cars.rx2("predicted"), cars, "mpg", formula="hp")
    >>> validate(result, cars, prediction="predicted", seed=0).to_frame()["concept"].tolist()
    ['hp']
    """
    return _cast("_icon.ValidationResults", _call("validate", results, data, **options))


def balance(data: _Any, **options: _Any) -> _pd.DataFrame:
    """`icon_stats.balance` on an R data frame. The rows come back as a pandas table.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> data = r("data.frame(ill = rep(0:1, each = 100), sex = rep(c(0, 1, 0), c(70, 100, 30)))")
    >>> rows = balance(data, outcome="ill", concept="sex")
    >>> bool(abs(rows["ill"].corr(rows["sex"])) <= 0.01)
    True
    """
    return _cast("_pd.DataFrame", _call("balance", data, **options))


def audit(activations: _Any, concepts: _Any, outcome: _Any = None, **options: _Any) -> _icon.Audit:
    """`icon_stats.audit` on R objects. An R `formula` may pick the outcome and the concepts.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> quakes = r("transform(quakes, predicted = fitted(lm(mag ~ stations)))")
    >>> terms = r("mag ~ cut(depth, 3)")
    >>> audit(None, quakes, formula=terms, prediction="predicted", n_boot=50).evidence.index[0]
    'cut(depth, 3)'
    """
    return _cast("_icon.Audit", _call("audit", activations, concepts, outcome, **options))


def subgroups(data: _Any, **options: _Any) -> _icon.SubgroupResults:
    """`icon_stats.subgroups` on an R data frame.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> cars = r("transform(mtcars, predicted = fitted(lm(mpg ~ wt)))")
    >>> result = subgroups(cars, outcome="mpg", prediction="predicted", by="am", n_boot=0)
    >>> round(float(result.to_frame()["estimate"][0]), 2)
    2.34
    """
    return _cast("_icon.SubgroupResults", _call("subgroups", data, **options))


def balance_weights(data: _Any, **options: _Any) -> _pd.Series[float]:
    """`icon_stats.balance_weights` on an R data frame. The weights are in the order of its rows.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> len(balance_weights(r("quakes"), outcome="mag", concepts="depth"))
    1000
    """
    return _cast("_pd.Series[float]", _call("balance_weights", data, **options))


def combine(results: _Any) -> _icon.CombinedResults:
    """`icon_stats.combine` for fits from either language.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> fits = [to_r(fit(r(f"iris[{column}]"), r("iris[5]"))) for column in (1, 2)]
    >>> len(combine(fits).runs)
    2
    """
    return _cast("_icon.CombinedResults", _call("combine", results))


def explore(
    layer: _Any, concepts: _Any, outcome: _Any = None, **options: _Any
) -> _icon.Exploration:
    """`icon_stats.explore` on R objects.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> explore(r("iris[1:4]"), r("iris[5]"), n_patterns=2, seed=0).patterns.shape
    (150, 2)
    """
    return _cast("_icon.Exploration", _call("explore", layer, concepts, outcome, **options))


def erase(layer: _Any, concepts: _Any, remove: _Any, **options: _Any) -> _icon.Eraser:
    """`icon_stats.erase` on R objects. Give its ``transform`` what `from_r` returns.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> eraser = erase(r("iris[1:4]"), r("iris"), "Species")
    >>> eraser.transform(from_r(r("head(iris[1:4])"))).shape
    (6, 4)
    """
    return _cast("_icon.Eraser", _call("erase", layer, concepts, remove, **options))


def erasure_test(
    eraser: _Any, model: _Any, data: _Any, outcome: _Any = None, **options: _Any
) -> _icon.ErasureResults:
    """`icon_stats.erasure_test` on R objects. The model may be an R function of the layer.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> eraser = erase(r("quakes[1:500, 1:4]"), r("quakes[1:500, ]"), "stations")
    >>> erasure_test(eraser, r("rowSums"), r("quakes[501:1000, 1:4]"), seed=0).nobs
    500
    """
    return _cast(
        "_icon.ErasureResults", _call("erasure_test", eraser, model, data, outcome, **options)
    )


def from_r(value: _Any) -> _Any:
    """Convert an R object, keeping its missing values, levels and names.

    Parameters
    ----------
    value : rpy2 object

    Returns
    -------
    object
        A data frame or a matrix with dimnames gives a DataFrame; a bare matrix or array, a
        read-only NumPy view; a vector, a Series; a list, a list or dictionary; a formula, its
        text; and a result of the R package, the Python result.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> from_r(r("c(1L, NA)")).tolist()
    [1, <NA>]
    """
    return _embedded.from_r(value, "the R object")


def to_r(value: object) -> _Any:
    """Convert a result to the R package's S3 object, or data to its R form.

    Parameters
    ----------
    value : object
        A result, a store, a DataFrame, a Series, an array, a scalar, or a list or dictionary of
        those.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> result = to_r(fit(r("iris[1:4]"), r("iris[5]")))
    >>> list(result.rclass), r["nobs"](result)[0]
    (['icon_fit', 'icon_result'], 150)
    """
    return _embedded.to_r(_objects.for_r(value))


def expose() -> None:
    """Make `icon_fit` and the R package's other functions available to the embedded R.

    They run in this Python process. Calling this again does no harm.

    Examples
    --------
    >>> from rpy2.robjects import r
    >>> expose()
    >>> r("nobs(icon_fit(iris[1:4], iris, formula = ~ Species))")[0]
    150
    """
    _embedded.attach()


def _call(name: str, *arguments: _Any, **options: _Any) -> _Any:
    function = _service.operation(
        name, [key for key in options if (name, key) != ("audit", "formula")]
    )
    given = dict(zip(_inspect.signature(function).parameters, arguments, strict=False)) | options
    return _mixed.call_with(function, given)
