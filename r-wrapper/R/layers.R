#' The layers of a model fitted in R
#'
#' Runs a model on some rows and returns what each of its stages holds, ready for [icon_fit()].
#'
#' | Model | Layers |
#' |---|---|
#' | [lm()], [glm()] | `input`, the model matrix; `output`, the linear predictor |
#' | `mgcv::gam()` | `input`, the smooths' bases; `output`, the linear predictor |
#' | `survival::coxph()` | `input`, the model matrix; `output`, the log hazard ratio |
#' | `nnet::nnet()`, `nnet::multinom()` | `input`; `hidden`, if there is one; `output` |
#' | [prcomp()] | `input`; `components`, the scores |
#'
#' A classifier's `output` is on the scale of log-odds, before the logistic or softmax function,
#' since shares are linear. Fit principal components with `scale = FALSE`, or the last component
#' counts as much as the first.
#'
#' @param model A fitted model.
#' @param newdata The rows to run it on, as for [predict()]: best, rows that it was not fitted on.
#' @param ... Not used.
#' @return A named list of matrices, the input side first. Each has one row for every row of
#'   `newdata`, in its order and with its row names. A row that lacks a predictor has `NA`, and
#'   `na.action = na.omit` in [icon_fit()] leaves it out.
#' @examples
#' model <- glm(am ~ wt + qsec, binomial, mtcars[1:24, ])
#' str(icon_layers(model, mtcars))
#' @examplesIf icon_available()
#' icon_fit(icon_layers(model, mtcars), am ~ factor(cyl) + hp, data = mtcars)
#' @export
icon_layers <- function(model, newdata, ...) {
  if (missing(newdata)) {
    refuse("Give `newdata`, the rows to run the model on, so that it is clear which they are.")
  }
  UseMethod("icon_layers")
}

#' @export
icon_layers.default <- function(model, newdata, ...) {
  refuse(
    "icon_layers() knows lm, glm, gam, coxph, nnet and prcomp models, but not '", class(model)[1],
    "'. Give icon_fit() its predictions instead: list(output = predict(model, newdata))."
  )
}

#' @export
icon_layers.lm <- function(model, newdata, ...) {
  check_no_dots(...)
  output <- stats::predict(model, newdata, na.action = stats::na.pass)
  with_rows_of(newdata, input = without_intercept(model_matrix(model, newdata)), output = output)
}

#' @export
icon_layers.gam <- function(model, newdata, ...) {
  check_no_dots(...)
  need_package("mgcv", "A gam")
  input <- without_intercept(stats::predict(model, newdata, type = "lpmatrix"))
  with_rows_of(newdata, input = input, output = stats::predict(model, newdata))
}

#' @export
icon_layers.coxph <- function(model, newdata, ...) {
  check_no_dots(...)
  need_package("survival", "A Cox model")
  # By default each stratum is centred by itself, which would write the strata into the output.
  output <- stats::predict(model, newdata, na.action = stats::na.pass, reference = "sample")
  input <- stats::model.matrix(model, model_frame(model, newdata))
  with_rows_of(newdata, input = input, output = output)
}

#' @export
icon_layers.prcomp <- function(model, newdata, ...) {
  check_no_dots(...)
  columns <- rownames(model$rotation)
  pick(columns, colnames(newdata), "column")
  input <- as.matrix(if (is.null(columns)) newdata else newdata[, columns, drop = FALSE])
  with_rows_of(newdata, input = input, components = stats::predict(model, input))
}

#' @export
icon_layers.nnet <- function(model, newdata, ...) {
  check_no_dots(...)
  input <- if (is.null(model$terms)) as.matrix(newdata) else model_matrix(model, newdata)
  # multinom() counts the intercept among its inputs.
  fed <- if (inherits(model, "multinom")) input else without_intercept(input)
  sizes <- model$n
  if (ncol(fed) != sizes[1] || !is.numeric(fed)) {
    refuse("The network takes ", sizes[1], " numeric columns, but `newdata` gives ", ncol(fed), ".")
  }
  # nnet numbers its units from 0: the bias, the inputs, the hidden units and the outputs.
  count <- 1L + sum(sizes)
  weights <- matrix(0, count, count - 1L - sizes[1])
  receiver <- rep(seq_len(count), diff(model$nconn)) - 1L - sizes[1]
  weights[cbind(model$conn + 1L, receiver)] <- model$wts
  signal <- function(units, to) units %*% weights[seq_len(ncol(units)), to, drop = FALSE]

  units <- cbind(1, fed)
  hidden <- if (sizes[2] > 0) stats::plogis(signal(units, seq_len(sizes[2])))
  output <- signal(cbind(units, hidden), sizes[2] + seq_len(sizes[3]))
  colnames(output) <- colnames(model$fitted.values)
  if (model$softmax) {
    # Softmax ignores what all classes have in common.
    output <- output - rowMeans(output)
  }
  with_rows_of(newdata, input = without_intercept(input), hidden = hidden, output = output)
}

model_frame <- function(model, newdata) {
  terms <- stats::delete.response(model$terms)
  stats::model.frame(terms, newdata, na.action = stats::na.pass, xlev = model$xlevels)
}

model_matrix <- function(model, newdata) {
  frame <- model_frame(model, newdata)
  stats::model.matrix(attr(frame, "terms"), frame, contrasts.arg = model$contrasts)
}

without_intercept <- function(x) {
  if ("(Intercept)" %in% colnames(x)) x[, colnames(x) != "(Intercept)", drop = FALSE] else x
}

with_rows_of <- function(newdata, ...) {
  automatic <- is.data.frame(newdata) && .row_names_info(newdata) < 0L
  lapply(Filter(Negate(is.null), list(...)), function(layer) {
    if (!is.numeric(layer) || NROW(layer) != NROW(newdata)) {
      refuse(
        "This model's predict() does not give a number for each row of `newdata`. Give icon_fit() ",
        "its predictions yourself, as in list(output = ...)."
      )
    }
    labels <- list(if (!automatic) rownames(newdata), if (is.matrix(layer)) colnames(layer))
    matrix(layer, NROW(layer), dimnames = if (any(lengths(labels) > 0L)) labels)
  })
}
