patients <- clinic()
layer <- withr::with_seed(2, qlogis(patients$risk) + matrix(rnorm(600 * 8), 600))
audit <- icon_audit(
  layer, ill ~ site + cut(age, 3), patients,
  prediction = patients$risk, subset = -(1:50), n_boot = 50, n_perm = 19, n_patterns = 2, seed = 1
)

test_that("a formula and `subset` give the audit of those columns and rows", {
  table <- data.frame(patients[c("site", "ill")], cut(patients$age, 3), risk = patients$risk)
  names(table)[3] <- "cut(age, 3)"
  plain <- icon_audit(
    layer[-(1:50), ], table[-(1:50), ], "ill",
    prediction = "risk", n_boot = 50, n_perm = 19, n_patterns = 2, seed = 1
  )
  expect_equal(tidy(audit), tidy(plain))
  expect_identical(audit$exploration$top_rows, plain$exploration$top_rows)
  expect_identical(audit$evidence["site", "verdict"], "performance depends on it")
  expect_error(update(audit, ~ site * age), "interaction", class = "icon_input_error")
})

test_that("an audit has its parts and every method", {
  withr::local_pdf(NULL)
  expect_s3_class(audit$subgroups, "icon_subgroups")
  expect_identical(glance(audit)$nobs, 550L)
  expect_equal(confint(audit, "site"), confint(audit$prediction_fit, "site", of = "direct"))
  expect_output(print(audit), "performance depends on it")
  points <- ggplot2::layer_data(expect_no_warning(plot(audit)), 2)
  expect_setequal(points$x, c(audit$evidence$direct, audit$evidence$delta))
  path <- icon_report(audit, withr::local_tempfile(fileext = ".html"), title = "Pneumonia")
  expect_match(paste(readLines(path, warn = FALSE), collapse = ""), "Pneumonia")
})

test_that("a survival model's predictions are audited without layers", {
  Surv <- survival::Surv # nolint: object_name_linter.
  found <- icon_audit(NULL, Surv(months, died) ~ site, patients, prediction = "risk", n_boot = 0)
  columns <- patients[c("months", "died", "site", "risk")]
  plain <- icon_audit(NULL, columns, "months", event = "died", prediction = "risk", n_boot = 0)
  expect_identical(found$metric, "concordance")
  expect_equal(found$evidence$delta, plain$evidence$delta)
  expect_identical(nobs(update(plain, subset = months > 2)), sum(patients$months > 2))
})

test_that("a term cannot also be the cluster, the prediction or the id", {
  patients$key <- paste0("p", 1:600)
  run <- function(formula, ...) icon_audit(NULL, formula, patients, prediction = "risk", ...)
  expect_error(run(ill ~ site + age, cluster = "site"), "also `cluster`", class = "icon_error")
  expect_error(run(ill ~ site + risk), "also `prediction`", class = "icon_input_error")
  expect_error(run(ill ~ site + key, id = "key"), "also `id`", class = "icon_input_error")
})
