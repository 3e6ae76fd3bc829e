#' Test whether a model's predictions rely on a concept
#'
#' A large share in [icon_fit()] makes a concept a suspect. These tests, best run on rows that
#' neither the model's training nor the fit used, look at the predictions themselves.
#'
#' - `icon_ood_test()` asks whether the model does worse out of distribution (OOD), where the
#'   concept is uncorrelated with the outcome. It draws such a set of rows and a control set that
#'   keeps the natural correlation or, with `reweight = TRUE`, weights all the rows.
#' - `icon_partial_r2_test()` asks whether the concept explains the predictions beyond what the
#'   outcome does. It needs fewer rows, but shows association only.
#' - `icon_validate()` takes the concepts that rank highest in one or more results, and gives each
#'   the first test where it is feasible, and the second otherwise, with a verdict in words.
#'
#' @inheritParams icon_fit
#' @param data A data frame, an Arrow table or a path, with the outcome, the predictions and the
#'   concepts.
#' @param outcome The name of the outcome's column, or `Surv(time, status)`. For `icon_validate()`
#'   the default is that of `results`.
#' @param prediction The name of the predictions' column; one name for each fold; or one
#'   probability for each class, as in `c(mel = "p_mel", nv = "p_nv")`. Or the values themselves, as
#'   `predict(model, newdata = data)` gives them: a vector, or a matrix with a column per class.
#' @param concepts The names of the concepts to test.
#' @param results A result of [icon_fit()] or [icon_compare()]; a list of them without names (folds,
#'   which are averaged); or a named list of either (methods or models).
#' @param top How many concepts to take from each method.
#' @param layer The layer to rank in: its name, or its position counting from 1. By default, the
#'   last hidden one.
#' @param methods The methods to rank by. By default, all in `results`.
#' @param reweight Whether to weight all the rows instead of drawing sets. It has more power, and
#'   needs no seed.
#' @param metric `"mae"`, `"error"`, `"auc"`, `"brier"`, `"log_loss"` or `"concordance"`. A positive
#'   estimate always means worse.
#' @param event The name of a column that says whether the event was seen. It makes the outcome a
#'   censored time, and the prediction a risk.
#' @param positive The class that a high score stands for.
#' @param threshold Where scores are cut. By default 0.5; give 0 for log-odds.
#' @param reference A table or vector whose outcomes both sets copy. By default, `data`.
#' @param keep_distribution Whether the concept keeps its distribution in the OOD set. `FALSE` gives
#'   each level equally many rows.
#' @param bin_width,concept_bins The width of the outcome's bins, and the number of a numeric
#'   concept's.
#' @param max_correlation,mean_tolerance,variance_tolerance,min_size The limits on the sets: the
#'   correlation that may remain, how far the outcome's mean and (as a fraction) its variance may
#'   move, and the fewest rows.
#' @param formula Terms that `concepts` may then name, such as `~ ns(bmi, df = 4)`.
#' @param joint Whether to hold the other concepts fixed too, so that one that merely goes with a
#'   shortcut is not flagged.
#' @param curved `TRUE`, or the names of numeric concepts, to allow for a curved link with the
#'   outcome. The OOD test needs `reweight` for it.
#' @param log_odds Whether to test probabilities as log-odds, on which scale effects add up.
#' @param robust Whether a test that allows for unequal variances must agree with the F-test.
#' @param alpha The level of the tests.
#' @param correction,ood_correction A correction for the number of concepts, such as `"holm"`, or
#'   `"none"`. In `icon_validate()` the first is for the partial R-squared test.
#' @return A list of plain R data with the methods in [icon_results] and [icon_plots]. Its
#'   `significant` is a logical vector by concept: `TRUE` only if significant in every fold. An OOD
#'   test also has `sets` (how well they match, or why there are none) and `rows` (for each concept
#'   the rows drawn or weighted, where `row` counts from 1). A validation has `verdicts`, and its
#'   tests as `ood` and `partial_r2`. With three or more classes, a test's `by_class` has each
#'   against the rest.
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(site = rbinom(1500, 1, 0.5), noise = rnorm(1500))
#' cohort$age <- rnorm(1500, 55 + 6 * cohort$site, 7)
#' cohort$predicted <- 0.5 * cohort$age + 27 + 5 * cohort$site + rnorm(1500)
#'
#' icon_ood_test(cohort, "age", "predicted", "site")
#' tidy(icon_partial_r2_test(cohort, "age", "predicted", c("site", "noise")))
#'
#' fit <- icon_fit(cohort$predicted, age ~ site + noise, data = cohort)
#' icon_validate(fit, cohort, prediction = "predicted")$verdicts
#' @export
icon_validate <- function(results, data, prediction, ..., outcome = NULL, top = 5, layer = NULL,
                          methods = NULL, reweight = FALSE, metric = NULL, event = NULL,
                          curved = FALSE, positive = NULL, threshold = NULL, reference = NULL,
                          keep_distribution = TRUE, bin_width = NULL, concept_bins = 5,
                          max_correlation = 0.03, mean_tolerance = NULL, variance_tolerance = 0.01,
                          min_size = 200, robust = TRUE, alpha = 0.05, correction = "bonferroni",
                          ood_correction = NULL, cluster = NULL, id = NULL, categorical = NULL,
                          groups = NULL, na_values = NULL, date_format = NULL, seed = NULL) {
  run_on_table("validate")
}

#' @rdname icon_validate
#' @export
icon_ood_test <- function(data, outcome, prediction, concepts, ..., reweight = FALSE, metric = NULL,
                          event = NULL, curved = FALSE, positive = NULL, threshold = NULL,
                          reference = NULL, keep_distribution = TRUE, bin_width = NULL,
                          concept_bins = 5, max_correlation = 0.03, mean_tolerance = NULL,
                          variance_tolerance = 0.01, min_size = 200, alpha = 0.05,
                          correction = NULL, cluster = NULL, id = NULL, formula = NULL,
                          categorical = NULL, groups = NULL, na_values = NULL, date_format = NULL,
                          seed = NULL) {
  run_on_table("ood_test")
}

#' @rdname icon_validate
#' @export
icon_partial_r2_test <- function(data, outcome, prediction, concepts, ..., event = NULL,
                                 positive = NULL, joint = FALSE, curved = FALSE, log_odds = FALSE,
                                 robust = TRUE, alpha = 0.05, correction = "bonferroni",
                                 cluster = NULL, id = NULL, formula = NULL, categorical = NULL,
                                 groups = NULL, na_values = NULL, date_format = NULL) {
  run_on_table("partial_r2_test")
}
