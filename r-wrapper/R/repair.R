#' Draw a subsample to retrain on
#'
#' Picks rows in which a concept is uncorrelated with the outcome. Train one model on them and one
#' on their twin, which has the same size and distributions but keeps the natural correlation: the
#' gap in accuracy is what that correlation gave the model.
#'
#' @inheritParams icon_fit
#' @param data A data frame, an Arrow table or a path.
#' @param outcome,concept The names of two columns.
#' @param twin Whether to return the twin.
#' @param match Other columns whose distributions should agree between the two samples.
#' @param size The number of rows. By default, about the most that can be balanced.
#' @param max_correlation The correlation that may remain.
#' @param seed It is fixed, and not drawn from R's generator, so that two calls give a sample and
#'   its twin.
#' @return The rows drawn. For a data frame they are `data[rows, ]`, with its class, column types
#'   and row names.
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(sex = rbinom(600, 1, 0.5))
#' cohort$ill <- rbinom(600, 1, 0.3 + 0.3 * cohort$sex)
#' table(icon_balance(cohort, "ill", "sex"))
#' table(icon_balance(cohort, "ill", "sex", twin = TRUE))
#' @export
icon_balance <- function(data, outcome, concept, ..., twin = FALSE, match = NULL, size = NULL,
                         max_correlation = 0.01, seed = 0, cluster = NULL, id = NULL,
                         categorical = NULL, na_values = NULL, date_format = NULL) {
  rows <- run_on_table(if (is.data.frame(data)) "balance_rows" else "balance")
  if (is.data.frame(data)) data[rows, , drop = FALSE] else `rownames<-`(rows, NULL)
}

#' Weights to retrain with
#'
#' Weights every row so that several concepts at once are uncorrelated with the outcome, while each
#' keeps its distribution. A model that is fitted with these weights gains nothing from using those
#' concepts as a stand-in.
#'
#' @inheritParams icon_validate
#' @param data The training rows: a data frame, an Arrow table or a path.
#' @param outcome The name of the outcome's column, or `Surv(time, status)`.
#' @param concepts The names of the columns to balance.
#' @param positive One class of the outcome, to balance against the rest.
#' @param max_weight No row counts more than this many average rows.
#' @return A weight for each row of `data`, in its order, with mean one.
#' @examplesIf icon_available()
#' weights <- icon_balance_weights(quakes, "mag", "depth")
#' coef(lm(mag ~ depth, quakes))
#' coef(lm(mag ~ depth, quakes, weights = weights))
#' @export
icon_balance_weights <- function(data, outcome, concepts, ..., event = NULL, positive = NULL,
                                 max_weight = 30, id = NULL, categorical = NULL, na_values = NULL,
                                 date_format = NULL) {
  run_on_table("balance_weights")
}

#' Erase a concept from a layer
#'
#' `icon_erase()` learns to take some concepts out of a layer, and `predict()` does so on any rows.
#' `icon_erasure_test()` asks whether a model uses what was erased: it sets the change in the
#' model's output beside the change from moving each row just as far in random directions. Judge an
#' eraser on other rows than it was fitted on, where erasure is complete by construction.
#'
#' @inheritParams icon_explore
#' @inheritParams icon_fit
#' @param concepts,data The table of concepts, of which only the named columns are read. For
#'   `predict()` it is optional: with it, the removed concepts' fitted effect is subtracted, which
#'   is more exact than reading them from the layer. For `icon_erasure_test()`, `data` is the layer.
#' @param remove The names of the concepts to erase: columns, groups or terms of `formula`.
#' @param keep The concepts whose effects stay as they are, such as the outcome.
#' @param formula Terms that `remove` and `keep` may then name, such as `~ ns(age, df = 4) + site`.
#' @param missing For rows with an `NA` in a concept: `"drop"`, `"raise"` or `"impute"`.
#' @param shrinkage From 0 to 1: how far the residual covariance is drawn towards independent
#'   columns. By default it is Ledoit and Wolf's.
#' @param cluster The name of the column of repeated units. For `icon_erasure_test()`, its values.
#' @param object,eraser A result of `icon_erase()`.
#' @param newdata Any rows of the layer.
#' @param out A folder, to write the erased layer as a store.
#' @param model A function from the layer's values to the model's output, one row for each row.
#' @param outcome Each row's true value or class, to see what the erasure does to accuracy.
#' @param metric `"mae"`, `"auc"`, `"error"`, `"brier"` or `"log_loss"`.
#' @param classes The class of each column of the model's output.
#' @param positive The class that a single output stands for.
#' @param n_random How many sets of random directions to try.
#' @return `icon_erase()` returns an `icon_eraser`, and `icon_erasure_test()` an
#'   `icon_erasure_test`. Both have the methods in [icon_results], [icon_tidiers] and [icon_plots].
#'   `predict()` returns `newdata` with the erased values, in its own shape and units.
#' @examplesIf icon_available()
#' odd <- c(TRUE, FALSE)
#' eraser <- icon_erase(iris[odd, 1:4], iris[odd, ], "Species")
#' erased <- predict(eraser, iris[!odd, 1:4])
#' icon_fit(list(before = iris[!odd, 1:4], after = erased), iris[!odd, "Species", drop = FALSE])
#' tidy(icon_erasure_test(eraser, function(layer) layer$Petal.Length, iris[!odd, 1:4]))
#' @export
icon_erase <- function(layer, concepts, remove, ..., keep = NULL, shrinkage = NULL, formula = NULL,
                       data, subset, na.action, missing = "drop", id = NULL, join = "exact",
                       categorical = NULL, groups = NULL, na_values = NULL, date_format = NULL,
                       cluster = NULL) {
  run_on_layers("erase")
}

#' @rdname icon_erase
#' @importFrom stats predict
#' @export
predict.icon_eraser <- function(object, newdata, concepts = NULL, ..., id = NULL, out = NULL) {
  check_no_dots(...)
  arguments <- list(layer = newdata, out = if (!is.null(out)) expanded(out))
  arguments$id <- c(id, object$settings$id)[1]
  if (!is.null(concepts)) {
    arguments$concepts <- with_computed(as_concepts(concepts), object, NULL, parent.frame())
    changes <- prepared(c(arguments, list(remove = object$removed)), "concepts")
    arguments[names(changes)] <- changes
  }
  in_form_of(newdata, call_method(object, "transform", arguments))
}

#' @rdname icon_erase
#' @export
icon_erasure_test <- function(eraser, model, data, outcome = NULL, ..., metric = NULL,
                              classes = NULL, positive = NULL, cluster = NULL, n_random = 20,
                              seed = NULL) {
  arguments <- supplied()
  if (is.function(model) && !inherits(model, "python.builtin.object")) {
    arguments$model <- function(values) unname(model(in_form_of(data, values)))
  } else if (!inherits(model, "python.builtin.object")) {
    refuse("`model` must be a function of the layer, such as function(x) predict(fitted, x).")
  }
  call_python("erasure_test", arguments, random = TRUE)
}

# Python's values, with the class, shape and names of what R gave it.
in_form_of <- function(original, values) {
  if (inherits(original, "Matrix")) {
    original <- Matrix::as.matrix(original)
  }
  if (inherits(values, "icon_store") || !(is.data.frame(original) || is.numeric(original))) {
    return(values)
  }
  original[] <- if (is.data.frame(original)) values else unlist(values, use.names = FALSE)
  original
}
