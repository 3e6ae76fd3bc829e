study <- cohort()
patients <- clinic()
fits <- lapply(c(first = 1, second = 2), function(column) {
  icon_fit(study$layers$hidden[, column], age ~ site, study$concepts, n_boot = 100, seed = 1)
})
eraser <- icon_erase(study$layers$hidden[1:150, ], study$concepts[1:150, ], "site", keep = "age")
with_intervals <- list(
  fits$first, icon_combine(fits), icon_combine(unname(fits)),
  icon_ood_test(patients, "ill", "risk", c("site", "age"), reweight = TRUE, metric = "auc"),
  icon_subgroups(patients, "ill", "risk", c("site", "age"), n_boot = 50, alpha = 0.1),
  icon_erasure_test(eraser, rowSums, study$layers$hidden[151:300, ], n_random = 2),
  icon_intervene(function(x) x$risk, patients, list(
    site = function(x) transform(x, risk = risk^2), other = function(x) transform(x, risk = risk^3)
  ), patients$ill)
)

test_that("every result prints, tidies, plots and is saved", {
  withr::local_pdf(NULL)
  for (result in c(with_intervals, list(eraser))) {
    kind <- class(result)[1]
    expect_output(print(summary(result)), "site", info = kind)
    expect_s3_class(tidy(result), "tbl_df")
    expect_identical(nrow(tidy(result)), nrow(as.data.frame(result)), info = kind)
    expect_identical(glance(result)$nobs, min(nobs(result)), info = kind)
    expect_no_warning(expect_s3_class(plot(result), "ggplot"))
    expect_identical(tidy(icon_load(icon_save(result, withr::local_tempfile()))), tidy(result))
  }
  expect_no_warning(plot(with_intervals[[5]], type = "calibration"))
})

test_that("confint() and tidy() give each result's own intervals, under one name for each", {
  for (result in with_intervals) {
    bounds <- confint(result)
    expect_equal(unname(bounds), unname(as.matrix(result$frame[c("lower", "upper")])))
    expect_identical(anyDuplicated(rownames(bounds)), 0L)
    rows <- tidy(result, conf.int = TRUE)
    expect_true(all(rows$conf.low <= rows$estimate & rows$estimate <= rows$conf.high))
  }
  expect_identical(colnames(confint(with_intervals[[5]])), c("5 %", "95 %"))
  expect_error(confint(with_intervals[[5]], level = 0.95), "only its 90%", class = "icon_error")
})

test_that("`of` picks the measure and its interval, at any level", {
  for (result in with_intervals[1:2]) {
    rows <- tidy(result, of = "direct")
    expect_identical(rows$estimate, as.vector(result$direct))
    expect_identical(rows$conf.low, as.vector(stats::na.omit(result$frame$direct_lower)))
    again <- tidy(result, conf.level = 0.95 + 1e-9, of = "direct")
    expect_equal(again, rows, tolerance = 1e-6)
  }
  expect_error(tidy(fits$first, of = "uniq"), "no measure 'uniq'", class = "icon_input_error")
})

test_that("a combination is the mean of its runs, and models differ by their shares", {
  expect_equal(coef(with_intervals[[3]]), (coef(fits$first) + coef(fits$second)) / 2)
  expect_identical(colnames(coef(with_intervals[[2]])), c("first:layer", "second:layer"))
  gaps <- icon_difference(with_intervals[[2]], "first", "second", of = "unique")
  expect_named(gaps, c("layer", "term", "estimate", "conf.low", "conf.high"))
  expect_equal(gaps$estimate, as.vector(fits$first$unique - fits$second$unique))
})

test_that("predictions may be columns or values, for each class or each fold", {
  model <- nnet::multinom(Species ~ Sepal.Length, iris, trace = FALSE)
  values <- predict(model, iris, "probs")
  flowers <- data.frame(iris, p = values)
  estimate <- function(prediction, data = flowers) {
    coef(icon_partial_r2_test(data, "Species", prediction, "Sepal.Width", robust = FALSE))
  }
  columns <- stats::setNames(paste0("p.", colnames(values)), colnames(values))
  expect_equal(estimate(values), estimate(rev(columns)))
  expect_equal(estimate(as.list(columns)), estimate(columns))
  expect_error(estimate(values[-1, ]), "has 149", class = "icon_input_error")
  expect_error(estimate(values, flowers[150:1, ]), "another order", class = "icon_input_error")

  folds <- c(one = "predicted", two = "weight")
  test <- icon_partial_r2_test(study$data, "age", folds, "site")
  expect_identical(colnames(coef(test)), unname(folds))
})

test_that("icon_read_table() takes the reader's options", {
  path <- withr::local_tempfile(fileext = ".txt")
  lines <- c("id|town|dose", "Code|Town|mg", "007|\u0141\u00f3d\u017a|1,5", "008|Plze\u0148|2,25")
  writeBin(iconv(paste0(lines, "\n", collapse = ""), "UTF-8", "CP1250", toRaw = TRUE)[[1]], path)
  table <- icon_read_table(path, id = "id", encoding = "cp1250", sep = "|", label_rows = 1)
  expect_identical(table$dose, c(1.5, 2.25))
  expect_identical(as.character(table$town), c("\u0141\u00f3d\u017a", "Plze\u0148"))
  expect_identical(as.character(table$id), c("007", "008"))
})
