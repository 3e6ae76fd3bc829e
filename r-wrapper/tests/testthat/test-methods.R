study <- cohort()
fit <- icon_fit(study$layers, study$concepts, "age", n_boot = 100, n_perm = 19, seed = 1)
plain <- icon_fit(study$layers$output, study$concepts)

is_inert <- function(x) is.null(x) || is.atomic(x) || (is.language(x) && is.null(environment(x)))
is_plain <- function(x) {
  if (is.list(x)) all(vapply(x, is_plain, logical(1))) else is_inert(x)
}

test_that("print() and summary() show the shares", {
  share <- sprintf("%.3f", coef(fit)["site", "output"])
  expect_output(print(fit), paste0("300 rows \\(outcome: age\\).*site.*", share, ".*unexplained"))
  expect_output(print(summary(fit)), sprintf("%.4f", coef(fit)["site", "output"]))
  expect_output(print(summary(fit, layers = "hidden", level = 0.8)), "80%")
})

test_that("tidy() has broom's names, and only what was computed", {
  expect_named(tidy(plain), c("layer", "term", "estimate", "unique", "marginal", "direct"))
  expect_false("conf.low" %in% names(tidy(fit, conf.int = FALSE)))
  expect_error(tidy(plain, conf.int = TRUE), "n_boot", class = "icon_input_error")

  row <- subset(tidy(fit), layer == "output" & term == "site")
  expect_identical(row$estimate, coef(fit)["site", "output"])
  expect_identical(row$p.value, fit$pvalues["site", "output"])
  expect_identical(c(row$conf.low, row$conf.high), unname(confint(fit)["output:site", ]))
  expect_identical(as.data.frame(fit)$importance, tidy(fit)$estimate)
  expect_identical(glance(fit)$r.squared, unname(fit$rsquared))
})

test_that("confint() follows lm()'s conventions at any level", {
  wide <- confint(fit, c("site", "age"))
  expect_identical(dimnames(wide), list(
    c("hidden:site", "hidden:age", "output:site", "output:age"), c("2.5 %", "97.5 %")
  ))
  narrow <- confint(fit, c(3, 1), level = 0.5)
  expect_true(all(narrow[, "25 %"] > wide[, 1] & narrow[, "75 %"] < wide[, 2]))
  rows <- subset(tidy(fit, conf.level = 0.5), term == "site")
  expect_identical(rows$conf.low, unname(narrow[c(1, 3), 1]))
  expect_error(confint(fit, "cite"), "no concept 'cite'", class = "icon_input_error")
  expect_error(confint(fit, level = 95), "such as 0.95", class = "icon_input_error")
})

test_that("a difference of two shares has an interval around it", {
  gap <- icon_difference(fit, c("output", "age"), c("output", "site"))
  expect_equal(gap$estimate, coef(fit)["age", "output"] - coef(fit)["site", "output"])
  expect_true(gap$conf.low < gap$estimate && gap$estimate < gap$conf.high)
})

test_that("icon_save() and icon_load() keep a fit whole, and refuse the rest", {
  path <- withr::local_tempfile()
  fit[c("call", "formula")] <- NULL
  expect_identical(icon_load(icon_save(fit, path)), fit)
  expect_error(icon_save(study, path), "saveRDS", class = "icon_input_error")
  writeLines("not a result", path)
  expect_error(icon_load(path), "damaged", class = "icon_input_error")
})

test_that("a result survives saveRDS() into a new R, which starts Python only when it must", {
  expect_true(is_plain(fit))
  files <- withr::local_tempfile(fileext = c(".rds", ".R"))
  saveRDS(fit, files[1])
  writeLines(con = files[2], deparse(quote({
    library(iconstats)
    fit <- readRDS(commandArgs(TRUE))
    before <- list(tidy(fit), confint(fit), capture.output(summary(fit)))
    started <- reticulate::py_available()
    saveRDS(list(before, started, confint(fit, level = 0.8)), commandArgs(TRUE))
  })))
  expect_identical(system2(file.path(R.home("bin"), "Rscript"), shQuote(rev(files))), 0L)
  expect_identical(readRDS(files[1]), list(
    list(tidy(fit), confint(fit), capture.output(summary(fit))), FALSE, confint(fit, level = 0.8)
  ))
})
