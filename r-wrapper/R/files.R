#' Save a result for Python, or write a report
#'
#' `icon_save()` writes the file that Python's `icon_stats.load()` reads, and `icon_load()` reads
#' the one that Python's `save()` writes. Within R, [saveRDS()] works too, and also keeps the call.
#' `icon_report()` writes a fit or an audit as one self-contained HTML page.
#'
#' @param fit A result. For `icon_report()`, one of [icon_fit()] or [icon_audit()].
#' @param path A file.
#' @inheritParams icon_fit
#' @param title,description A heading, and a paragraph on the model and the data.
#' @param layer The name of the layer that a fit's findings are about. By default, the last.
#' @param categories Colours the bars by groups of concepts: `list(scanner = c("site", "coil"))`.
#' @param comparison A result of [icon_compare()].
#' @param checks For a fit: a result of [icon_validate()] or of one of its tests, or a list of them.
#' @param alpha For a fit: 0.05 gives 95% intervals.
#' @param images For an audit: an array of images, their paths, or their folder. The page then
#'   shows, and so holds, the most extreme images of each pattern that repeats.
#' @param repair For an audit: an eraser, its test, a repaired model's audit, or a list of them.
#' @return `icon_load()` returns the result. The others return `path`, invisibly.
#' @examplesIf icon_available()
#' fit <- icon_fit(iris[1:4], iris["Species"])
#' path <- icon_save(fit, tempfile(fileext = ".icon"))
#' coef(icon_load(path))
#' @export
icon_save <- function(fit, path) {
  check_class(fit, "icon_result", "icon_save() writes a result. Use saveRDS() for anything else.")
  call_method(fit, "save", list(path = expanded(path)))
  invisible(path)
}

#' @rdname icon_save
#' @export
icon_load <- function(path) {
  call_python("load", list(path = expanded(path)))
}

#' @rdname icon_save
#' @export
icon_report <- function(fit, path, ..., title = NULL, description = NULL, layer = NULL,
                        categories = NULL, comparison = NULL, checks = NULL, alpha = 0.05,
                        images = NULL, repair = NULL) {
  check_class(fit, c("icon_fit", "icon_audit"), "icon_report() starts from a fit or an audit.")
  options <- supplied(skip = c("fit", "path"))
  call_method(fit, "report", c(list(path = expanded(path)), options))
  invisible(path)
}

#' Read a table as the other functions would
#'
#' Finds a file's delimiter, encoding, header and column types. A doubtful value gets a warning, and
#' a file that can be read in two ways is refused. The other functions read a path in this way by
#' themselves; use this one to look at the table, or where the file needs an option.
#'
#' @param path A CSV or TSV file, plain or gzipped, or an xlsx, Parquet or Feather file.
#' @inheritParams icon_fit
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#' @param columns The names of the columns to read, beside `id`.
#' @param decimal `"."` or `","`, where a value such as 1,234 is ambiguous.
#' @param sheet The sheet of a workbook.
#' @param encoding,sep A text file's encoding, such as `"cp1250"`, and the character between cells.
#' @param label_rows How many rows of labels or units stand under the header.
#' @return A data frame.
#' @examplesIf icon_available()
#' path <- tempfile(fileext = ".csv")
#' writeLines(c("id;age;iq", "007;61,5;-9999", "008;58,0;104"), path)
#' icon_read_table(path, id = "id", na_values = -9999)
#' @export
icon_read_table <- function(path, ..., id = NULL, columns = NULL, categorical = NULL,
                            na_values = NULL, date_format = NULL, decimal = NULL, sheet = NULL,
                            encoding = NULL, sep = NULL, label_rows = NULL) {
  options <- supplied(skip = "path")
  call_python("read_table", c(list(path = expanded(path)), options))
}

# R and Python disagree about "~" on Windows.
expanded <- function(path) {
  if (!is_name(path) || is.na(path)) {
    refuse("`path` must be one path.")
  }
  path.expand(path)
}
