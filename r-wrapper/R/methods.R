#' Read a result
#'
#' Every result is a list of plain R data, which [saveRDS()] keeps whole. These methods need no
#' Python, except to compute intervals at a level other than 95%, a difference, or a summary of
#' chosen layers.
#'
#' @param object,x A result.
#' @param parm The concepts to give intervals for. The default is all, and `"(unexplained)"`.
#' @param level,conf.level The confidence level.
#' @param conf.int Whether to add intervals. By default they are added if the fit has them.
#' @param layers The names of the layers to show. By default, a long summary has a table for the
#'   last layer only.
#' @param first,second Two shares, each as `c(layer, concept)`.
#' @param digits The decimal places to print.
#' @param row.names,optional As in [as.data.frame()].
#' @param ... Not used. Apart from `print()` and `as.data.frame()`, it is an error to give more.
#' @return
#' - `summary()`: the full account of a result, with its notes, for printing.
#' - `coef()`: a fit's importance, as a matrix of concepts by layers; for a comparison, an array of
#'   concepts by layers by methods; for a test, its effects, concepts by folds.
#' - `confint()`: a matrix of bootstrap intervals for a fit made with `n_boot`. With several layers
#'   its rows are named `"layer:concept"`.
#' - `icon_difference()`: a data frame of one row, with the first share less the second and its
#'   bootstrap interval.
#' - `as.data.frame()`: the table of Python's `to_frame()`.
#' - `tidy()`: that table with broom's column names. For a fit they are `layer`, `term`, `estimate`
#'   and, where computed, `conf.low`, `conf.high`, `p.value` and `adj.p.value`, then `unique` and
#'   `marginal`. The unexplained share is the term `"(unexplained)"`.
#' - `glance()`: a row for each layer of a fit, and one row for any other result.
#' - `nobs()`: the number of rows used.
#' @examplesIf icon_available()
#' set.seed(1)
#' fit <- icon_fit(mtcars[c("mpg", "qsec")], mtcars[c("wt", "am")], n_boot = 200, n_perm = 99)
#' coef(fit)
#' confint(fit, "wt", level = 0.9)
#' icon_difference(fit, c("layer", "wt"), c("layer", "am"))
#' tidy(fit)
#' glance(fit)
#' @name icon_results
NULL

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @rdname icon_results
#' @export
print.icon_fit <- function(x, digits = 3, ...) {
  cat(
    "ICON: shares of variance in ", format(x$nobs, big.mark = ","), " rows",
    if (!is.null(x$outcome)) paste0(" (outcome: ", x$outcome, ")"), "\n\n",
    sep = ""
  )
  shares <- with_unexplained(x, order(-x$importance[, ncol(x$importance)]))
  print(formatC(shares, digits = digits, format = "f"), quote = FALSE, right = TRUE)
  if (length(x$notes)) {
    cat("\nsummary() has ", length(x$notes), ngettext(length(x$notes), " note", " notes"), ".\n",
      sep = ""
    )
  }
  invisible(x)
}

#' @export
print.icon_result <- function(x, ...) {
  print(summary(x))
  invisible(x)
}

#' @rdname icon_results
#' @export
summary.icon_fit <- function(object, ..., layers = NULL, level = 0.95) {
  check_no_dots(...)
  if (!is.null(layers) || !identical(level, 0.95)) {
    arguments <- list(result = object, layers = layers, alpha = alpha_of(level))
    object$text <- call_python("summary", arguments)
  }
  summary.icon_result(object)
}

#' @rdname icon_results
#' @export
summary.icon_result <- function(object, ...) {
  check_no_dots(...)
  structure(list(text = object$text, notes = object$notes), class = "icon_summary")
}

#' @export
print.icon_summary <- function(x, ...) {
  writeLines(x$text)
  invisible(x)
}

#' @rdname icon_results
#' @importFrom stats coef
#' @export
coef.icon_fit <- function(object, ...) {
  check_no_dots(...)
  object$importance
}

#' @export
coef.icon_comparison <- function(object, ...) {
  check_no_dots(...)
  scores <- object$importance
  array(
    unlist(scores), c(dim(scores[[1]]), length(scores)),
    c(dimnames(scores[[1]]), list(names(scores)))
  )
}

#' @rdname icon_results
#' @importFrom stats confint
#' @export
confint.icon_fit <- function(object, parm, level = 0.95, ...) {
  check_no_dots(...)
  bounds <- intervals(object, level)
  terms <- unique(bounds$concept)
  if (!missing(parm)) {
    terms <- pick(if (is.numeric(parm)) terms[parm] else parm, terms, "concept")
  }
  bounds <- bounds[bounds$concept %in% terms, ]
  layers <- colnames(object$importance)
  bounds <- bounds[order(match(bounds$layer, layers), match(bounds$concept, terms)), ]
  labels <- if (length(layers) > 1L) paste(bounds$layer, bounds$concept, sep = ":") else terms
  tails <- format(100 * c(1 - level, 1 + level) / 2, trim = TRUE, scientific = FALSE, digits = 3)
  matrix(c(bounds$lower, bounds$upper), ncol = 2L, dimnames = list(labels, paste(tails, "%")))
}

#' @export
confint.icon_result <- function(object, parm, level = 0.95, ...) {
  refuse("Only a result of icon_fit() has intervals. tidy() gives all that this result holds.")
}

#' @rdname icon_results
#' @export
icon_difference <- function(x, first, second, level = 0.95) {
  check_fit(x, "icon_difference() compares two shares in a result of icon_fit().")
  arguments <- list(result = x, first = first, second = second, alpha = alpha_of(level))
  values <- unname(call_python("difference", arguments))
  data.frame(estimate = values[1], conf.low = values[2], conf.high = values[3])
}

#' @rdname icon_results
#' @importFrom stats nobs
#' @export
nobs.icon_result <- function(object, ...) {
  check_no_dots(...)
  object$nobs
}

# The generics fix these arguments' names.
# nolint start: object_name_linter.

#' @rdname icon_results
#' @export
as.data.frame.icon_result <- function(x, row.names = NULL, optional = FALSE, ...) {
  as.data.frame(x$frame, row.names = row.names)
}

#' @rdname icon_results
#' @export
tidy.icon_fit <- function(x, conf.int = x$settings$n_boot > 0, conf.level = 0.95, ...) {
  check_no_dots(...)
  frame <- x$frame
  frame[c("lower", "upper")] <- if (conf.int) intervals(x, conf.level)[c("lower", "upper")]
  renamed(frame, c(
    layer = "layer", term = "concept", estimate = "importance", conf.low = "lower",
    conf.high = "upper", p.value = "pvalue", adj.p.value = "pvalue_adj", unique = "unique",
    marginal = "marginal"
  ))
}

# nolint end

#' @export
tidy.icon_comparison <- function(x, ...) {
  check_no_dots(...)
  renamed(x$frame, c(
    method = "method", layer = "layer", term = "concept", estimate = "importance",
    std.error = "se", normalized = "normalized", reason = "reason"
  ))
}

#' @rdname icon_results
#' @export
glance.icon_fit <- function(x, ...) {
  check_no_dots(...)
  data.frame(
    layer = names(x$rsquared), r.squared = x$rsquared, adj.r.squared = x$rsquared_adj,
    unexplained = x$unexplained, nobs = x$nobs, row.names = NULL
  )
}

#' @export
glance.icon_comparison <- function(x, ...) {
  check_no_dots(...)
  sizes <- dim(coef(x))
  data.frame(n.concepts = sizes[1], n.layers = sizes[2], n.methods = sizes[3], nobs = x$nobs)
}

with_unexplained <- function(fit, rows = seq_len(nrow(fit$importance))) {
  rbind(fit$importance[rows, , drop = FALSE], "(unexplained)" = fit$unexplained)
}

# One row for each row of the fit's frame.
intervals <- function(fit, level) {
  alpha <- alpha_of(level)
  if (fit$settings$n_boot == 0L) {
    refuse("There are no intervals. Fit with n_boot = 1000 to get them.")
  }
  if (level == 0.95) fit$frame else call_python("conf_int", list(result = fit, alpha = alpha))
}

alpha_of <- function(level) {
  if (!is.numeric(level) || length(level) != 1L || !isTRUE(level >= 0.5 && level < 1)) {
    refuse("The level must be one number from 0.5 to below 1, such as 0.95.")
  }
  round(1 - level, 15)
}

# `columns` maps new names to old ones. Those that the frame lacks are left out.
renamed <- function(frame, columns) {
  columns <- columns[columns %in% names(frame)]
  stats::setNames(frame[columns], names(columns))
}

pick <- function(chosen, known, what) {
  unknown <- setdiff(chosen, known)
  if (length(unknown)) {
    refuse("There is no ", what, " '", unknown[1], "'. Found: ", toString(known, width = 200), ".")
  }
  if (is.null(chosen)) known else unique(chosen)
}
