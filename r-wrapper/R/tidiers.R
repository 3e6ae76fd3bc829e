#' A result as a tidy table
#'
#' `tidy()` gives a row for each estimate. `glance()` gives a row for each layer of a fit or label
#' of an audit, and one row for any other result; an audit's has its `metric` and that metric's
#' value, `performance`. The columns have broom's names: `term`, `estimate` and, where the result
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
#' | [icon_intervene()] | an `edit`, and the output, the flips or a metric | its change |
#' | [icon_transfer()] | the outcome, a concept or `"rest"` | its part of the metric's change |
#' | [icon_find_leaks()] | a `test` row and a `train` row, with their `ratio` | |
#' | [icon_audit()] | a concept, with its `status` and `verdict` | its size |
#'
#' An audit's `tidy()` has a few columns, and [as.data.frame()] has them all. `of = "harm"` makes
#' the harm its estimate, and `of = "direct"` the direct share of the prediction. `of = "effects"`
#' gives each level against the commonest, on the audit's `scale`.
#'
#' @param x A result.
#' @param conf.int Whether to add intervals. By default they are added if the result has them.
#' @param conf.level The confidence level, as `level` in [confint.icon_result()].
#' @param ... Not used. It is an error to give more.
#' @inheritParams icon_results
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
  icon_exploration = "share", icon_erasure_test = "change", icon_intervention = "change"
)

# Python's columns under broom's names, in broom's order.
broom_names <- c(
  label = "label", model = "model", method = "method", layer = "layer", edit = "edit",
  term = "concept", term = "pattern", term = "by", term = "measure", term = "part",
  column = "column", level = "level", class = "class", metric = "metric", fold = "fold",
  estimate = "estimate", std.error = "se", num.df = "df_num", den.df = "df_den",
  statistic = "statistic", conf.low = "lower", conf.high = "upper", p.value = "pvalue",
  adj.p.value = "pvalue_adj"
)

#' @rdname icon_tidiers
#' @export
tidy.icon_result <- function(x, conf.int = NULL, conf.level = NULL, ..., of = NULL) {
  check_no_dots(...)
  of <- pick(c(of, measures(x))[1], measures(x), "measure")
  frame <- measured(x, of)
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
      icon_intervention = list(output.sd = x$output_sd, n.edits = length(unique(x$frame$edit))),
      icon_audit = audit_glance(x),
      if (is.null(x[["significant"]])) single_values(x) else list(
        n.concepts = length(x$significant), n.significant = sum(x$significant), alpha = x$alpha
      )
    ),
    # The runs of a combination may differ in size.
    nobs = min(x$nobs), row.names = NULL
  ))
}

audit_glance <- function(audit) {
  rows <- audit$frame
  labels <- labels_of(rows)
  each <- function(values, summary) as.vector(tapply(values, in_order(labels), summary))
  count <- function(status) if (!is.null(rows[["status"]])) each(rows$status %in% status, sum)
  Filter(length, list(
    label = unique(rows[["label"]]), metric = audit$metric,
    performance = vapply(unique(labels), overall_performance, numeric(1), audit, USE.NAMES = FALSE),
    passed = count(c("concern", "undecided")) == 0L, n.concepts = each(labels, length),
    n.concerns = count("concern"), n.undecided = count("undecided"), alpha = audit$alpha
  ))
}

# The audit's metric on all rows, as the mean over any folds.
overall_performance <- function(label, audit) {
  of_label <- function(rows) rows[labels_of(rows) == label, ]
  if (!is.null(audit$subgroups)) {
    rows <- of_label(audit$subgroups$frame)
    asked <- startsWith(gsub(" ", "_", tolower(audit$metric)), rows$metric) & rows$level == "(all)"
    if (any(asked)) {
      return(mean(rows$estimate[asked]))
    }
  }
  # Each concept's test has the metric too, on the rows that have the concept.
  tested <- stats::na.omit(of_label(audit$frame)$performance)
  if (length(tested) && diff(range(tested)) < 1e-12) tested[1] else NA_real_
}

labels_of <- function(rows) {
  if (is.null(rows[["label"]])) rep("", nrow(rows)) else rows$label
}

single_values <- function(result) {
  single <- Filter(function(x) is.atomic(x) && length(x) == 1L, unclass(result))
  single[setdiff(names(single), c("text", "notes", "nobs", "seed"))]
}

# What `of` may be, the default first: a measure in the result's frame, or another table.
measures <- function(result) {
  own <- if (inherits(result, "icon_audit")) {
    intersect(c("size", "harm", "direct"), names(Filter(Negate(all_missing), result$frame)))
  } else {
    c("importance", intersect(c("direct", "unique", "marginal"), names(Filter(is.matrix, result))))
  }
  tables <- Filter(function(x) is.data.frame(x) && "estimate" %in% names(x), unclass(result))
  c(if (length(own)) own else "size", setdiff(names(tables), "frame"))
}

all_missing <- function(x) {
  all(is.na(x))
}

# A table with one measure as `estimate`, and its interval as `lower` and `upper`.
measured <- function(result, of) {
  if (is.data.frame(table <- result[[of]])) {
    labelled <- .row_names_info(table) > 0L
    return(if (labelled) data.frame(part = rownames(table), table, row.names = NULL) else table)
  }
  frame <- result$frame
  if (inherits(result, "icon_audit")) {
    columns <- c(estimate = of, lower = paste0(of, "_lower"), upper = paste0(of, "_upper"))
    kept <- c("label", "concept", if (of == "size") "pvalue", "status", "verdict")
    numbers <- stats::setNames(frame[columns], names(columns))
    return(cbind(frame[intersect(kept, names(frame))], numbers))
  }
  if (of != "importance") {
    kept <- !names(frame) %in% c("lower", "upper", "sd", "min", "max")
    frame <- `rownames<-`(frame[frame$concept != unexplained_label, kept], NULL)
    names(frame) <- sub(paste0("^", of, "_"), "", names(frame))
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
