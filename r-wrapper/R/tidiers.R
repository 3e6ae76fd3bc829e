#' A result as a tidy table
#'
#' `tidy()` gives a row for each estimate, and `glance()` a row for each layer of a fit, or one row
#' for any other result. The columns have broom's names: `term`, `estimate` and, where the result
#' has them, `std.error`, `statistic`, `p.value`, `adj.p.value`, `conf.low` and `conf.high`.
#'
#' | Result | A row is | `estimate` is |
#' |---|---|---|
#' | [icon_fit()] | a `layer` and a concept, or `"(unexplained)"` | the share |
#' | [icon_combine()] | the same, for each `model` | the mean share |
#' | [icon_compare()] | a `method`, a `layer` and a concept | the method's score |
#' | [icon_ood_test()] | a concept and a `fold` | how much worse the model does |
#' | [icon_partial_r2_test()] | a concept and a `fold` | the partial R-squared |
#' | [icon_validate()] | a concept | the effect in its `test` |
#' | [icon_subgroups()] | a concept, a `level`, a `metric` and a `fold` | the metric |
#' | [icon_explore()] | a pattern | its share of the layer |
#' | [icon_erase()] | a concept, with its shares before and after | |
#' | [icon_erasure_test()] | the output, or the metric | its change |
#' | [icon_audit()] | a concept, with its `verdict` | its direct share of the prediction |
#'
#' @inheritParams icon_results
#' @param x A result.
#' @param conf.int Whether to add intervals. By default they are added if the result has them.
#' @param conf.level The confidence level, as `level` in [confint.icon_result()].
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

estimate_columns <- c(
  icon_fit = "importance", icon_combined = "importance", icon_comparison = "importance",
  icon_ood_test = "delta", icon_partial_r2_test = "partial_r2", icon_validation = "effect",
  icon_exploration = "share", icon_erasure_test = "change", icon_audit = "direct"
)

# Python's columns under broom's names, in broom's order.
broom_names <- c(
  model = "model", method = "method", layer = "layer", term = "concept", term = "pattern",
  term = "by", term = "measure", level = "level", metric = "metric", fold = "fold",
  estimate = "estimate", std.error = "se", num.df = "df_num", den.df = "df_den",
  statistic = "statistic", conf.low = "lower", conf.high = "upper", p.value = "pvalue",
  adj.p.value = "pvalue_adj"
)

#' @rdname icon_tidiers
#' @export
tidy.icon_result <- function(x, conf.int = NULL, conf.level = NULL, ..., of = "importance") {
  check_no_dots(...)
  frame <- measured(x, share_name(x, of))
  if (if (is.null(conf.int)) has_intervals(frame) else conf.int) {
    frame[c("lower", "upper")] <- intervals(x, frame, conf.level, of)
  } else {
    frame <- frame[!names(frame) %in% c("lower", "upper")]
  }
  with_broom_names(frame)
}

#' @rdname icon_tidiers
#' @export
glance.icon_result <- function(x, ...) {
  check_no_dots(...)
  with_broom_names(data.frame(
    switch(class(x)[1],
      icon_fit = list(
        layer = names(x$rsquared), r.squared = x$rsquared, adj.r.squared = x$rsquared_adj,
        unexplained = x$unexplained
      ),
      icon_comparison = as.list(
        stats::setNames(dim(coef(x)), c("n.concepts", "n.layers", "n.methods"))
      ),
      icon_combined = list(
        n.models = max(length(x$models), 1L), n.runs = nrow(x$runs), n.concepts = nrow(coef(x))
      ),
      icon_exploration = list(
        n.patterns = length(x$shares), n.repeating = length(x$repeating),
        unexplained = x$unexplained
      ),
      icon_eraser = list(n.removed = length(x$removed), rank = x$rank, shrinkage = x$shrinkage),
      icon_erasure_test = list(output.sd = x$output_sd, n.random = x$n_random),
      icon_audit = list(n.concepts = nrow(x$evidence), alpha = x$alpha),
      list(n.concepts = length(x$significant), n.significant = sum(x$significant), alpha = x$alpha)
    ),
    # The runs of a combination may differ in size.
    nobs = min(x$nobs), row.names = NULL
  ))
}

# Code may look a method up by its class, as getS3method() does.
#' @export
tidy.icon_fit <- tidy.icon_result
#' @export
tidy.icon_comparison <- tidy.icon_result
#' @export
tidy.icon_ood_test <- tidy.icon_result
#' @export
tidy.icon_partial_r2_test <- tidy.icon_result
#' @export
tidy.icon_validation <- tidy.icon_result
#' @export
glance.icon_fit <- glance.icon_result
#' @export
glance.icon_comparison <- glance.icon_result

# The result's frame, with one measure as `estimate`, and its interval as `lower` and `upper`.
measured <- function(result, of) {
  frame <- result$frame
  if (of != "importance") {
    kept <- !names(frame) %in% c("lower", "upper", "sd", "min", "max")
    frame <- `rownames<-`(frame[frame$concept != unexplained_label, kept], NULL)
    names(frame) <- sub(paste0("^", of, "_"), "", names(frame))
  }
  if (inherits(result, "icon_audit")) {
    # These three describe the largest share of a layer.
    names(frame) <- sub("^direct_", "", sub("^(layer|lower|upper)$", "share_\\1", names(frame)))
  }
  estimate <- if (of == "importance") estimate_columns[class(result)[1]] else of
  names(frame)[names(frame) %in% estimate] <- "estimate"
  if (inherits(result, c("icon_fit", "icon_combined"))) {
    frame <- frame[!grepl("^(importance|direct|unique|marginal)_|^normalized$", names(frame))]
  }
  frame
}

has_intervals <- function(frame) {
  "lower" %in% names(frame)
}

own_level <- function(result) {
  1 - c(result[["alpha"]], 0.05)[1]
}

intervals <- function(result, frame, level, of) {
  is_shares <- inherits(result, c("icon_fit", "icon_combined"))
  if (!has_intervals(frame)) {
    refuse(
      "This result has no intervals.", if (is_shares) " Fit with n_boot = 1000 to get them.",
      if (inherits(result, "icon_validation")) " Its element `ood` has those of the OOD tests."
    )
  }
  if (!is.null(level) && alpha_of(level) != alpha_of(own_level(result))) {
    if (!is_shares) {
      refuse(
        "This result has only its ", percent(own_level(result)), " intervals.",
        if (!is.null(result[["alpha"]])) " The `alpha` of its function sets their level."
      )
    }
    frame <- call_method(result, "conf_int", list(alpha = alpha_of(level), of = of))
  }
  frame[c("lower", "upper")]
}

with_broom_names <- function(frame) {
  columns <- broom_names[broom_names %in% names(frame)]
  frame <- frame[union(columns, names(frame))]
  names(frame)[seq_along(columns)] <- names(columns)
  if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(frame) else frame
}
