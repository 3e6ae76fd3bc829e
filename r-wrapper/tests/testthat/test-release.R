# The fixture was saved by the release cd0c251, and is never regenerated.
released <- readRDS(test_path("fixtures", "release-cd0c251.rds"))

test_that("every released function takes its released arguments in their places", {
  for (name in names(released$formals)) {
    before <- released$formals[[name]]
    now <- names(formals(getExportedValue("iconstats", name)))
    placed <- before[cumsum(before == "...") == 0L]
    expect_equal(now[seq_along(placed)], placed, info = name)
    expect_true(all(before %in% now), info = name)
  }
})

test_that("saved results print and tidy as they did", {
  for (name in names(released$results)) {
    result <- released$results[[name]]
    before <- released$tidy[[name]]
    expect_equal(as.data.frame(tidy(result))[names(before)], before, info = name)
    expect_output(print(result), "site")
  }
})

test_that("saved results go back to Python", {
  saved <- released$results
  expect_equal(confint(saved$fit), released$confint)
  again <- icon_validate(saved$fit, cohort(600)$data, "predicted", seed = 1)
  expect_equal(tidy(again)$estimate, released$tidy$validation$estimate)

  path <- withr::local_tempfile(fileext = ".html")
  checks <- saved[c("ood", "partial", "validation")]
  icon_report(saved$fit, path, comparison = saved$comparison, checks = unname(checks))
  expect_match(readLines(path, warn = FALSE), "Validation of the top concepts", all = FALSE)
})

test_that("a seed gives the released numbers", {
  data <- cohort(600)
  fit <- icon_fit(data$layers, data$concepts, "age", n_boot = 50, seed = 1)
  expect_equal(coef(fit), coef(released$results$fit))
  expect_equal(confint(fit), released$confint)
})
