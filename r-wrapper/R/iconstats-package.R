#' @description
#' Start with `vignette("iconstats")`, which audits a model from its layers to a repair. The Python
#' side is installed once, with [icon_install()].
#' @keywords internal
"_PACKAGE"

#' How R's data, formulas and conditions cross to Python
#'
#' @section Columns:
#' Numbers, logicals, text, factors, ordered factors, `Date`, `POSIXct`, `difftime` and
#' `bit64::integer64` columns keep their values, and `NA` is missing in all of them. Unused levels
#' count for nothing, and the text `"NA"` among other words is a level like any other.
#' A column whose values all have labels, as haven reads them from SPSS, Stata and SAS, is a factor,
#' and its declared missing codes are missing. If only some have labels it stays a number, with a
#' warning. An outcome keeps its codes. A column that is a list or a complex number is refused by
#' name if the call uses it. A matrix or `Surv` column is one concept when a formula names it. A
#' matrix of doubles is read in place and is never changed; a sparse `Matrix` is made dense.
#'
#' @section Rows:
#' With `id`, rows are joined on that column; a matrix or a vector gives its ids as row names or
#' names. Without `id`, inputs that both have row names are joined on them, and others are matched
#' by position. Messages count rows from 1.
#'
#' `predict()` and `fitted()` name their values by row number, or by group for a mixed model. Such
#' names are recognised, and are joined to the rows that they came from. Where that is in doubt,
#' the call warns or stops. The safe way is `predict(model, newdata = concepts)` or [icon_layers()],
#' with `na.action = na.omit`.
#'
#' @section Formulas:
#' Terms combine with `+`, `-`, `*`, `:`, `/`, `^`, `%in%` and `.`, as in [lm()], and may use any
#' function or variable of R: `cut(age, 3)`, `relevel(site, "Oslo")`, `I(bmi > cutoff)`. A term of
#' several columns is one concept. The left-hand side is the outcome, and may be
#' `Surv(time, status)`.
#'
#' Python computes the terms that mean the same in both languages, on the rows that are used:
#' `factor()`, `scale()`, `poly()`, `bs()`, `ns()`, logarithms and the like, and `I()` of arithmetic
#' and logic. Those are labelled as Python writes them: `I(age^2)` becomes `I(age ** 2)`. R computes
#' the others on the whole table, after `na_values`, and they keep R's labels.
#'
#' @section Conditions:
#' Python's warnings arrive as warnings of class `icon_warning`. Every error has the class
#' `icon_error` and, where it applies, one of:
#'
#' - `icon_input_error`: the data or an argument is at fault;
#' - `icon_setup_error`: Python or a package is missing, or too old;
#' - `icon_python_error`: something unforeseen, with Python's traceback.
#' @examplesIf icon_available()
#' tryCatch(
#'   icon_fit(mtcars$mpg, ~ wt + hpp, data = mtcars),
#'   icon_input_error = conditionMessage
#' )
#' @name icon_data
NULL
