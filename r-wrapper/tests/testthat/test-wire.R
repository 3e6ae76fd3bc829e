every_type <- function() {
  table <- data.frame(
    double = c(1000, NA, pi),
    integer = c(1L, NA, .Machine$integer.max),
    logical = c(TRUE, NA, FALSE),
    text = c("NA", NA, "Z\u00fcrich \u5317\u4eac"),
    empty = c("", "a", ""),
    factor = factor(c("b", NA, "\u00e9"), c("\u00e9", "unused", "b")),
    ordered = ordered(c("low", NA, "high"), c("low", "high")),
    date = as.Date(c("1931-02-03", NA, "2024-02-29")),
    time = as.POSIXct(c("2020-06-01 10:30:00", NA, "1960-01-01 00:00:01"), "Europe/Berlin"),
    duration = as.difftime(c(1.5, NA, 60), units = "secs"),
    big = bit64::as.integer64(c("9007199254740993", NA, "-5")),
    row.names = c("sub-01", "0506", "\u00f8")
  )
  names(table)[1] <- "gr\u00f6\u00dfe"
  table
}

test_that("a table of every type comes back as it went", {
  expect_identical(from_python(to_python(every_type())), every_type())
  expect_equal(nrow(from_python(to_python(every_type()[0, ]))), 0)
})

test_that("an NA of every type is missing in Python, and nothing else is", {
  gaps <- in_python("x.isna().to_numpy()", every_type())
  expect_identical(gaps, unname(is.na(every_type())))
})

test_that("Python sees the values, levels and names that R has", {
  table <- every_type()
  expect_identical(in_python("str(x.big.iloc[0])", table), "9007199254740993")
  expect_identical(in_python("x.text.iloc[0]", table), "NA")
  expect_identical(in_python("str(x.date.iloc[0].date())", table), "1931-02-03")
  expect_identical(in_python("x.time.iloc[0].isoformat()", table), "2020-06-01T10:30:00+02:00")
  expect_identical(in_python("list(x.factor.cat.categories)", table), levels(table$factor))
  expect_true(in_python("x.ordered.cat.ordered and not x.factor.cat.ordered", table))
  expect_true(in_python("x.columns[0] == 'gr\\u00f6\\u00dfe' and x.index[1] == '0506'", table))
  hours <- as.difftime(2, units = "hours")
  expect_identical(in_python("x.iloc[0].total_seconds()", hours), 7200)
})

test_that("pandas' strings, categoricals and index come back", {
  table <- from_python(in_python(convert = FALSE, paste(
    "pd.DataFrame({'s': ['a', None], 'c': pd.Categorical(['y', None], ['z', 'y'])},",
    "index=['p', 'q'])"
  )))
  expect_identical(
    table,
    data.frame(s = c("a", NA), c = factor(c("y", NA), c("z", "y")), row.names = c("p", "q"))
  )
})

test_that("text in Latin-1 or in the C locale arrives as the same characters", {
  is_right <- "x.iloc[0] == '\\u00e9'"
  expect_true(in_python(is_right, iconv("\u00e9", "UTF-8", "latin1")))
  unmarked <- rawToChar(as.raw(c(0xc3, 0xa9)))
  node <- withr::with_locale(c(LC_CTYPE = "C"), encode(unmarked, "`x`"))
  expect_identical(node$data, as.raw(c(0xc3, 0xa9, 0)))
  broken <- rawToChar(as.raw(0xe9))
  Encoding(broken) <- "UTF-8"
  expect_error(encode(c("a", broken), "`x`"), "position 2", class = "icon_input_error")
})

test_that("a matrix keeps its dimnames, and its NA whatever its type", {
  named <- matrix(1:4 / 2, 2, dimnames = list(c("a", "\u00e4"), c("u", "v")))
  expect_identical(as.matrix(from_python(to_python(named))), named)
  for (values in list(c(1L, NA), c(TRUE, NA), bit64::as.integer64(c(1, NA)))) {
    dim(values) <- c(2L, 1L)
    expect_identical(is.na(from_python(to_python(values))), matrix(c(FALSE, TRUE)))
    expect_identical(from_python(to_python(values))[1], 1)
  }
})

test_that("an array keeps the place of each value, and its row names", {
  images <- array(1:24, 2:4)
  expect_identical(in_python("int(x[1, 0, 2])", images), images[2, 1, 3])
  rownames(images) <- c("a", "b")
  expect_identical(in_python("list(x.ids)", images), c("a", "b"))
})

test_that("a numeric matrix crosses read-only and uncopied, with or without dimnames", {
  address <- "str(np.asarray(x).ctypes.data)"
  for (values in list(matrix(runif(6000), 60), matrix(rep(1:2, 3000), 60))) {
    for (labels in list(NULL, paste0("s", 1:60))) {
      rownames(values) <- labels
      held <- to_python(values)
      expect_identical(in_python(address, values), in_python(address, held))
      expect_false(in_python("np.asarray(x).flags.writeable", values))
    }
  }
})

test_that("only row names that mean something are labels", {
  is_default <- "isinstance(x.index, pd.RangeIndex)"
  expect_true(in_python(is_default, head(cars)))
  expect_identical(in_python("x.index.tolist()", cars[c(5, 2), ]), c(5L, 2L))
})

test_that("scale() columns, NA levels and POSIXlt are read, and the rest is refused by name", {
  table <- data.frame(level = addNA(factor(c("a", NA))))
  table$scaled <- scale(1:2)
  table$time <- as.POSIXlt(c("2020-01-01 12:00", NA), "UTC")
  back <- from_python(to_python(table))
  expect_identical(back$level, factor(c("a", "(missing)"), c("a", "(missing)")))
  expect_identical(back$scaled, as.vector(table$scaled))
  expect_identical(back$time, as.POSIXct(table$time))

  refused <- function(x, text) expect_error(encode(x, "`x`"), text, class = "icon_input_error")
  refused(tibble::tibble(visits = list(1, 2)), "column 'visits'")
  refused(data.frame(z = 1i), "column 'z'")
  refused(data.frame(spectrum = I(diag(2))), "several columns inside column 'spectrum'")
  refused(matrix("a"), "matrix of character")
  refused(list(a = 1, a = 2), "different name")
  refused(list(a = mean), "element 'a'")
})
