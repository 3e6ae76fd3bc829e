#' Audit a model in one call
#'
#' Runs [icon_fit()] with intervals, the joint [icon_partial_r2_test()], the reweighted
#' [icon_ood_test()], [icon_subgroups()] and [icon_explore()], and gives each concept one verdict
#' that reconciles them. `vignette("iconstats")` is a whole example.
#'
#' @inheritParams icon_fit
#' @inheritParams icon_validate
#' @param activations The layers, as for [icon_fit()], or `NULL` to audit the predictions alone.
#' @param concepts,data Rows that the model was not trained on, under either name. Without
#'   `formula`, every column that no argument names is a concept.
#' @param outcome The name of the outcome's column, or `Surv(time, status)`.
#' @param formula Such as `ill ~ site + cut(age, 3)`: the outcome and the concepts. R computes each
#'   term as a column, so there are no interactions.
#' @param missing For rows with an `NA` in a concept: `"drop"`, `"raise"` or `"multiple"`.
#' @param metric Of the reweighted test. By default the AUC for classes, the MAE for a number and
#'   the concordance for a time.
#' @param layer The name of the layer to explore. By default, the last hidden one.
#' @param curved Whether numbers enter as splines. By default they do, given enough rows.
#' @param n_patterns How many unnamed patterns to look for, or 0.
#' @param alpha The most that the chance may be of any false serious verdict, and one less the
#'   intervals' level.
#' @return An `icon_audit`, with the methods in [icon_results], [icon_tidiers] and [icon_plots];
#'   [icon_report()] writes it as a page. Its `evidence` has a row for each concept, with the
#'   `verdict`. Its parts `fit`, `prediction_fit`, `validation`, `subgroups` and `exploration` are
#'   results of their own.
#' @examplesIf icon_available()
#' odd <- c(TRUE, FALSE)
#' model <- lm(mag ~ stations + depth, quakes[odd, ])
#' test <- quakes[!odd, ]
#' icon_audit(NULL, mag ~ depth + lat, test, prediction = predict(model, test), n_boot = 100)
#' @export
icon_audit <- function(activations, concepts, outcome, ..., prediction, formula = NULL, data,
                       subset, na.action, event = NULL, positive = NULL, metric = NULL,
                       threshold = NULL, layer = NULL, missing = "drop", id = NULL, join = "exact",
                       categorical = NULL, groups = NULL, na_values = NULL, date_format = NULL,
                       cluster = NULL, curved = NULL, n_boot = 1000, n_perm = 999, n_patterns = 10,
                       alpha = 0.05, seed = NULL, client = NULL) {
  run_on_layers("audit")
}
