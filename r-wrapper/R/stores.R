#' Layers on disk
#'
#' A store is a folder of Arrow files that [icon_fit()] reads a block at a time, so it may be larger
#' than memory. `icon_read_nifti()` makes one from brain images. `icon_open_store()` opens one,
#' such as the layers of a PyTorch model that were written by Python's `icon_stats.capture()`.
#'
#' @param images The paths of NIfTI files (their names, if any, are the ids), a pattern such as
#'   `"scans/*_T1w.nii.gz"`, a folder (plain or BIDS), or one 4D file.
#' @param ... For `icon_read_nifti()`: `mask` (a path or an array; voxels that are not zero are
#'   kept), `atlas` (whole-number labels; the layer then holds each region's mean) and `ids`.
#' @param out The folder to write. The default is deleted when R ends.
#' @param path The folder of a store.
#' @param x An element of a store's `layers`.
#' @return An `icon_store`: a list of `path`, `ids` and `layers`. It holds no values. Pass it, or
#'   some of its `layers`, as `activations`. `as.array()` reads a layer into memory, and
#'   `as.matrix()` flattens it too; both have the ids as row names.
#' @examplesIf icon_available()
#' # Six simulated scans of 4 x 3 x 2 voxels.
#' scans <- list.files(system.file("extdata", package = "iconstats"), "nii", full.names = TRUE)
#' store <- icon_read_nifti(scans, ids = c("a", "b", "c", "d", "e", "f"))
#' store
#' dim(as.matrix(store$layers$voxels))
#'
#' people <- data.frame(id = store$ids, age = c(21, 34, 45, 52, 67, 80))
#' icon_fit(icon_open_store(store$path), people, id = "id")
#' @export
icon_read_nifti <- function(images, ..., out = tempfile("store")) {
  call_python("read_nifti", list(images = images), list(..., out = expanded(out)))
}

#' @rdname icon_read_nifti
#' @export
icon_open_store <- function(path) {
  call_python("open_store", list(path = expanded(path)))
}

#' @rdname icon_read_nifti
#' @export
as.array.icon_layer <- function(x, ...) {
  check_no_dots(...)
  call_python("read_layer", list(layer = x))
}

#' @rdname icon_read_nifti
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
