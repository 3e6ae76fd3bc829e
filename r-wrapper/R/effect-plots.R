# The figures of results that hold effects rather than shares of layers.

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_ood_test <- function(object, ...) {
  check_no_dots(...)
  level <- paste(percent(own_level(object)), "interval")
  bars <- if (has_intervals(object$frame)) level else "\u00b1 1 SE"
  effect_plot(object, "not feasible") +
    ggplot2::labs(x = paste0(harm_label(object), " (", bars, ")"))
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_partial_r2_test <- function(object, ...) {
  check_no_dots(...)
  effect_plot(object, "undefined") +
    ggplot2::labs(x = "Partial R\u00b2 of the prediction, given the outcome")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_validation <- function(object, ...) {
  check_no_dots(...)
  frame <- object$frame
  status <- ifelse(frame$significant, significance_labels[1], significance_labels[2])
  status[frame$test == "none"] <- significance_labels[3]
  bars <- do.call(rbind, lapply(grep("^importance_", names(frame), value = TRUE), function(name) {
    data.frame(
      term = factor(frame$concept, rev(frame$concept)), importance = frame[[name]],
      status = factor(status, significance_labels), panel = sub("^importance_", "", name)
    )
  }))
  ggplot2::ggplot(bars, ggplot2::aes(.data$importance, .data$term, fill = .data$status)) +
    ggplot2::geom_col(width = 0.7, na.rm = TRUE) +
    ggplot2::facet_wrap("panel") +
    ggplot2::scale_fill_manual(values = significance_colours) +
    ggplot2::scale_y_discrete(labels = wrapped) +
    ggplot2::labs(x = "Importance", y = NULL, fill = NULL) +
    plot_theme() +
    ggplot2::theme(legend.position = "bottom")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_exploration <- function(object, type = "shares", ...) {
  if (!identical(type, "shares")) {
    return(NextMethod())
  }
  check_no_dots(...)
  kinds <- c("repeats in both halves", "does not repeat")
  bars <- data.frame(
    term = factor(names(object$shares), rev(names(object$shares))), share = object$shares,
    kind = factor(kinds[2L - names(object$shares) %in% object$repeating], kinds)
  )
  ggplot2::ggplot(bars, ggplot2::aes(.data$share, .data$term, fill = .data$kind)) +
    ggplot2::geom_col(width = 0.7, colour = concept_colours[1]) +
    ggplot2::scale_fill_manual(values = stats::setNames(c(concept_colours[1], "white"), kinds)) +
    ggplot2::scale_x_continuous(labels = percent) +
    ggplot2::labs(x = "Share of the layer's variance", y = NULL, fill = NULL) +
    plot_theme() +
    ggplot2::theme(legend.position = "bottom")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_subgroups <- function(object, type = "forest", ...) {
  if (!type[1] %in% c("forest", "calibration") || ...length()) {
    return(NextMethod())
  }
  if (type == "calibration") {
    return(calibration_plot(object$calibration))
  }
  rows <- tidy(object)
  rows$by <- in_order(trimws(paste(rows[["label"]], rows$term)))
  rows$term <- rows$level
  rows$metric <- in_order(gsub("_", " ", rows$metric))
  colours <- stats::setNames(significance_colours[1:2], c("differs from the rest", "does not"))
  rows$status <- names(colours)[2L - (rows$adj.p.value < object$alpha) %in% TRUE]
  whole <- rows$level == "(all)"
  overall <- ggplot2::geom_vline(
    ggplot2::aes(xintercept = .data$estimate), unique(rows[whole, c("metric", "estimate")]),
    colour = "grey60", na.rm = TRUE
  )
  forest_plot(rows[!whole | all(whole), ], if (!all(whole)) overall, colours) +
    ggplot2::facet_grid(
      by ~ metric,
      scales = "free", space = "free_y", labeller = ggplot2::label_wrap_gen(12)
    ) +
    ggplot2::labs(caption = "Grey line: all rows together.")
}

calibration_plot <- function(curves) {
  if (is.null(curves)) {
    refuse("Calibration needs predictions that are probabilities, or in the outcome's units.")
  }
  curves <- curves[curves$fold == curves$fold[1] & curves$level != "(all)", ]
  curves$level <- in_order(paste0(curves$by, ": ", curves$level))
  ggplot2::ggplot(curves, ggplot2::aes(.data$predicted, .data$observed, colour = .data$level)) +
    ggplot2::geom_abline(colour = "grey60") +
    ggplot2::geom_line() +
    ggplot2::geom_point(size = 1) +
    ggplot2::facet_wrap(~ in_order(by)) +
    ggplot2::scale_colour_manual(values = rep_len(concept_colours, nlevels(curves$level))) +
    ggplot2::labs(x = "Predicted", y = "Observed", colour = NULL) +
    plot_theme()
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_eraser <- function(object, ...) {
  check_no_dots(...)
  frame <- object$frame
  rows <- data.frame(
    term = paste0(frame$concept, " (", frame$role, ")"),
    estimate = c(frame$marginal_before, frame$marginal_after), conf.low = NA, conf.high = NA,
    status = rep(c("before", "after"), each = nrow(frame))
  )
  rows$fold <- rows$status
  colours <- c(before = "grey60", after = concept_colours[1])
  forest_plot(rows, ggplot2::expand_limits(x = 0), colours) +
    ggplot2::labs(x = "Marginal share, on the rows used for fitting")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_erasure_test <- function(object, ...) {
  check_no_dots(...)
  rows <- cbind(tidy(object), status = "erased")
  random <- ggplot2::geom_linerange(
    ggplot2::aes(xmin = .data$random_min, xmax = .data$random_max),
    colour = "#d5dce6", linewidth = 4, show.legend = FALSE
  )
  forest_plot(rows, list(random, ggplot2::expand_limits(x = 0)), c(erased = concept_colours[1])) +
    ggplot2::facet_wrap("term", ncol = 1, scales = "free") +
    ggplot2::labs(x = "Change once erased", caption = "Band: the range in random directions.") +
    ggplot2::theme(legend.position = "none", strip.text = ggplot2::element_blank())
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_intervention <- function(object, ...) {
  check_no_dots(...)
  rows <- tidy(object)
  rows[c("measure", "term", "status")] <- list(in_order(rows$term), rows$edit, "edited")
  zero <- ggplot2::geom_vline(xintercept = 0, colour = "grey60")
  forest_plot(rows, zero, c(edited = concept_colours[1])) +
    ggplot2::facet_wrap("measure", scales = "free_x") +
    ggplot2::labs(x = "Change with the edit") +
    ggplot2::theme(legend.position = "none")
}

#' @rdname icon_plots
#' @exportS3Method ggplot2::autoplot
autoplot.icon_audit <- function(object, type = "evidence", ...) {
  if (!type[1] %in% c("evidence", "effects") || ...length()) {
    return(NextMethod())
  }
  zero <- ggplot2::geom_vline(xintercept = 0, colour = "grey60")
  if (type == "effects") {
    return(audit_effects_plot(object, zero))
  }
  titles <- c(
    size = "Size: part of the prediction's variance",
    harm = paste("Harm: how much worse the", object$metric, "is without it"),
    direct = "Direct share of the prediction"
  )
  shown <- intersect(c("size", "harm"), measures(object))
  rows <- do.call(rbind, lapply(if (length(shown)) shown else "direct", function(of) {
    rows <- tidy(object, of = of)
    rows$p.value <- NULL
    cbind(rows, panel = factor(titles[[of]], titles))
  }))
  rows$status <- if (is.null(rows[["status"]])) "undecided" else rows$status
  margin <- if (!is.null(object[["margin"]])) {
    at <- data.frame(x = object$margin, panel = factor(titles[["size"]], titles))
    ggplot2::geom_vline(ggplot2::aes(xintercept = .data$x), at, colour = "grey60", linetype = 2)
  }
  labels <- if (!is.null(rows[["label"]])) "label" else "."
  forest_plot(rows, list(zero, margin), status_colours) +
    ggplot2::facet_grid(
      stats::reformulate("panel", labels),
      scales = "free_x", labeller = ggplot2::label_wrap_gen(30)
    ) +
    ggplot2::labs(caption = if (!is.null(margin)) "Dashed line: the margin.")
}

status_colours <- c(
  concern = "#882255", undecided = "#999933", allowed = "#332288", clear = "#44aa99"
)

audit_effects_plot <- function(audit, zero) {
  rows <- as.data.frame(tidy(audit, of = "effects"))
  key <- function(table, concept) paste(table[["label"]], table[[concept]])
  places <- match(key(rows, "term"), key(audit$frame, "concept"))
  rows <- cbind(rows, status = audit$frame$status[places])[order(places), ]
  names <- if (is.null(rows[["column"]])) rows$term else rows$column
  rows$term <- paste0(names, ": ", rows$level, " against ", rows$reference)
  panels <- intersect(c("label", "class"), names(rows))
  forest_plot(rows, zero, status_colours) +
    list(if (length(panels)) ggplot2::facet_wrap(panels)) +
    ggplot2::labs(x = paste("Difference in the", audit$scale, "with all else fixed"))
}

harm_label <- function(result) {
  paste("How much worse the", result$metric, "is once balanced")
}

significance_labels <- c("significant in every fold", "not significant", "not tested")
significance_colours <- structure(c("#882255", "grey45", "grey80"), names = significance_labels)

effect_plot <- function(test, absent) {
  rows <- tidy(test)
  if (!"conf.low" %in% names(rows)) {
    reach <- if ("std.error" %in% names(rows)) rows$std.error else 0
    rows[c("conf.low", "conf.high")] <- list(rows$estimate - reach, rows$estimate + reach)
  }
  untested <- !rows$term %in% rows$term[!is.na(rows$estimate)]
  rows$status <- significance_labels[2L - rows$term %in% names(which(test$significant))]
  rows$term <- paste0(rows$term, ifelse(untested, paste0(" (", absent, ")"), ""))
  forest_plot(rows, ggplot2::geom_vline(xintercept = 0, colour = "grey60"))
}

# A point and a line for each tidy row, above `background`. A column `status` colours them.
forest_plot <- function(rows, background, colours = significance_colours[1:2]) {
  rows$term <- factor(rows$term, rev(unique(rows$term)))
  rows$fold <- if ("fold" %in% names(rows)) rows$fold else ""
  rows$conf.low <- ifelse(is.na(rows$conf.low), rows$estimate, rows$conf.low)
  rows$conf.high <- ifelse(is.na(rows$conf.high), rows$estimate, rows$conf.high)
  ggplot2::ggplot(rows, ggplot2::aes(.data$estimate, .data$term)) +
    background +
    ggplot2::geom_pointrange(
      ggplot2::aes(
        xmin = .data$conf.low, xmax = .data$conf.high, colour = .data$status, group = .data$fold
      ),
      position = ggplot2::position_dodge(width = 0.6), size = 0.25, orientation = "y",
      # Otherwise a status that no concept has gets a label without a key.
      show.legend = TRUE, na.rm = TRUE
    ) +
    ggplot2::scale_colour_manual(values = colours, limits = names(colours)) +
    ggplot2::scale_x_continuous(n.breaks = 4, guide = ggplot2::guide_axis(check.overlap = TRUE)) +
    ggplot2::scale_y_discrete(labels = wrapped) +
    ggplot2::labs(x = NULL, y = NULL, colour = NULL) +
    plot_theme() +
    ggplot2::theme(legend.position = "bottom")
}
