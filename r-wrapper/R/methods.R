#' Read a result
#'
#' Every result is a list of plain R data, which [saveRDS()] keeps. These methods need no Python,
#' except to compute other intervals than the result's own, a difference, or a summary of chosen
#' layers. For tables with broom's names, see [icon_tidiers].
#'
#' An audit or a test has ids and the values of single rows only in the R session that made it, so
#' that its file can be shared. To keep them, use `icon_save(result, path, rows = TRUE)`.
#'
#' @param object,x A result.
#' @param parm The terms to give intervals for. The default is all.
#' @param level The confidence level. By default it is 95%, or that which a test's `alpha` set. Only
#'   a fit and a combination have intervals at any level.
#' @param of What to give. For a fit, a share: `"importance"` (the default), `"direct"`, `"unique"`
#'   or `"marginal"`. For an audit: `"size"` (the default), `"harm"`, `"direct"` or `"effects"`. For
#'   any result, the name of another of its tables of estimates, such as `"across"` for subgroups.
#' @param layers The names of the layers to show. By default, a long summary has a table for the
#'   last layer only.
#' @param first,second Two shares of a fit, each as `c(layer, concept)`, or the names of two models
#'   in a result of [icon_combine()].
#' @param digits The decimal places to print.
#' @param row.names,optional As in [as.data.frame()].
#' @param ... For `update()`, a new formula and the arguments to change, as for [lm()]. Apart from
#'   that, `print()` and `as.data.frame()`, it is an error to give more.
#' @return
#' - `summary()`: the full account of a result, with its notes, for printing.
#' - `coef()`: a fit's shares, as a matrix of concepts by layers; for a comparison, an array of
#'   concepts by layers by methods; for a test, its effects, concepts by folds; otherwise the
#'   estimates of `tidy()`, with names.
#' - `confint()`: a matrix of intervals. A fit needs `n_boot` for them. With several layers its rows
#'   are named `"layer:concept"`, and other results name theirs likewise.
#' - `icon_difference()`: the first less the second, with an interval: one row for a fit, and a row
#'   for each layer and concept for two models.
#' - `as.data.frame()`: the table of Python's `to_frame()`.
#' - `nobs()`: the number of rows used; for a combination, in each run.
#' - `formula()`: the outcome and the concepts, with any dot written out.
#' - `update()`: the result of the changed call. The data are looked up where you call it.
#' @examplesIf icon_available()
#' set.seed(1)
#' fit <- icon_fit(mtcars[c("mpg", "qsec")], mtcars[c("wt", "am")], n_boot = 200, n_perm = 99)
#' coef(fit)
#' confint(fit, "wt", level = 0.9)
#' icon_difference(fit, c("layer", "wt"), c("layer", "am"))
#' update(fit, ~ . + wt:am, n_boot = 0, n_perm = 0)
#' @name icon_results
NULL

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
    object$text <- call_method(object, "summary", list(layers = layers, alpha = alpha_of(level)))
  }
  summary.icon_result(object)
}

#' @export
summary.icon_combined <- summary.icon_fit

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
coef.icon_fit <- function(object, ..., of = "importance") {
  check_no_dots(...)
  object[[pick(of[1], measures(object), "measure")]]
}

#' @export
coef.icon_combined <- coef.icon_fit

#' @export
coef.icon_comparison <- function(object, ...) {
  check_no_dots(...)
  scores <- object$importance
  array(
    unlist(scores), c(dim(scores[[1]]), length(scores)),
    c(dimnames(scores[[1]]), list(names(scores)))
  )
}

#' @export
coef.icon_result <- function(object, ...) {
  rows <- tidy(object, ...)
  if (!"estimate" %in% names(rows)) {
    refuse("This result has no estimates. tidy() gives what it holds.")
  }
  if (!inherits(object, c("icon_ood_test", "icon_partial_r2_test", "icon_validation"))) {
    return(stats::setNames(rows$estimate, row_labels(rows)))
  }
  folds <- if ("fold" %in% names(rows)) rows$fold else rep("mean", nrow(rows))
  tapply(rows$estimate, list(in_order(rows$term), in_order(folds)), identity)
}

#' @rdname icon_results
#' @importFrom stats confint
#' @export
confint.icon_result <- function(object, parm, level = NULL, ..., of = NULL) {
  check_no_dots(...)
  level <- if (is.null(level)) own_level(object) else level
  rows <- tidy(object, conf.int = TRUE, conf.level = level, of = of)
  tails <- format(100 * c(1 - level, 1 + level) / 2, trim = TRUE, scientific = FALSE, digits = 3)
  bounds <- cbind(rows$conf.low, rows$conf.high)
  dimnames(bounds) <- list(row_labels(rows), paste(tails, "%"))
  terms <- unique(rows$term)
  if (!missing(parm)) {
    terms <- pick(if (is.numeric(parm)) terms[parm] else parm, terms, "concept")
  }
  panels <- lapply(rows[seq_len(match("term", names(rows)) - 1L)], in_order)
  keys <- c(unname(panels), list(match(rows$term, terms)))
  bounds[do.call(order, c(keys, na.last = NA)), , drop = FALSE]
}

#' @rdname icon_results
#' @export
icon_difference <- function(x, first, second, level = 0.95, of = "importance") {
  check_class(x, c("icon_fit", "icon_combined"), "icon_difference() takes a fit or a combination.")
  arguments <- list(first = first, second = second, alpha = alpha_of(level), of = of)
  with_broom_names(as.data.frame(as.list(call_method(x, "difference", arguments))))
}

#' @rdname icon_results
#' @importFrom stats nobs
#' @export
nobs.icon_result <- function(object, ...) {
  check_no_dots(...)
  object$nobs
}

#' @rdname icon_results
#' @export
as.data.frame.icon_result <- function(x, row.names = NULL, optional = FALSE, ...) {
  as.data.frame(x$frame, row.names = row.names)
}

#' @rdname icon_results
#' @importFrom stats formula
#' @export
formula.icon_result <- function(x, ...) {
  if (is.null(x[["formula"]])) {
    refuse("This result holds no formula of R's. Run its function again, with the whole formula.")
  }
  stats::as.formula(x$formula, if (is.null(x[["scope"]])) parent.frame() else x$scope)
}

#' @rdname icon_results
#' @importFrom stats update
#' @export
update.icon_result <- function(object, ...) {
  if (is.null(object[["call"]])) {
    refuse("This result holds no call: it comes from a file, from Python or from another result.")
  }
  # The stored formula has no environment, so that saveRDS() takes no data along with it.
  object$scope <- list2env(as.list(object$computed$constants), parent = parent.frame())
  call <- match.call()
  call[[1]] <- quote(stats::update.default)
  call$object <- object
  eval(call, parent.frame())
}

with_unexplained <- function(fit, rows = seq_len(nrow(fit$importance))) {
  rbind(fit$importance[rows, , drop = FALSE], "(unexplained)" = fit$unexplained)
}

# What stands before `estimate` in a tidy table names its row, as far as it differs between rows.
row_labels <- function(rows) {
  keys <- rows[seq_len(match("estimate", names(rows)) - 1L)]
  telling <- names(keys) == "term" | lengths(lapply(keys, unique)) > 1L
  do.call(paste, c(unname(as.list(keys[telling])), sep = ":"))
}

in_order <- function(labels) {
  factor(labels, unique(labels))
}

alpha_of <- function(level) {
  if (!is.numeric(level) || length(level) != 1L || !isTRUE(level >= 0.5 && level < 1)) {
    refuse("The level must be one number from 0.5 to below 1, such as 0.95.")
  }
  round(1 - level, 15)
}

pick <- function(chosen, known, what) {
  unknown <- setdiff(chosen, known)
  if (length(unknown)) {
    refuse("There is no ", what, " '", unknown[1], "'. Found: ", toString(known, width = 200), ".")
  }
  if (is.null(chosen)) known else unique(chosen)
}
