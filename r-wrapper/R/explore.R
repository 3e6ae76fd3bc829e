#' Find patterns that no concept names
#'
#' Looks in what the concepts leave of a layer for patterns that a few rows show strongly, such as
#' an artefact that nobody labelled. Look at a pattern's top rows to name it, and then add it to
#' the concepts.
#'
#' @inheritParams icon_fit
#' @param layer One layer, in any form that [icon_fit()] takes.
#' @param n_patterns How many patterns to look for.
#' @param prediction,positive The model's output, as for [icon_validate()], to see which patterns
#'   go with it and with its errors.
#' @param adjust Whether to correct `units` for chance.
#' @return An `icon_exploration`, with the methods in [icon_results], [icon_tidiers] and
#'   [icon_plots]. Rows go by their `id`, or else by their row names, as text.
#'   \describe{
#'     \item{`patterns`}{Each row's score on each pattern, in standard deviations.}
#'     \item{`shares`, `repeating`}{Each pattern's share of the layer, and the names of those that
#'       two halves of the data each give.}
#'     \item{`scores`, `top_rows`}{For each pattern and each concept, how strongly every row shows
#'       it, and the 20 rows that show it most.}
#'     \item{`units`, `channels`}{Each concept's unique share of each column, and of each channel
#'       if a row has several axes.}
#'   }
#' @examplesIf icon_available()
#' set.seed(1)
#' people <- data.frame(age = rnorm(600))
#' layer <- people$age + matrix(rnorm(600 * 30), 600)
#' layer[1:20, ] <- layer[1:20, ] + rep(3 * rnorm(30), each = 20)
#' found <- icon_explore(layer, people, n_patterns = 3)
#' head(people[found$top_rows$pattern_1, , drop = FALSE])
#' @export
icon_explore <- function(layer, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                         na.action, n_patterns = 10, prediction = NULL, positive = NULL,
                         missing = "drop", id = NULL, join = "exact", categorical = NULL,
                         groups = NULL, na_values = NULL, date_format = NULL, cluster = NULL,
                         curved = FALSE, adjust = TRUE, seed = NULL) {
  run_on_layers("explore")
}
