#' A result as a tidy table
#'
#' `tidy()` gives a row for each estimate, and `glance()` a row for each layer of a fit, or one row
#' for any other result. The columns have broom's names: `term`, `estimate` and, where the result
#' has them, `std.error`, `statistic`, `p.value`, `adj.p.value`, `conf.low` and `conf.high`.
#'
#' | Result | A row is | `estimate` is |
#' |---|---|---|
#' | [icon_fit()] | a `layer` and a concept, or `"(unexplained)"` | the share |
#' | [icon_compare()] | a `method`, a `layer` and a concept | the method's score |
#' | [icon_ood_test()] | a concept and a `fold` | how much worse the model does |
#' | [icon_partial_r2_test()] | a concept and a `fold` | the partial R-squared |
#' | [icon_validate()] | a concept | the effect in its `test` |
#' | [icon_explore()] | a pattern | its share of the layer |
#'
#' @inheritParams icon_results
#' @param conf.int Whether to add intervals. By default they are added if the result has them.
#' @param conf.level The confidence level.
#' @param ... Not used. It is an error to give more.
#' @return A tibble where the package tibble is installed, and otherwise a data frame.
#' @examplesIf icon_available()
#' fit <- icon_fit(iris[1:4], iris["Species"], n_boot = 200, seed = 1)
#' tidy(fit, conf.level = 0.9)
#' glance(fit)
#' @name icon_tidiers
NULL

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

# Python's columns under broom's names, in broom's order. The first of a name that a table has wins.
broom_names <- c(
  method = "method", layer = "layer", term = "concept", term = "pattern", fold = "fold",
  estimate = "estimate", estimate = "delta", estimate = "partial_r2", estimate = "effect",
  estimate = "importance", estimate = "share", std.error = "se", num.df = "df_num",
  den.df = "df_den", statistic = "statistic", conf.low = "lower", conf.high = "upper",
  p.value = "pvalue", adj.p.value = "pvalue_adj"
)

#' @rdname icon_tidiers
#' @export
tidy.icon_result <- function(x, conf.int = "lower" %in% names(x$frame), conf.level = 0.95, ...,
                             of = "importance") {
  check_no_dots(...)
  frame <- x$frame
  if (share_name(x, of) != "importance") {
    frame$estimate <- frame[[of]]
  }
  bounds <- if (conf.int) intervals(x, conf.level, of)
  frame[intersect(c("lower", "upper"), names(frame))] <- NULL
  frame[names(bounds)] <- bounds
  if (inherits(x, "icon_fit")) {
    frame[c("importance_raw", "normalized")] <- NULL
  }
  columns <- broom_names[broom_names %in% names(frame)]
  columns <- columns[!duplicated(names(columns))]
  rest <- frame[setdiff(names(frame), columns)]
  as_tidy(cbind(stats::setNames(frame[columns], names(columns)), rest))
}

#' @rdname icon_tidiers
#' @export
glance.icon_result <- function(x, ...) {
  check_no_dots(...)
  as_tidy(data.frame(
    switch(class(x)[1],
      icon_fit = list(
        layer = names(x$rsquared), r.squared = x$rsquared, adj.r.squared = x$rsquared_adj,
        unexplained = x$unexplained
      ),
      icon_comparison = as.list(
        stats::setNames(dim(coef(x)), c("n.concepts", "n.layers", "n.methods"))
      ),
      icon_exploration = list(
        n.patterns = length(x$shares), n.repeating = length(x$repeating), unexplained = x$unexplained
      ),
      list(n.concepts = length(x$significant), n.significant = sum(x$significant), alpha = x$alpha)
    ),
    nobs = x$nobs, row.names = NULL
  ))
}

# `lower` and `upper`, with a row for each row of the result's frame.
intervals <- function(result, level, of) {
  alpha <- alpha_of(level)
  if (!"lower" %in% names(result$frame)) {
    refuse(
      "This result has no intervals.",
      if (inherits(result, "icon_fit")) " Fit with n_boot = 1000 to get them."
    )
  }
  own <- alpha == c(result[["alpha"]], 0.05)[1] && of == "importance"
  arguments <- c(list(alpha = alpha), if (of != "importance") list(of = of))
  (if (own) result$frame else call_method(result, "conf_int", arguments))[c("lower", "upper")]
}

as_tidy <- function(table) {
  if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(table) else table
}
