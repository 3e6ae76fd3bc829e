#' Layers on disk
#'
#' A store is a folder of Arrow files that [icon_fit()] reads a block at a time, so it may be larger
#' than memory. `icon_read_nifti()` makes one from brain images. `icon_open_store()` opens one,
#' such as the layers of a PyTorch model that were written by Python's `icon_stats.capture()`.
#'
#' @param images The paths of NIfTI files (their names, if any, are the ids), a pattern such as
#'   `"scans/*_T1w.nii.gz"`, a folder (plain or BIDS), or one 4D file.
#' @param ... Not used.
#' @param mask A path or an array. Voxels that are not zero in it are kept.
#' @param atlas A path or an array of whole-number labels. The layer then holds each region's mean.
#' @param ids One id for each image.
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
icon_read_nifti <- function(images, ..., mask = NULL, atlas = NULL, ids = NULL,
                            out = tempfile("store")) {
  arguments <- supplied(skip = "out")
  call_python("read_nifti", c(arguments, list(out = expanded(out))))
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
  call_python("read_layer", list(stored = x))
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
