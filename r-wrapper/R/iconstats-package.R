#' @description
#' Start with `vignette("iconstats")`, which audits a model from its layers to a verdict. The Python
#' side is installed once, with [icon_install()].
#' @keywords internal
"_PACKAGE"

#' How R's data, formulas and conditions cross to Python
#'
#' @section Columns:
#' Numbers, logicals, text, factors, ordered factors, `Date`, `POSIXct`, `difftime` and
#' `bit64::integer64` columns keep their values, and `NA` is missing in all of them. Unused levels
#' count for nothing, and the text `"NA"` among other words is a level like any other.
#' A column that is a list, a complex number or a matrix is refused by name. A
#' matrix of doubles is read in place, without a copy, and is never changed.
#'
#' @section Rows:
#' With `id`, rows are joined on that column; a matrix or a vector gives its ids as row names or
#' names. Without `id`, inputs that both have row names are joined on them, and others are matched
#' by position. Messages that name a row by its position count from 0, and say so.
#'
#' @section Formulas:
#' Terms combine with `+`, `-`, `*`, `:`, `/`, `^`, `%in%` and `.`, as in [lm()]. A term may use:
#'
#' - `factor()`, `scale()`, `log()`, `log2()`, `log10()`, `log1p()`, `exp()`, `sqrt()`, `abs()`,
#'   `sin()`, `cos()` and `floor()`, each with one argument;
#' - `I()`, with arithmetic, comparisons, `&`, `|` and `!`;
#' - `poly(x, degree)`, `bs(x, df, knots, degree)` and `ns(x, df, knots)`.
#'
#' Terms are computed in Python, from columns of the concepts, and are labelled as Python writes
#' them: `I(age^2)` becomes `I(age ** 2)`. Any other function is refused. Compute such a term as a
#' column; `groups` makes one concept of several columns.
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
#'   icon_fit(mtcars$mpg, mtcars, formula = ~ wt + hpp),
#'   icon_input_error = conditionMessage
#' )
#' @name icon_data
NULL
