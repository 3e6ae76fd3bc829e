study <- cohort()
concepts <- transform(
  study$concepts,
  years = round(age), code = as.integer(site), body.mass = replace(weight, 1:3, NA),
  lambda = weight^2
)
concepts[["gr\u00f6\u00dfe (cm)"]] <- sqrt(1:300)

test_that("a formula spans what it spans in lm()", {
  bs <- splines::bs
  ns <- splines::ns
  k <- 5
  cutoff <- 68
  outside <- cos(1:300)
  halved <- function(x) x / 2
  formulas <- c(
    ~ age + site,
    ~ factor(code) * sex,
    ~ (age + sex + site)^2 - age:sex,
    ~ site / age,
    ~ sex + weight %in% sex,
    ~ log(weight) %in% site,
    ~ years + (age + weight) %in% (sex + site),
    ~ body.mass + lambda,
    ~ log(age) + sqrt(weight) + scale(lambda) + log1p(years),
    ~ age + I(age^2) + I(-weight^2 / 3),
    ~ I(body.mass > 70) + I(age > 55 & weight < 70 | !sex) + (site == "Bern"),
    ~ I(2 * years %% 7) + I(years %/% 10),
    ~ I((age > 60) + sex) + I(sex - (weight > 68)),
    ~ poly(age, 3),
    ~ bs(years, df = k) + splines::bs(weight, knots = c(60, 70), degree = 2),
    ~ ns(years, 4) + splines::ns(weight, knots = 68),
    ~ cut(age, 3) + relevel(site, "Oslo") + ifelse(weight > 70, "heavy", "light"),
    ~ I(weight > cutoff) + log(age, 2) + outside,
    ~ poly(age, weight, degree = 2) * sex,
    ~ (cbind(age, weight) + I(years^2) + site)^2,
    ~ interaction(site, sex) + halved(body.mass),
    reformulate("`gr\u00f6\u00dfe (cm)`")
  )
  for (formula in formulas) {
    fit <- icon_fit(study$layers$output, concepts, formula = formula)
    model <- lm(as.formula(call("~", quote(study$layers$output), formula[[2]])), concepts)
    label <- deparse1(formula)
    expect_equal(fit$rsquared[[1]], summary(model)$r.squared, tolerance = 1e-9, label = label)
    expect_identical(nobs(fit), nobs(model), label = label)
    expect_identical(nrow(coef(fit)), length(labels(terms(formula))), label = label)
  }
})

test_that("terms keep R's labels, and a left-hand side is the outcome", {
  formula <- age ~ factor(code) + body.mass + poly(years, 2)
  fit <- icon_fit(study$layers, concepts, formula = formula)
  expect_setequal(rownames(coef(fit)), c("age", "factor(code)", "body.mass", "poly(years, 2)"))
  expect_identical(fit$outcome, "age")
  dotted <- icon_fit(study$layers, study$concepts, formula = ~ . - weight)
  expect_setequal(rownames(coef(dotted)), c("age", "sex", "site"))
})

test_that("a formula of a thousand terms is translated", {
  names <- paste0("x", 1:1000)
  expect_identical(formula_text(reformulate(names)), paste(backticked(names), collapse = " + "))
})

test_that("a term that R computes has R's label, and sees `na_values`", {
  coded <- transform(concepts, weight = replace(weight, 1:10, -9))
  fit <- icon_fit(study$layers, log(age) ~ cut(weight, 3) + site, coded, na_values = -9)
  expect_setequal(rownames(coef(fit)), c("log(age)", "cut(weight, 3)", "site"))
  expect_identical(fit$outcome, "log(age)")
  model <- lm(study$layers$output ~ log(age) + cut(replace(weight, 1:10, NA), 3) + site, concepts)
  expect_equal(fit$rsquared[["output"]], summary(model)$r.squared)
})

test_that("icon_validate() computes R's terms again on its own rows", {
  limit <- "Bern"
  fit <- icon_fit(study$layers, age ~ I(site == limit), study$concepts)
  limit <- "Oslo"
  checked <- icon_validate(fit, study$data, "predicted", curved = FALSE)
  expected <- anova(lm(predicted ~ age + I(site == "Bern"), study$data))
  expect_equal(checked$partial_r2$frame$statistic, expected$`F value`[2])
})

test_that("what no model could mean is refused", {
  refused <- function(formula, pattern, ...) {
    expect_error(
      icon_fit(study$layers, concepts, ..., formula = formula), pattern,
      class = "icon_input_error"
    )
  }
  refused(~ cutt(age, 3), "Cannot compute `cutt\\(age, 3\\)`")
  refused(~ range(age), "a value for each of the table's 300 rows")
  refused(~ site + wieght, "Did you mean 'weight'")
  refused(~ site + offset(age), "no place")
  refused(~ age + (1 | site), "`cluster`")
  refused(cbind(age, weight) ~ site, "left-hand side")
  refused(age ~ site, "outcome once", outcome = "sex")
})
