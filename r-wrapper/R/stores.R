#' Layers on disk
#'
#' A store is a folder of Arrow files that [icon_fit()] reads a block at a time, so it may be larger
#' than memory. [icon_read_nifti()] makes one from brain images. [icon_open_store()] opens one,
#' such as the layers of a PyTorch model that were written by Python's `icon_stats.capture()`.
#'
#' An `icon_store` is a list of `path`, `ids` and `layers`, and holds no values. Pass it, or some of
#' its `layers`, as `activations`.
#'
#' @param x An element of a store's `layers`.
#' @param ... Not used.
#' @return `as.array()` reads a layer into memory, and `as.matrix()` flattens it too. Both have the
#'   ids as row names.
#' @name icon_stores
NULL

#' @rdname icon_stores
#' @export
as.array.icon_layer <- function(x, ...) {
  check_no_dots(...)
  call_method(x, "read")
}

#' @rdname icon_stores
#' @export
as.matrix.icon_layer <- function(x, ...) {
  values <- as.array(x, ...)
  ids <- rownames(values)
  dim(values) <- c(nrow(values), length(values) / nrow(values))
  rownames(values) <- ids
  values
}

#' @export
print.icon_store <- function(x, ...) {
  cat("Store at ", x$path, ", ", if (is.null(x$ids)) "without" else "with", " ids\n", sep = "")
  lapply(x$layers, print)
  invisible(x)
}

#' @export
print.icon_layer <- function(x, ...) {
  cat("Layer '", x$name, "' on disk: ", paste(x$dim, collapse = " x "), "\n", sep = "")
  invisible(x)
}
