#' Test whether a model's predictions rely on a concept
#'
#' A large share in [icon_fit()] makes a concept a suspect. These tests, best run on rows that
#' neither the model's training nor the fit used, look at the predictions themselves.
#'
#' - `icon_ood_test()` draws one set of rows in which the concept is uncorrelated with the outcome,
#'   and a control set that keeps their natural correlation. If the error differs between the two,
#'   the model relies on that correlation.
#' - `icon_partial_r2_test()` asks whether the concept explains the predictions beyond what the
#'   outcome does. It needs fewer rows, but shows association only.
#' - `icon_validate()` takes the concepts that rank highest in one or more results, and gives each
#'   the first test where matched sets exist, and the second otherwise, with a verdict in words.
#'
#' @param data A data frame, a tibble, an Arrow table or a path, with the outcome, the predictions
#'   and the concepts.
#' @param outcome The name of the outcome's column.
#' @param prediction The name of the predictions' column, or one name for each fold.
#' @param concepts The names of the concepts to test.
#' @param results A result of [icon_fit()] or [icon_compare()]; a list of them without names (folds,
#'   which are averaged); or a named list of either (methods or models).
#' @param ... Options, by their full names. All three take `cluster`, `id`, `categorical`,
#'   `na_values` and `date_format` as in [icon_fit()], and `alpha` and `correction` (a method for
#'   multiple tests, such as `"holm"`).
#'   \describe{
#'     \item{`icon_ood_test()`}{`reference` (a table or vector whose outcomes both sets copy),
#'       `seed`, `keep_distribution`, `bin_width`, `concept_bins`, the limits `max_correlation`,
#'       `mean_tolerance`, `variance_tolerance` and `min_size`, and, for scores that predict a
#'       class, `positive` and `threshold`.}
#'     \item{`icon_partial_r2_test()`}{`groups`, and `robust` (whether a test that allows for
#'       unequal variances must agree).}
#'     \item{`icon_validate()`}{All of those, and `outcome` (by default that of `results`), `top`,
#'       `methods` and `layer` (a name, or a position counting from 1).}
#'   }
#' @return A list of plain R data with the methods in [icon_results] and [icon_plots]. Its
#'   `significant` is a logical vector by concept: `TRUE` only if significant in every fold. An OOD
#'   test also has `sets` (how well they match, or why there are none) and `rows` (for each concept
#'   the rows drawn, where `row` counts from 1). A validation has `verdicts`, and its tests as `ood`
#'   and `partial_r2`.
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(site = rbinom(1500, 1, 0.5), noise = rnorm(1500))
#' cohort$age <- rnorm(1500, 55 + 6 * cohort$site, 7)
#' cohort$predicted <- 0.5 * cohort$age + 27 + 5 * cohort$site + rnorm(1500)
#'
#' icon_ood_test(cohort, "age", "predicted", "site")
#' tidy(icon_partial_r2_test(cohort, "age", "predicted", c("site", "noise")))
#'
#' fit <- icon_fit(cohort$predicted, cohort, formula = age ~ site + noise)
#' icon_validate(fit, cohort, prediction = "predicted")$verdicts
#' @export
icon_validate <- function(results, data, prediction, ...) {
  arguments <- list(results = results, data = data, prediction = prediction)
  call_python("validate", arguments, list(...), random = TRUE)
}

#' @rdname icon_validate
#' @export
icon_ood_test <- function(data, outcome, prediction, concepts, ...) {
  arguments <- list(data = data, outcome = outcome, prediction = prediction, concepts = concepts)
  call_python("ood_test", arguments, list(...), random = TRUE)
}

#' @rdname icon_validate
#' @export
icon_partial_r2_test <- function(data, outcome, prediction, concepts, ...) {
  arguments <- list(data = data, outcome = outcome, prediction = prediction, concepts = concepts)
  call_python("partial_r2_test", arguments, list(...))
}

#' Draw a subsample to retrain on
#'
#' Picks rows in which a concept is uncorrelated with the outcome. Train one model on them and one
#' on their twin, which has the same size and distributions but keeps the natural correlation: the
#' gap in accuracy is what that correlation gave the model.
#'
#' @param data A data frame, a tibble, an Arrow table or a path.
#' @param outcome,concept The names of two columns.
#' @param ... Options, by their full names: `twin = TRUE` for the twin; `match` (other columns that
#'   should agree between the two samples); `size`; `max_correlation`; `seed`; and `id`,
#'   `categorical`, `na_values` and `date_format` as in [icon_fit()]. The default seed is fixed, and
#'   not drawn from R's generator, so that two calls give a sample and its twin.
#' @return The rows drawn. For a data frame they are `data[rows, ]`, with its class, column types
#'   and row names.
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(sex = rbinom(600, 1, 0.5))
#' cohort$ill <- rbinom(600, 1, 0.3 + 0.3 * cohort$sex)
#' table(icon_balance(cohort, "ill", "sex"))
#' table(icon_balance(cohort, "ill", "sex", twin = TRUE))
#' @export
icon_balance <- function(data, outcome, concept, ...) {
  arguments <- list(data = data, outcome = outcome, concept = concept)
  if (is.data.frame(data)) {
    return(data[call_python("balance_rows", arguments, list(...)), , drop = FALSE])
  }
  rows <- call_python("balance", arguments, list(...))
  rownames(rows) <- NULL
  rows
}

#' @export
tidy.icon_ood_test <- function(x, ...) {
  check_no_dots(...)
  with_broom_names(x$frame, c(estimate = "delta", std.error = "se"))
}

#' @export
tidy.icon_partial_r2_test <- function(x, ...) {
  check_no_dots(...)
  with_broom_names(x$frame, c(estimate = "partial_r2", num.df = "df_num", den.df = "df_den"))
}

#' @export
tidy.icon_validation <- function(x, ...) {
  check_no_dots(...)
  with_broom_names(x$frame, c(estimate = "effect"))
}

#' @export
coef.icon_result <- function(object, ...) {
  effects <- tidy(object, ...)
  terms <- unique(effects$term)
  folds <- if ("fold" %in% names(effects)) effects$fold else rep("mean", nrow(effects))
  values <- matrix(NA_real_, length(terms), length(unique(folds)))
  dimnames(values) <- list(terms, unique(folds))
  values[cbind(effects$term, folds)] <- effects$estimate
  values
}

#' @export
glance.icon_result <- function(x, ...) {
  check_no_dots(...)
  data.frame(
    n.concepts = length(x$significant), n.significant = sum(x$significant), alpha = x$alpha,
    nobs = x$nobs
  )
}

with_broom_names <- function(frame, effect) {
  columns <- c(
    term = "concept", fold = "fold", effect, statistic = "statistic", p.value = "pvalue",
    adj.p.value = "pvalue_adj"
  )
  cbind(renamed(frame, columns), frame[setdiff(names(frame), columns)])
}
