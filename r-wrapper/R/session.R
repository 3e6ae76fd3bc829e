# An audit or a test holds no id and no row's values, so that saveRDS() writes none. What it would
# hold of them is kept here, for as long as the result lives, and `$` finds it.

session_rows <- new.env(parent = emptyenv())

# Python's `with_rows` is the whole result, where that differs from the one that may be shared.
with_rows_set_aside <- function(result) {
  whole <- .subset2(result, "with_rows")
  if (is.null(whole)) {
    return(result)
  }
  result$with_rows <- NULL
  differs <- vapply(names(whole), function(name) {
    !identical(.subset2(whole, name), .subset2(result, name))
  }, logical(1))
  # An empty environment is saved as nothing, and comes back at another address.
  handle <- new.env(parent = emptyenv())
  session_rows[[format(handle)]] <- unclass(whole)[differs]
  reg.finalizer(handle, forget_rows)
  structure(result, session = handle)
}

forget_rows <- function(handle) {
  rm(list = format(handle), envir = session_rows)
}

#' @export
`[[.icon_result` <- function(x, i, ...) {
  handle <- attr(x, "session")
  held <- if (is.character(i) && !is.null(handle)) session_rows[[format(handle)]][[i]]
  part <- if (is.null(held)) NextMethod() else held
  # A part's terms are computed as those of the whole were.
  if (identical(i, "fit") && !is.null(part)) {
    part$computed <- .subset2(x, "computed")
  }
  part
}

#' @export
`$.icon_result` <- function(x, name) {
  x[[name]]
}
