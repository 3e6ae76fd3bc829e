#' Plot a result
#'
#' `autoplot()` returns a ggplot that you can add to; `plot()` draws it. Neither needs Python,
#' unless `level` is changed.
#'
#' | Result | Figure |
#' |---|---|
#' | A fit | A stacked bar for each layer, with the input at the bottom |
#' | The same, `type = "intervals"` | Each share, its interval, and a band from unique to marginal |
#' | A combination, a comparison | Stacked bars, in a panel for each model or method |
#' | A validation test | Each concept's effect in each fold |
#' | A validation | The concepts' importance, coloured by their tests |
#' | Subgroups | Each level's metrics with their intervals; or `type = "calibration"` |
#' | An exploration | Each pattern's share |
#' | An eraser | Each concept's marginal share before and after |
#' | An erasure test | The change, beside the range of changes in random directions |
#' | An audit | Each concept's size and harm; or `type = "effects"`, its levels and quartiles |
#'
#' Any other result or `type` is drawn by Python, and comes back as a picture inside a ggplot.
#' `type` then names a `kind` of the Python result's `plot`, such as `"roc"` for subgroups, or the
#' end of a method's name, such as `"rows"` for an exploration's `plot_rows`, and `...` holds that
#' figure's options.
#'
#' @param object,x A result.
#' @param type Which figure.
#' @param top How many concepts to show by name, the largest first. Stacked bars have colours for
#'   at most 9, and pool the others.
#' @param layers The names of the layers to show. The default is all of them.
#' @param level The confidence level of the intervals.
#' @param ... For `plot()`, the arguments of `autoplot()`. A misspelt one is an error.
#' @return A ggplot, which `plot()` returns invisibly.
#' @examplesIf icon_available() && requireNamespace("ggplot2")
#' fit <- icon_fit(list(size = mtcars[c("wt", "disp")], output = mtcars$mpg), mtcars,
#'   formula = ~ factor(cyl) + hp + am
#' )
#' plot(fit)
#' ggplot2::autoplot(fit, type = "intervals") + ggplot2::ggtitle("Cars")
#' @name icon_plots
NULL

# Paul Tol's "muted" colours, as in the Python figures. Colour-blind readers can tell them apart.
concept_colours <- c(
  "#332288", "#cc6677", "#88ccee", "#ddcc77", "#117733", "#882255", "#44aa99", "#999933", "#aa4499"
)
unexplained_label <- "(unexplained)"
others_label <- "(other concepts)"
method_titles <- c(
  icon = "ICON", probe = "Linear probe", cav_classic = "CAV-classic", cav_signal = "CAV-signal",
  marginal_r2 = "Marginal R\u00b2", coefficients = "Coefficients", partial_r2 = "Partial R\u00b2",
  shapley_r2 = "Shapley R\u00b2"
)

utils::globalVariables(".data")

#' @rdname icon_plots
#' @export
plot.icon_result <- function(x, ...) {
  need_package("ggplot2", "Plotting")
  figure <- ggplot2::autoplot(x, ...)
  print(figure)
  invisible(figure)
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_result <- function(object, type = NULL, ...) {
  check_options(list(...), "type")
  pixels <- call_method(object, "draw", list(kind = type, ...))
  ggplot2::ggplot() +
    ggplot2::annotation_raster(grDevices::as.raster(pixels), -Inf, Inf, -Inf, Inf, TRUE) +
    ggplot2::theme_void() +
    ggplot2::theme(aspect.ratio = nrow(pixels) / ncol(pixels))
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_fit <- function(object, type = c("shares", "intervals"), ..., top = 10,
                              layers = NULL, level = 0.95) {
  check_no_dots(...)
  layers <- pick(layers, colnames(object$importance), "layer")
  if (match.arg(type) == "intervals") {
    return(interval_plot(object, layers, top, level))
  }
  stacked_plot(list(ICON = with_unexplained(object)[, layers, drop = FALSE]), top) +
    ggplot2::labs(x = "Share of the layer's variance")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_combined <- function(object, ..., top = 10, layers = NULL) {
  check_no_dots(...)
  rows <- object$frame
  rows <- rows[rows$layer %in% pick(layers, unique(rows$layer), "layer"), ]
  models <- if (length(object$models)) in_order(rows$model) else "Mean of the runs"
  panels <- lapply(split(rows, models), function(model) {
    tapply(model$importance, list(in_order(model$concept), in_order(model$layer)), identity)
  })
  stacked_plot(panels, top) +
    ggplot2::facet_wrap("panel", scales = "free_y") +
    ggplot2::labs(x = "Share of the layer's variance")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_comparison <- function(object, ..., top = 10, layers = NULL) {
  check_no_dots(...)
  layers <- pick(layers, colnames(object$normalized[[1]]), "layer")
  panels <- lapply(object$normalized, function(shares) shares[, layers, drop = FALSE])
  titles <- method_titles[names(panels)]
  names(panels) <- ifelse(is.na(titles), names(panels), titles)
  unscored <- names(Filter(anyNA, panels))
  stacked_plot(panels, top) +
    ggplot2::facet_wrap("panel") +
    ggplot2::labs(
      x = "Normalised importance",
      caption = if (length(unscored)) paste("Some concepts have no score in:", toString(unscored))
    )
}

# `panels` is a named list of matrices, concepts by layers.
stacked_plot <- function(panels, top) {
  # The first panel picks its colours first, so a fit keeps them whatever stands beside it.
  shown <- utils::head(ranked(do.call(cbind, panels)), min(check_top(top), length(concept_colours)))
  named <- intersect(ranked(panels[[1]]), shown)
  colours <- c(concept_colours[seq_along(named)], "grey55", "#dddddd")
  names(colours) <- c(named, others_label, unexplained_label)

  bars <- do.call(rbind, lapply(names(panels), function(panel) {
    shares <- panels[[panel]]
    terms <- ifelse(rownames(shares) %in% names(colours), rownames(shares), others_label)
    shares <- rowsum(shares, terms, na.rm = TRUE)
    data.frame(
      panel = factor(panel, names(panels)),
      layer = factor(colnames(shares), colnames(shares))[col(shares)],
      term = factor(rownames(shares), names(colours))[row(shares)],
      share = as.vector(shares)
    )
  }))
  # Narrow panels have room only for the labels of larger shares.
  smallest <- if (length(panels) == 1L) 0.05 else 0.2
  bars$label <- ifelse(bars$share > smallest, percent(round(bars$share, 2)), "")
  dark <- c("#332288", "#117733", "#882255", "#aa4499")
  bars$ink <- ifelse(colours[as.character(bars$term)] %in% dark, "white", "black")

  ggplot2::ggplot(bars, ggplot2::aes(.data$share, .data$layer, fill = .data$term)) +
    ggplot2::geom_col(
      position = ggplot2::position_stack(reverse = TRUE),
      width = 0.8, colour = "white", linewidth = 0.2
    ) +
    ggplot2::geom_text(
      ggplot2::aes(label = .data$label, colour = .data$ink, group = .data$term),
      position = ggplot2::position_stack(vjust = 0.5, reverse = TRUE), size = 2.6
    ) +
    ggplot2::scale_colour_identity() +
    ggplot2::scale_fill_manual(values = colours, labels = wrapped) +
    ggplot2::scale_x_continuous(
      labels = percent, breaks = seq(0, 1, if (length(panels) == 1L) 0.25 else 0.5),
      expand = c(0, 0)
    ) +
    ggplot2::scale_y_discrete(labels = wrapped) +
    ggplot2::labs(y = NULL, fill = NULL) +
    plot_theme() +
    ggplot2::theme(panel.grid.major.x = ggplot2::element_blank())
}

interval_plot <- function(fit, layers, top, level) {
  totals <- rowSums(fit$importance[, layers, drop = FALSE])
  terms <- utils::head(names(totals)[order(-totals)], check_top(top))
  shares <- tidy(fit, conf.level = level)
  shares <- shares[shares$term %in% terms & shares$layer %in% layers, ]
  shares$term <- factor(shares$term, rev(terms))
  shares$layer <- factor(shares$layer, layers)
  intervals <- "conf.low" %in% names(shares)
  caption <- c(
    "Band: from the unique to the marginal share.",
    if (intervals) paste0("Line: ", 100 * level, "% interval."),
    if (length(terms) < length(totals)) {
      paste0("The largest ", length(terms), " of ", length(totals), " concepts.")
    }
  )

  ggplot2::ggplot(shares, ggplot2::aes(.data$estimate, .data$term)) +
    ggplot2::geom_linerange(
      ggplot2::aes(xmin = .data$unique, xmax = .data$marginal),
      colour = "#d5dce6", linewidth = 3
    ) +
    list(if (intervals) {
      ggplot2::geom_linerange(ggplot2::aes(xmin = .data$conf.low, xmax = .data$conf.high))
    }) +
    ggplot2::geom_point(colour = concept_colours[1]) +
    ggplot2::facet_wrap("layer", labeller = ggplot2::as_labeller(wrapped)) +
    ggplot2::scale_x_continuous(labels = percent, n.breaks = 4) +
    ggplot2::expand_limits(x = 0) +
    ggplot2::scale_y_discrete(labels = wrapped) +
    ggplot2::labs(
      x = "Share of the layer's variance", y = NULL, caption = paste(caption, collapse = " ")
    ) +
    plot_theme()
}

plot_theme <- function() {
  ggplot2::theme_minimal() +
    ggplot2::theme(
      panel.grid.minor = ggplot2::element_blank(),
      panel.grid.major.y = ggplot2::element_blank(),
      panel.spacing.x = ggplot2::unit(2, "lines"),
      legend.key.spacing.y = ggplot2::unit(3, "pt"),
      plot.margin = ggplot2::margin(6, 14, 6, 10)
    )
}

# The concepts, by their largest share in any layer.
ranked <- function(shares) {
  peaks <- apply(replace(shares, is.na(shares), 0), 1L, max)
  setdiff(rownames(shares)[order(-peaks)], unexplained_label)
}

check_top <- function(top) {
  if (!is.numeric(top) || length(top) != 1L || is.na(top) || top < 1) {
    refuse("`top` must be one number, 1 or more.")
  }
  top
}

percent <- function(share) {
  paste0(signif(100 * share, 3), "%")
}

# Names of columns often have no spaces to break at.
wrapped <- function(labels) {
  gsub("(.{24,}?[ _.]|.{32})(?=.{4})", "\\1\n", as.character(labels), perl = TRUE)
}
