#' Split each layer's variance among concepts
#'
#' `icon_fit()` tells how much of each layer of a network goes with each concept, such as age, sex
#' or scanner site, once the others are accounted for. The shares of a layer and its unexplained
#' share sum to one. A share says what a layer varies with; whether the model *uses* a concept shows
#' in the last layers and in [icon_validate()].
#'
#' Each column of a layer is standardised first, so that all count alike. That is
#' `vegan::rda(scale = TRUE)`; `scale = FALSE` gives the R-squared of `rda()`'s default.
#'
#' @param activations One layer, a named list of layers with the input side first (as from
#'   [icon_layers()]), or a store from [icon_open_store()]. A layer has one row for each sample: a
#'   numeric vector, matrix or array, a `Matrix`, a data frame, an Arrow table, or a file's path.
#' @param concepts,data The concepts, under either name: a data frame, a `mids` object from mice,
#'   an Arrow table or a file's path. Every column is a concept, except those named by `id`,
#'   `cluster` and `weights`, unless `formula` picks terms.
#' @param outcome What the model was trained to predict: the name of a column or of one of `groups`,
#'   a vector of its values, or `Surv(time, status)`. It is always among the concepts.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param formula Such as `age ~ sex + factor(site) + ns(bmi, df = 4)`. Each term is one concept,
#'   and a left-hand side is the outcome. It may also come second, as in
#'   `icon_fit(layers, age ~ sex, data = cohort)`. See [icon_data].
#' @param subset The rows to use, as in [lm()]. It applies to the layers too.
#' @param weights Sampling weights: a column, with or without quotes, or a vector.
#' @param na.action `na.omit` leaves out the rows with an `NA` in a concept or in a layer, and
#'   `na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides about
#'   the concepts.
#' @param missing For rows with an `NA` in a concept: `"drop"` them, `"raise"` an error, use
#'   `"multiple"` imputation, or `"impute"` one typical value, which can credit a mere proxy.
#' @param id The column that identifies a row. A matrix gives its ids as row names.
#' @param join `"inner"` uses the ids that all inputs share. Otherwise an unmatched id is an error.
#' @param categorical The names of numeric columns to read as factors.
#' @param groups Columns that count as one concept: `list(cognition = c("memory", "speed"))`.
#' @param na_values Codes for a missing value: `-9999`, or `list(iq = c(-9999, 0))`.
#' @param date_format How dates in text are written, in the codes of [strptime()].
#' @param cluster The name of the column of repeated units, such as the person.
#' @param given The names of concepts that enter first, in this order.
#' @param curved `TRUE`, or the names of numeric concepts, to enter them as natural splines.
#' @param select Whether to give zero to the concepts that a layer does not need.
#' @param scale `FALSE` weights each column of a layer by its variance, as suits principal
#'   components.
#' @param adjust Whether to correct the shares for chance.
#' @param n_boot,n_perm The numbers of bootstrap replicates, for intervals, and of permutations,
#'   for p-values.
#' @param seed Gives the same numbers as that seed in Python. Without it, a call that needs random
#'   numbers takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param client A `dask.distributed` client made with reticulate.
#' @return An `icon_fit`, a list of plain R data, with the methods in [icon_results] and
#'   [icon_plots]:
#'   \describe{
#'     \item{`importance`}{The shares: a matrix of concepts by layers, like the next five.}
#'     \item{`importance_raw`, `normalized`}{The shares before the correction for chance, and
#'       scaled to sum to one over the concepts.}
#'     \item{`unique`, `marginal`}{The R-squared lost without a concept, and of the concept alone.
#'       A wide gap means that the data cannot separate the concept from others.}
#'     \item{`direct`}{The share that a concept would cause if it alone varied. Unlike
#'       `importance`, it does not depend on which of two overlapping concepts comes first.}
#'     \item{`selected`}{`FALSE` where `select = TRUE` dropped a concept.}
#'     \item{`pvalues`, `pvalues_adj`}{For the unique contribution, plain and with Holm's
#'       correction; `NULL` without `n_perm`.}
#'     \item{`unexplained`, `rsquared`, `rsquared_adj`}{One number for each layer.}
#'     \item{`concepts`}{How each concept was read.}
#'     \item{`nobs`, `outcome`, `notes`, `settings`}{The rows used, the outcome's name, every remark
#'       and warning, and what it takes to repeat the fit.}
#'   }
#' @seealso [icon_data] for how R's types are read, and for the classes of errors and warnings.
#' @examplesIf icon_available()
#' layers <- list(
#'   hidden = as.matrix(mtcars[c("wt", "disp", "qsec")]),
#'   output = fitted(lm(mpg ~ wt + hp, mtcars))
#' )
#' set.seed(1)
#' fit <- icon_fit(layers, mpg ~ factor(cyl) + hp + am, data = mtcars, n_boot = 200)
#' summary(fit)
#' update(fit, . ~ . - am, subset = carb < 6, n_boot = 0)
#' @export
icon_fit <- function(activations, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                     weights = NULL, na.action, missing = "drop", id = NULL, join = "exact",
                     categorical = NULL, groups = NULL, na_values = NULL, date_format = NULL,
                     cluster = NULL, given = NULL, curved = FALSE, select = FALSE, scale = TRUE,
                     adjust = TRUE, n_boot = 0, n_perm = 0, seed = NULL, client = NULL) {
  run_on_layers("fit")
}

#' Compare ICON with baseline methods
#'
#' Scores the same concepts, on the same rows, with ICON and with linear probes, concept activation
#' vectors (CAVs) and regression measures.
#'
#' @inheritParams icon_fit
#' @param methods Some of `"icon"`, `"probe"`, `"cav_classic"`, `"cav_signal"`, `"marginal_r2"`,
#'   `"coefficients"`, `"partial_r2"` and `"shapley_r2"`. The default is all, less the CAVs where
#'   there are no gradients.
#' @param gradients The gradients of the model's output, in the form of `activations`.
#' @param output Which of a store's recorded outputs the CAVs explain.
#' @param binarize Whether the CAVs split concepts that are not binary.
#' @param n_orders The orders to sample when there are too many concepts for exact Shapley values.
#' @return An `icon_comparison`. Its `importance` and `normalized` are lists, by method, of matrices
#'   of concepts by layers, with `NA` where a method cannot score a concept; `tidy()` gives the
#'   reason. Its `icon` is ICON's whole fit. See [icon_results] and [icon_plots].
#' @examplesIf icon_available()
#' comparison <- icon_compare(swiss$Fertility, swiss[-1], methods = c("icon", "shapley_r2"))
#' comparison
#' comparison$normalized$shapley_r2
#' @export
icon_compare <- function(activations, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                         na.action, methods = NULL, gradients = NULL, output = NULL,
                         binarize = FALSE, n_orders = 2000, missing = "drop", id = NULL,
                         join = "exact", categorical = NULL, groups = NULL, na_values = NULL,
                         date_format = NULL, cluster = NULL, adjust = TRUE, seed = NULL,
                         client = NULL) {
  run_on_layers("compare")
}

#' Combine the fits of folds, seeds or models
#'
#' Averages the shares of several runs, and compares models with [icon_difference()]. Runs on the
#' same rows are paired, and need the same `seed`; runs on different rows are independent.
#'
#' @param results A list of results of [icon_fit()] without names, or a named list of models, each
#'   a fit or such a list. Intervals need the same `n_boot` in all.
#' @return An `icon_combined`, with the methods in [icon_results], [icon_tidiers] and [icon_plots].
#'   It has `importance`, `direct`, `unique` and `marginal` as a fit does; with models, their
#'   columns are named `"model:layer"`. `tidy()` gives the spread between runs as `sd`, `min` and
#'   `max`.
#' @examplesIf icon_available()
#' fit <- function(columns) icon_fit(iris[columns], iris["Species"], n_boot = 200, seed = 1)
#' both <- icon_combine(list(sepals = fit(1:2), petals = fit(3:4)))
#' coef(both)
#' icon_difference(both, "petals", "sepals")
#' @export
icon_combine <- function(results) {
  call_python("combine", list(results = results))
}
