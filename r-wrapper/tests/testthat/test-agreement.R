# R's own functions as an independent check of the numbers.
study <- cohort()
people <- study$concepts
output <- study$layers$output
patients <- clinic()
Surv <- survival::Surv # nolint: object_name_linter.
same <- function(found, expected) {
  testthat::expect_equal(unname(found), unname(expected), tolerance = 1e-10)
}

test_that("a direct share is the variance of lm()'s term, less its squared standard error", {
  model <- lm(output ~ age + site + weight, people)
  terms <- apply(predict(model, type = "terms"), 2, var) / var(output)
  fit <- icon_fit(output, ~ age + site + weight, people)
  same(coef(update(fit, adjust = FALSE), of = "direct")[, 1], terms)
  age <- coef(summary(model))["age", ]
  same(fit$direct["age", ], (age[[1]]^2 - age[[2]]^2) * var(people$age) / var(output))
})

test_that("weights give lm()'s R-squared and sums of squares, however they are given", {
  people$w <- 1 + people$sex + (people$age > 65)
  model <- lm(output ~ site + age, people, weights = w)
  squares <- anova(model)$`Sum Sq`
  fit <- icon_fit(output, people[c("site", "age", "w")], weights = w, given = c("site", "age"))
  same(fit$importance_raw[, 1], squares[1:2] / sum(squares))
  same(coef(update(fit, weights = "w")), coef(fit))
  for (fit in list(
    icon_fit(output, ~ site + age, people, weights = 2 * w, subset = weight > 60),
    icon_fit(output, ~ site + age, people, weights = people$w, subset = weight > 60)
  )) {
    same(fit$rsquared, summary(update(model, subset = weight > 60))$r.squared)
  }
})

test_that("scale = FALSE is rda()'s default, and `given` its Condition()", {
  hidden <- study$layers$hidden
  fit <- icon_fit(hidden, ~ age + site, people, scale = FALSE, given = "site")
  expected <- vegan::RsquareAdj(vegan::rda(hidden ~ age + site, people))
  same(c(fit$rsquared, fit$rsquared_adj), unlist(expected))
  partial <- vegan::rda(hidden ~ age + Condition(site), people)
  same(fit$importance_raw[, 1], c(partial$CCA$tot.chi, partial$pCCA$tot.chi) / partial$tot.chi)
})

test_that("a curved concept is a natural spline", {
  fit <- icon_fit(output, ~ age + site, people, curved = TRUE)
  same(fit$rsquared, summary(lm(output ~ splines::ns(age, 4) + site, people))$r.squared)
})

test_that("mice's imputations are each fitted, and averaged", {
  people$weight[1:40] <- people$site[31:60] <- NA
  imputed <- mice::mice(people, m = 3, maxit = 2, seed = 1, printFlag = FALSE)
  fit <- icon_fit(output, age ~ site + cut(weight, c(0, 68, Inf)), imputed, subset = sex)
  each <- with(imputed, lm(output ~ age + site + cut(weight, c(0, 68, Inf)), subset = sex))
  same(fit$rsquared, mean(vapply(each$analyses, function(model) summary(model)$r.squared, 0)))
  expect_identical(nobs(fit), 150L)
  expect_error(icon_compare(output, imputed), "Only icon_fit", class = "icon_input_error")
})

test_that("an AUC is pROC's, and a calibration slope glm()'s", {
  auc <- function(rows) as.double(pROC::auc(rows$ill, rows$risk, direction = "<", quiet = TRUE))
  slope <- function(rows) coef(glm(ill ~ qlogis(risk), binomial, rows, epsilon = 1e-14))[[2]]
  parts <- c(list(patients), split(patients, patients$site))
  found <- function(metric) {
    coef(icon_subgroups(patients, "ill", "risk", "site", metrics = metric, n_boot = 0))
  }
  same(found("auc"), vapply(parts, auc, 0))
  expect_equal(unname(found("calibration_slope")), unname(vapply(parts, slope, 0)))
  test <- icon_ood_test(patients, "ill", "risk", "site", metric = "auc", reweight = TRUE)
  same(tidy(test)$error_control, auc(patients))
})

test_that("a concordance is survival's, with weights too", {
  expected <- function(rows, w = rep(1, nrow(rows))) {
    survival::concordance(Surv(months, died) ~ risk, rows, weights = w, reverse = TRUE)$concordance
  }
  found <- icon_subgroups(patients, Surv(months, died), "risk", "site", n_boot = 0)
  same(coef(found), vapply(c(list(patients), split(patients, patients$site)), expected, 0))
  test <- icon_ood_test(patients, "months", "risk", "site", event = "died", reweight = TRUE)
  rows <- subset(test$rows$site, set == "ood")
  same(tidy(test)$error_ood, expected(patients[rows$row, ], rows$weight))

  fit <- icon_fit(qlogis(patients$risk), Surv(months, died) ~ site, patients)
  expect_identical(fit$outcome, "Surv(months, died)")
  validation <- icon_validate(fit, patients, "risk", reweight = TRUE)
  same(coef(validation$ood), coef(test))
  for (result in list(found, validation)) {
    expect_identical(result$outcome, "Surv(months, died)")
  }
})

test_that("balancing weights remove the correlation", {
  shuffled <- patients[600:1, ]
  weights <- icon_balance_weights(shuffled, "ill", "site")
  expect_equal(coef(lm(ill ~ site, shuffled, weights = weights))[[2]], 0, tolerance = 1e-3)
  expect_equal(mean(weights), 1)
})

test_that("subgroups take weights, all rows alone, and a horizon with competing events", {
  withr::local_pdf(NULL)
  patients$w <- 1 + (patients$age > 60)
  found <- icon_subgroups(patients, "ill", "risk", metrics = "ppv", weights = w)
  same(coef(found), with(subset(patients, risk > 0.5), weighted.mean(ill, w)))
  expect_no_warning(plot(found))
  expect_s3_class(plot(icon_subgroups(patients, "ill", "risk", "site"), type = "roc"), "ggplot")

  patients$end <- factor(patients$died * (2 - patients$ill), 0:2, c("none", "cancer", "other"))
  found <- icon_subgroups(
    patients, Surv(months, end), "risk",
    positive = "cancer", horizon = 12, metrics = "observed_expected"
  )
  incidence <- summary(survival::survfit(Surv(months, end) ~ 1, patients), times = 12)$pstate[2]
  same(coef(found), incidence / mean(patients$risk))
})
