set.seed(1)
data <- data.frame(site = factor(sample(c("a", "b"), 1500, TRUE)), noise = rnorm(1500))
data$age <- rnorm(1500, 55 + 6 * (data$site == "b"), 7)
folds <- c("first", "second")
for (fold in folds) data[[fold]] <- 0.5 * data$age + 27 + 5 * (data$site == "b") + rnorm(1500)
layers <- list(hidden = cbind(data$first, data$noise), output = data$first)
fit <- icon_fit(layers, data, formula = age ~ site + noise)

test_that("the OOD test's rows are R's rows", {
  test <- icon_ood_test(data, "age", folds, "site")
  expect_identical(test$significant, c(site = TRUE))
  rows <- test$rows$site
  errors <- tapply(abs(data$second - data$age)[rows$row], rows$set, mean)
  expect_equal(coef(test)["site", "second"], errors[["ood"]] - errors[["control"]])
  expect_identical(names(tidy(test))[1:4], c("term", "fold", "estimate", "std.error"))
  expect_identical(glance(test)$n.significant, 1L)
  expect_output(print(test), "site")
})

test_that("set.seed() repeats the OOD test, and an infeasible one says why", {
  run <- function(seed) withr::with_seed(seed, icon_ood_test(data, "age", "first", "site"))
  expect_identical(run(1)$saved, run(1)$saved)
  expect_false(identical(run(1)$rows, run(2)$rows))
  few <- tidy(icon_ood_test(head(data, 50), "age", "first", "site", reference = data$age))
  expect_false(few$feasible)
  expect_true(is.na(few$estimate) && nzchar(few$reason))
})

test_that("the partial R-squared test is anova()'s F-test", {
  test <- tidy(icon_partial_r2_test(data, "age", "first", c("site", "noise"), curved = FALSE))
  expected <- anova(lm(first ~ age + site, data), lm(first ~ age + site + noise, data))
  expect_equal(test$statistic[2], expected$F[2])
  expect_equal(test$p.value[2], expected$`Pr(>F)`[2])
})

test_that("icon_validate() takes fits and comparisons that have been through saveRDS()", {
  comparison <- icon_compare(layers, data, formula = age ~ site + noise, methods = "marginal_r2")
  results <- unserialize(serialize(list(ours = list(fit, fit), theirs = comparison), NULL))
  table <- icon_validate(results, data, folds)
  expect_identical(table$significant[c("site", "noise")], c(site = TRUE, noise = FALSE))
  expect_equal(table$frame$importance_ours, unname(coef(fit)[table$frame$concept, "hidden"]))
  expect_equal(
    table$frame$importance_theirs,
    unname(comparison$normalized$marginal_r2[table$frame$concept, "hidden"])
  )
  expect_s3_class(table$ood, "icon_ood_test")

  path <- withr::local_tempfile(fileext = ".html")
  icon_report(fit, path, title = "Brain age", comparison = comparison, checks = table)
  page <- paste(readLines(path, warn = FALSE), collapse = " ")
  for (part in c("Brain age", "<h2>Other methods", "<h2>Validation tests")) {
    expect_true(grepl(part, page, fixed = TRUE), label = part)
  }
})

test_that("a layer's position counts from 1", {
  table <- icon_validate(fit, data, "first", layer = 1, top = 1)
  expect_equal(table$frame$importance_icon, coef(fit)[table$frame$concept, "hidden"])
  expect_error(icon_validate(fit, data, "first", layer = 0), "from 1", class = "icon_input_error")
})

test_that("icon_balance() returns the caller's own rows", {
  shuffled <- data[sample(1500), ]
  rows <- icon_balance(shuffled, "age", "site")
  expect_identical(rows, data[as.integer(rownames(rows)), ])
  expect_lte(abs(cor(rows$age, as.integer(rows$site))), 0.01)

  twin <- icon_balance(tibble::as_tibble(shuffled), "age", "site", twin = TRUE)
  expect_s3_class(twin, "tbl_df")
  expect_identical(nrow(twin), nrow(rows))
  expect_gt(cor(twin$age, as.integer(twin$site)), 0.2)
  expect_identical(icon_balance(arrow::arrow_table(shuffled), "age", "site")$age, rows$age)
})
