#' Split each layer's variance among concepts
#'
#' `icon_fit()` tells how much of each layer of a network goes with each concept, such as age, sex
#' or scanner site, once the others are accounted for. The shares of a layer and its unexplained
#' share sum to one. A share says what a layer varies with; whether the model *uses* a concept shows
#' in the last layers and in [icon_validate()].
#'
#' @param activations One layer, a named list of layers with the input side first, or a store from
#'   [icon_open_store()]. A layer has one row for each sample: a numeric vector, matrix or array, a
#'   data frame, an Arrow table, or the path of a file.
#' @param concepts A data frame, a tibble, an Arrow table or the path of a table. Every column is a
#'   concept, except those named by `id` and `cluster`, unless `formula` picks terms.
#' @param outcome The name of the column that the model was trained to predict, or a vector of its
#'   values. It is always among the concepts.
#' @param ... Options, by their full names. Only those that you give are sent to Python, which owns
#'   the defaults; `NULL` means the default, and an unknown name is an error.
#'   \describe{
#'     \item{`formula`}{Such as `~ sex + factor(site) + bs(bmi, df = 4)`. Each term is one
#'       concept. A left-hand side names the outcome. See [icon_data].}
#'     \item{`id`}{The column that identifies a row. A matrix gives its ids as row names.}
#'     \item{`join`}{`"inner"` uses the ids that all inputs share; otherwise an unmatched id is an
#'       error.}
#'     \item{`categorical`}{Numeric columns to read as factors.}
#'     \item{`groups`}{Columns that count as one concept: `list(cognition = c("memory", "speed"))`.}
#'     \item{`missing`}{`"drop"` incomplete rows, `"raise"` an error, or `"impute"`.}
#'     \item{`na_values`}{Codes for a missing value: `-9999`, or `list(iq = c(-9999, 0))`.}
#'     \item{`date_format`}{How dates in text are written, in the codes of [strptime()].}
#'     \item{`cluster`}{The column of repeated units, such as the person.}
#'     \item{`adjust`}{`FALSE` turns off the correction for chance.}
#'     \item{`n_boot`, `n_perm`}{The numbers of bootstrap replicates, for intervals, and of
#'       permutations, for p-values.}
#'     \item{`seed`}{Gives the same numbers as that seed in Python. Without it a seed is drawn from
#'       R's generator, so [set.seed()] makes a run repeatable.}
#'     \item{`client`}{A `dask.distributed` client made with reticulate.}
#'   }
#' @return An `icon_fit`, a list of plain R data, with the methods in [icon_results] and
#'   [icon_plots]:
#'   \describe{
#'     \item{`importance`}{The shares: a matrix of concepts by layers, like the next four.}
#'     \item{`importance_raw`, `normalized`}{The shares before the correction for chance, and
#'       scaled to sum to one over the concepts.}
#'     \item{`unique`, `marginal`}{The R-squared lost without a concept, and of the concept alone.
#'       A wide gap means that the data cannot separate the concept from others.}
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
#' fit <- icon_fit(layers, mtcars, "mpg", formula = ~ factor(cyl) + hp + am, n_boot = 200)
#' fit
#' summary(fit)
#' @export
icon_fit <- function(activations, concepts, outcome = NULL, ...) {
  check_concepts(concepts)
  inputs <- with_response(list(activations = activations, concepts = concepts), outcome, list(...))
  call_python("fit", inputs$arguments, inputs$options, random = TRUE)
}

#' Compare ICON with baseline methods
#'
#' Scores the same concepts, on the same rows, with ICON and with linear probes, concept activation
#' vectors (CAVs) and regression measures.
#'
#' @inheritParams icon_fit
#' @param ... The options of [icon_fit()], except `n_boot` and `n_perm`, and:
#'   \describe{
#'     \item{`methods`}{Some of `"icon"`, `"probe"`, `"cav_classic"`, `"cav_signal"`,
#'       `"marginal_r2"`, `"coefficients"`, `"partial_r2"` and `"shapley_r2"`. The default is all,
#'       less the CAVs where there are no gradients.}
#'     \item{`gradients`}{The gradients of the model's output, in the form of `activations`.}
#'     \item{`output`}{Which of a store's recorded outputs the CAVs explain.}
#'     \item{`binarize`}{`TRUE` lets the CAVs split concepts that are not binary.}
#'     \item{`n_orders`}{The orders to sample when there are too many concepts for exact Shapley
#'       values.}
#'   }
#' @return An `icon_comparison`. Its `importance` and `normalized` are lists, by method, of matrices
#'   of concepts by layers, with `NA` where a method cannot score a concept; `tidy()` gives the
#'   reason. Its `icon` is ICON's whole fit. See [icon_results] and [icon_plots].
#' @examplesIf icon_available()
#' comparison <- icon_compare(swiss$Fertility, swiss[-1], methods = c("icon", "shapley_r2"))
#' comparison
#' comparison$normalized$shapley_r2
#' @export
icon_compare <- function(activations, concepts, outcome = NULL, ...) {
  check_concepts(concepts)
  inputs <- with_response(list(activations = activations, concepts = concepts), outcome, list(...))
  call_python("compare", inputs$arguments, inputs$options, random = TRUE)
}

#' Save a fit for Python, or write its report
#'
#' `icon_save()` writes the file that Python's `icon_stats.load()` reads, and `icon_load()` reads
#' the one that Python's `save()` writes. Within R, [saveRDS()] works too, and for every kind of
#' result. `icon_report()` writes a fit as one self-contained HTML page.
#'
#' @param fit A result of [icon_fit()].
#' @param path A file.
#' @param ... Options of the report: `title`, `description`, `layer` (the one that its findings
#'   are about), `alpha`, `comparison` (from [icon_compare()]) and `checks` (a result of a
#'   validation test or of [icon_validate()], or a list of them).
#' @return `icon_load()` returns an `icon_fit`. The others return `path`, invisibly.
#' @examplesIf icon_available()
#' fit <- icon_fit(iris[1:4], iris["Species"])
#' path <- icon_save(fit, tempfile(fileext = ".icon"))
#' coef(icon_load(path))
#' @export
icon_save <- function(fit, path) {
  check_fit(fit, "icon_save() writes a result of icon_fit(). Use saveRDS() for anything else.")
  call_python("save", list(result = fit, path = expanded(path)))
  invisible(path)
}

#' @rdname icon_save
#' @export
icon_load <- function(path) {
  call_python("load", list(path = expanded(path)))
}

#' @rdname icon_save
#' @export
icon_report <- function(fit, path, ...) {
  check_fit(fit, "icon_report() starts from a result of icon_fit().")
  call_python("report", list(result = fit, path = expanded(path)), list(...))
  invisible(path)
}

check_concepts <- function(concepts) {
  if (is.atomic(concepts) && is.null(dim(concepts)) && length(concepts) > 1L) {
    refuse(
      "`concepts` must be a data frame, but is a vector. For one column, write cohort[\"site\"] ",
      "and not cohort$site or cohort[, \"site\"]."
    )
  }
}

check_fit <- function(fit, message) {
  if (!inherits(fit, "icon_fit")) {
    refuse(message)
  }
}

# R and Python disagree about "~" on Windows.
expanded <- function(path) {
  if (!is.character(path) || length(path) != 1L || is.na(path)) {
    refuse("`path` must be one path.")
  }
  path.expand(path)
}
