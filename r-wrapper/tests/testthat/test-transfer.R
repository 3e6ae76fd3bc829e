patients <- clinic(1200)
here <- patients[1:700, ]
there <- subset(patients[-(1:700), ], age > 55)

test_that("a transfer's figures are pROC's, and its parts add up to their difference", {
  withr::local_pdf(NULL)
  found <- icon_transfer(here, there, ill ~ site + age, prediction = "risk")
  auc <- function(rows) as.double(pROC::auc(rows$ill, rows$risk, quiet = TRUE))
  figures <- coef(found, of = "performance")
  expect_equal(unname(figures[c("development", "external")]), c(auc(here), auc(there)))
  expect_setequal(tidy(found)$term, c("ill", "site", "age", "rest"))
  expect_equal(sum(coef(found)), auc(there) - auc(here))
  expect_identical(glance(found)$metric, "AUC")
  expect_s3_class(plot(found), "ggplot")
  columns <- c("site", "age", "ill", "risk")
  plain <- icon_transfer(here[columns], there[columns], "ill", prediction = "risk")
  expect_equal(tidy(plain), tidy(found))
  expect_error(update(found, prediction = here$risk), "names a column", class = "icon_input_error")
})

test_that("the external rows get the terms of the development rows", {
  Surv <- survival::Surv # nolint: object_name_linter.
  found <- icon_transfer(here, there, Surv(months, died) ~ scale(age), prediction = "risk")
  scaled <- function(rows) {
    data.frame(rows[c("months", "died", "risk")], age = (rows$age - mean(here$age)) / sd(here$age))
  }
  plain <- icon_transfer(scaled(here), scaled(there), Surv(months, died), prediction = "risk")
  expect_identical(found$outcome, "Surv(months, died)")
  expect_equal(unname(coef(found)), unname(coef(plain)))
})
