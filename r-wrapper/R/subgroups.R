#' A model's performance in each subgroup
#'
#' Measures the model in each level of some concepts, with bootstrap intervals, and tests each level
#' against the rest.
#'
#' @inheritParams icon_validate
#' @param outcome The name of the outcome's column, or `Surv(time, status)`.
#' @param by The names of the columns to split by, each by itself.
#' @param metrics For a number `"mae"` and `"bias"`; for a time `"concordance"`; for classes
#'   `"auc"`, `"sensitivity"`, `"specificity"`, `"brier"`, `"calibration_intercept"`,
#'   `"calibration_slope"`, `"error"` and `"log_loss"`. By default, the usual ones.
#' @param intersect Whether to split by all of `by` at once, too.
#' @param bins The number of quantile bins for a number.
#' @param n_boot The resamples for intervals and p-values: 50 or more, or 0 for none.
#' @param alpha One less the intervals' level, and the level of the tests.
#' @param correction The correction for each concept's number of levels and metrics, or `"none"`.
#' @return An `icon_subgroups`, with the methods in [icon_results], [icon_tidiers] and
#'   [icon_plots]. All rows together are the level `"(all)"`. Its `significant` says for each
#'   concept whether a level differs, `within` compares the pooled AUC or concordance with that
#'   within levels, `calibration` holds the calibration curves, and `by_class` has each of three or
#'   more classes against the rest.
#' @examplesIf icon_available()
#' model <- glm(case ~ spontaneous + induced, binomial, infert)
#' risk <- predict(model, infert, type = "response")
#' icon_subgroups(infert, "case", risk, by = "age", metrics = "auc", n_boot = 200)
#' @export
icon_subgroups <- function(data, outcome, prediction, by, ..., event = NULL, metrics = NULL,
                           intersect = FALSE, bins = 4, positive = NULL, threshold = NULL,
                           cluster = NULL, n_boot = 1000, seed = NULL, alpha = 0.05,
                           correction = "holm", id = NULL, categorical = NULL, na_values = NULL,
                           date_format = NULL) {
  run_on_table("subgroups")
}
