# The R half of the description of data that crosses to Python and back. The format is set out in
# icon_stats/rbridge/_wire.py. This file needs base R alone, since rpy2 reads it too.

wire_version <- "3"

# R to the wire -----------------------------------------------------------------------------------

# `where` names the value in an error.
encode <- function(x, where) {
  if (is.null(x)) {
    list(type = "null")
  } else if (inherits(x, "python.builtin.object")) {
    list(type = "python", object = x)
  } else if (inherits(x, "icon_result")) {
    list(type = "result", data = x$saved)
  } else if (inherits(x, "icon_store")) {
    list(type = "store", path = text_bytes(x$path, where))
  } else if (inherits(x, "icon_layer")) {
    list(type = "store", path = text_bytes(x$path, where), layer = text_bytes(x$name, where))
  } else if (inherits(x, "formula")) {
    encode(formula_text(x), where)
  } else if (is.function(x) && where == "`model`") {
    list(type = "function", call = function(node) or_refusal(encode(x(decode(node)), "its output")))
  } else if (inherits(x, "ArrowTabular")) {
    list(type = "arrow", data = arrow::write_to_raw(x, format = "stream"))
  } else if (inherits(x, "Matrix")) {
    encode_matrix(x, where)
  } else if (inherits(x, c("prcomp", "princomp"))) {
    encode(component_scores(x, where), where)
  } else if (inherits(x, "dist")) {
    refuse(
      "Found distances between ", attr(x, "Size"), " rows in ", where, ", and not their values. ",
      "Give the matrix that they came from, or coordinates from cmdscale() with scale = FALSE."
    )
  } else if (is.data.frame(x)) {
    encode_table(x, where)
  } else if (is.array(x) && length(dim(x)) > 1L) {
    encode_array(x, where)
  } else if (is.raw(x)) {
    list(type = "bytes", data = x)
  } else if (is.list(x) && (!is.object(x) || inherits(x, "list"))) {
    encode_list(x, where)
  } else {
    with_text(encode_vector(x, where), "names", names(x), where)
  }
}

# Python raises it as an error. Each bridge would carry an R condition across in its own way.
or_refusal <- function(node) {
  tryCatch(node, error = function(error) {
    list(type = "refusal", message = text_bytes(conditionMessage(error), "a message"))
  })
}

encode_list <- function(x, where) {
  labels <- names(x)
  if (!is.null(labels) && (anyNA(labels) || !all(nzchar(labels)) || anyDuplicated(labels))) {
    refuse("The elements of ", where, " need a different name each, or no names at all.")
  }
  places <- if (is.null(labels)) seq_along(x) else sQuote(labels, FALSE)
  places <- paste("element", places, "of", where)
  items <- lapply(seq_along(x), function(i) encode(x[[i]], places[i]))
  with_text(list(type = "list", items = items), "names", labels, where)
}

encode_table <- function(x, where) {
  columns <- lapply(seq_along(x), function(j) {
    column <- .subset2(x, j)
    place <- paste0("column '", names(x)[j], "' of ", where)
    if (!is.null(dim(column)) && length(unclass(column)) != nrow(x)) {
      refuse(
        "Found several columns inside ", place, ". Give each its own place in the data frame. ",
        "Among concepts, a `formula` can also name it, or leave it out."
      )
    }
    encode_vector(column, place)
  })
  node <- list(type = "table", items = columns, size = as.character(nrow(x)))
  # head() and others leave 1, 2, 3, ... without marking them as automatic.
  if (!identical(attr(x, "row.names"), seq_len(nrow(x)))) {
    node$rows <- encode_vector(attr(x, "row.names"), where)
  }
  with_text(node, "names", as.character(names(x)), where)
}

encode_array <- function(x, where) {
  if (!(is.numeric(x) || is.logical(x))) {
    refuse("Found a matrix of ", typeof(x), " values in ", where, ". Use numbers or a data frame.")
  }
  node <- with_text(list(type = "array"), "rownames", rownames(x), where)
  node <- with_text(node, "colnames", if (is.matrix(x)) colnames(x), where)
  # Only a double has an NA that NumPy sees. Plain doubles and whole integers cross uncopied.
  if (is.object(x) || is.logical(x) || (is.integer(x) && anyNA(x))) {
    x <- array(if (inherits(x, "integer64")) as_double64(x) else as.double(x), dim(x))
  }
  node$values <- x
  node
}

encode_matrix <- function(x, where) {
  # Rows with an NA are found in a dense matrix.
  if (!inherits(x, "sparseMatrix") || anyNA(x)) {
    return(encode_array(Matrix::as.matrix(x), where))
  }
  x <- Reduce(methods::as, c("CsparseMatrix", "generalMatrix", "dMatrix"), x)
  parts <- lapply(list(values = x@x, rows = x@i, starts = x@p, shape = dim(x)), as.array)
  node <- with_text(c(list(type = "sparse"), parts), "rownames", rownames(x), where)
  with_text(node, "colnames", colnames(x), where)
}

component_scores <- function(x, where) {
  scores <- x[[if (inherits(x, "prcomp")) "x" else "scores"]]
  if (is.null(scores)) {
    refuse("The principal components in ", where, " hold no scores. Give predict(model, rows).")
  }
  scores
}

as_double64 <- function(x) {
  need_package("bit64", "An integer64 matrix")
  as.double(x)
}

encode_vector <- function(x, where) {
  if (inherits(x, "POSIXlt")) {
    x <- as.POSIXct(x)
  }
  if (!typeof(x) %in% c("logical", "integer", "double", "character")) {
    refuse(
      "Cannot use ", where, ", which is of class '", class(x)[1], "'. Leave it out, or convert it ",
      "to numbers, text, a factor, dates, a matrix or a data frame."
    )
  }
  node <- if (is.factor(x)) {
    # addNA() makes NA a level on purpose, and a level needs a name.
    labels <- ifelse(is.na(levels(x)), "(missing)", levels(x))
    list(
      type = if (is.ordered(x)) "ordered" else "factor",
      data = number_bytes(as.integer(x)),
      levels = text_bytes(as.character(labels), where)
    )
  } else if (inherits(x, "integer64")) {
    list(type = "integer64", data = number_bytes(x))
  } else if (inherits(x, "Date")) {
    list(type = "date", data = number_bytes(as.double(x)))
  } else if (inherits(x, "POSIXct")) {
    zone <- c(attr(x, "tzone"), "")[1]
    list(type = "time", data = number_bytes(as.double(x)), zone = text_bytes(zone, where))
  } else if (inherits(x, "difftime")) {
    list(type = "duration", data = number_bytes(as.double(x, units = "secs")))
  } else if (is.character(x)) {
    list(type = "text", data = text_bytes(x, where))
  } else {
    list(type = typeof(x), data = number_bytes(x))
  }
  # is.na() knows each class's own idea of missing, such as SPSS's user-defined codes.
  node$missing <- as.raw(is.na(x))
  node
}

with_text <- function(node, field, text, where) {
  if (!is.null(text)) {
    node[[field]] <- text_bytes(text, where)
  }
  node
}

number_bytes <- function(x) {
  attributes(x) <- NULL
  writeBin(x, raw(), endian = "little")
}

text_bytes <- function(x, where) {
  attributes(x) <- NULL
  x[is.na(x)] <- ""
  # Unmarked text is UTF-8 unless the locale says otherwise. In the C locale enc2utf8() would
  # turn it into "<c3><a9>".
  info <- l10n_info()
  native_utf8 <- info[["UTF-8"]] || Sys.getlocale("LC_CTYPE") %in% c("C", "POSIX")
  recode <- Encoding(x) == "latin1" | (Encoding(x) == "unknown" & !native_utf8)
  x[recode] <- enc2utf8(x[recode])
  broken <- which(!validUTF8(x))
  if (length(broken)) {
    refuse(
      "Found text that is not valid UTF-8 in ", where, ", at position ", broken[1], ". Read the ",
      "file with its own encoding, such as `fileEncoding = \"latin1\"`, or use iconv()."
    )
  }
  writeBin(x, raw(), useBytes = TRUE)
}

# The wire to R -----------------------------------------------------------------------------------

decode <- function(node) {
  labels <- bytes_text(node[["names"]])
  x <- switch(node$type,
    null = return(NULL),
    bytes = return(node$data),
    array = return(decode_array(node)),
    table = decode_table(node),
    list = structure(lapply(node$items, decode), class = bytes_text(node[["class"]])),
    decode_vector(node)
  )
  names(x) <- labels
  if (inherits(x, "icon_result")) with_rows_set_aside(x) else x
}

decode_table <- function(node) {
  rows <- if (is.null(node[["rows"]])) {
    .set_row_names(as.integer(node$size))
  } else {
    decode(node[["rows"]])
  }
  structure(lapply(node$items, decode), row.names = rows, class = "data.frame")
}

decode_array <- function(node) {
  x <- if (is.null(node[["logical"]])) node$values else node$values > 0
  labels <- vector("list", length(dim(x)))
  labels[1:2] <- list(bytes_text(node[["rownames"]]), bytes_text(node[["colnames"]]))
  if (!all(vapply(labels, is.null, logical(1)))) {
    dimnames(x) <- labels
  }
  x
}

decode_vector <- function(node) {
  missing <- as.logical(node$missing)
  read <- function(what) readBin(node$data, what, length(missing), endian = "little")
  if (node$type == "integer64") {
    need_package("bit64", "A column of 64-bit integers")
  }
  x <- switch(node$type,
    text = bytes_text(node$data),
    factor = ,
    ordered = structure(
      replace(read("integer"), missing, NA),
      levels = bytes_text(node$levels),
      class = unique(c(node$type, "factor"))
    ),
    integer64 = structure(read("double"), class = "integer64"),
    date = .Date(read("double")),
    time = .POSIXct(read("double"), tz = bytes_text(node$zone)),
    duration = .difftime(read("double"), units = "secs"),
    read(node$type)
  )
  x[missing] <- NA
  x
}

bytes_text <- function(bytes) {
  if (is.null(bytes)) {
    return(NULL)
  }
  x <- readBin(bytes, "character", sum(bytes == as.raw(0L)))
  Encoding(x) <- "UTF-8"
  x
}
