study <- cohort()
codes <- as.integer(study$concepts$site)
output <- study$layers$output + 9 * (codes == 2)
sites <- c(Bern = 1, Graz = 2, Oslo = 3)

test_that("a column with value labels is a factor, also after a trip through SPSS's format", {
  expected <- coef(icon_fit(output[-1], data.frame(site = factor(codes[-1]))))
  path <- withr::local_tempfile(fileext = ".sav")
  site <- haven::labelled_spss(replace(codes, 1, 9), c(sites, refused = 9), na_values = 9)
  haven::write_sav(data.frame(site), path)
  for (user_na in c(FALSE, TRUE)) {
    expect_equal(coef(icon_fit(output, haven::read_sav(path, user_na = user_na))), expected)
  }
  table <- tibble::tibble(site = haven::labelled(codes, sites))
  expect_equal(icon_fit(output, ~ I(site == 2), table)$rsquared[[1]], cor(output, codes == 2)^2)
})

test_that("a number's labelled code is refused, and the labelled ends of a scale are not", {
  scale <- haven::labelled(rep_len(1:7, 300), c(never = 1, always = 7))
  expect_identical(suppressWarnings(icon_fit(output, data.frame(scale)))$concepts$df, 1L)
  age <- haven::labelled(replace(study$concepts$age, 1, 99), c(unknown = 99))
  expect_error(icon_fit(output, data.frame(age)), "99 is 'unknown'", class = "icon_input_error")
  expect_identical(icon_fit(output, data.frame(age), as_is = "age")$concepts$df, 1L)
  expect_no_warning(fit <- icon_fit(output, data.frame(age), na_values = 99))
  expect_identical(nobs(fit), 299L)
})

test_that("a Surv, matrix or list column matters only where it is used", {
  table <- study$data
  table$times <- survival::Surv(table$age, table$sex)
  table$spectrum <- cbind(table$weight, sin(codes))
  table$visits <- as.list(codes)
  expect_equal(coef(icon_fit(output, ~site, table)), coef(icon_fit(output, table["site"])))
  expect_true(icon_partial_r2_test(table, "age", "predicted", "site")$significant)
  expect_error(icon_fit(output, ~visits, table), "column 'visits'", class = "icon_input_error")

  fit <- icon_fit(output, ~spectrum, table)
  expect_identical(rownames(coef(fit)), "spectrum")
  expect_equal(fit$rsquared[[1]], summary(lm(output ~ spectrum, table))$r.squared)
})

test_that("a survival time is one concept, however it is given", {
  Surv <- survival::Surv # nolint: object_name_linter.
  table <- study$concepts
  fit <- icon_fit(output, Surv(age, sex) ~ ., table)
  expect_setequal(rownames(coef(fit)), c("Surv(age, sex)", "site", "weight"))
  expect_equal(fit$rsquared[[1]], summary(lm(output ~ ., table))$r.squared)
  expect_equal(coef(icon_fit(output, table, Surv(age, sex), formula = ~ site + weight)), coef(fit))
  expect_equal(coef(icon_fit(output, table, Surv(age, sex)))[, 1][c(3, 1, 2)], coef(fit)[, 1])
})

test_that("a Matrix is a layer, with its row names", {
  counts <- pmax(round(study$layers$hidden), 0)
  rownames(counts) <- paste0("cell", 1:300)
  concepts <- `rownames<-`(study$concepts, rownames(counts))[300:1, ]
  for (sparse in c(TRUE, FALSE)) {
    layer <- Matrix::Matrix(counts, sparse = sparse)
    expect_equal(coef(icon_fit(layer, concepts)), coef(icon_fit(counts, concepts)))
  }
})

test_that("a sparse Matrix stays sparse, with its names, under `subset` too", {
  counts <- pmax(round(study$layers$hidden), 0)
  colnames(counts) <- paste0("gene", 1:6)
  layer <- Matrix::Matrix(counts, sparse = TRUE)
  expect_identical(in_python("x._matrix.nnz", layer), sum(counts > 0))
  fit <- function(x, ...) coef(icon_fit(x, study$concepts, subset = age > 55, ...))
  expect_equal(fit(methods::as(layer, "TsparseMatrix")), fit(counts))
  expect_equal(fit(layer > 1), fit(counts > 1))
  found <- icon_explore(layer, study$concepts, subset = age > 55, n_patterns = 1)
  expect_identical(rownames(found$units), colnames(counts))
  layer[1, 1] <- counts[1, 1] <- NA
  expect_equal(fit(layer, na.action = na.omit), fit(counts, na.action = na.omit))
})

test_that("times and ordered factors compute as they do in R", {
  table <- data.frame(
    weeks = as.difftime(study$concepts$age / 2, units = "weeks"),
    days = as.difftime(3.5 * study$concepts$age + codes - 2, units = "days"),
    seen = as.Date("2020-01-01") + round(study$concepts$weight),
    grade = ordered(codes, labels = c("low", "mid", "high"))
  )
  formulas <- c(
    ~ I(weeks > 30), ~ I(weeks > days), ~ splines::ns(weeks, knots = 30), ~ I(seen > "2020-03-10"),
    ~ I(grade >= "mid")
  )
  for (formula in formulas) {
    expected <- summary(lm(update(formula, output ~ .), cbind(table, output)))$r.squared
    expect_equal(icon_fit(output, formula, table)$rsquared[[1]], expected, info = deparse1(formula))
  }
  expected <- cor(output, log(as.double(table$days)))^2
  expect_equal(icon_fit(output, ~ log(days), table)$rsquared[[1]], expected)
  errors <- icon_subgroups(table, "weeks", "days", "grade", metrics = "mae", n_boot = 0)
  expect_equal(coef(errors)[[1]], mean(abs(as.double(table$weeks - table$days, units = "weeks"))))
})
