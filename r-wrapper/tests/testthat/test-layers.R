flowers <- iris[c(150:101, 1:100), ]
flowers$wide <- flowers$Sepal.Width > 3
flowers$Petal.Width[3] <- NA

test_that("a linear model's layers are its model matrix and its linear predictor", {
  model <- glm(wide ~ Species + poly(Sepal.Length, 2) + Petal.Width, binomial, flowers)
  layers <- icon_layers(model, flowers[1:60, ])
  expect_equal(layers$output[, 1], predict(model, flowers[1:60, ]))
  expect_equal(cbind(1, layers$input) %*% coef(model), layers$output)
  fit <- icon_fit(layers, ~Petal.Length, flowers[60:1, ], na.action = na.omit)
  expect_identical(nobs(fit), 59L)
})

test_that("a network's output, through its link, is what predict() gives", {
  set.seed(1)
  rows <- flowers[-3, ]
  softmax <- function(x) exp(x) / rowSums(exp(x))
  train <- function(...) nnet::nnet(..., data = rows, size = 3, decay = 0.1, trace = FALSE)
  cases <- list(
    list(train(factor(wide) ~ Species + Petal.Width), stats::plogis),
    list(train(Species ~ Petal.Width + Sepal.Width, skip = TRUE), softmax),
    list(train(Sepal.Length ~ Petal.Width, linout = TRUE), identity)
  )
  for (case in cases) {
    layers <- icon_layers(case[[1]], rows)
    expect_identical(dim(layers$hidden), c(149L, 3L))
    expect_equal(case[[2]](layers$output), predict(case[[1]], rows), tolerance = 1e-5)
  }
  model <- nnet::multinom(Species ~ Sepal.Width, rows, trace = FALSE)
  expect_equal(softmax(icon_layers(model, rows)$output), predict(model, rows, "probs"))
})

test_that("principal components with scale = FALSE explain what their input does", {
  layers <- icon_layers(prcomp(iris[1:4]), iris)
  expect_equal(layers$components, prcomp(iris[1:4])$x)
  fit <- icon_fit(layers, iris["Species"], scale = FALSE)
  expect_equal(fit$rsquared[["components"]], fit$rsquared[["input"]])
})

test_that("an unknown model, or no rows, is refused with what to do", {
  expect_error(icon_layers(loess(mpg ~ wt, mtcars), mtcars), "predict", class = "icon_input_error")
  expect_error(icon_layers(lm(mpg ~ wt, mtcars)), "newdata", class = "icon_input_error")
})

test_that("a gam's layers are its bases and its linear predictor", {
  model <- mgcv::gam(Sepal.Length ~ s(Petal.Width) + Species, data = flowers)
  layers <- icon_layers(model, flowers)
  expect_equal(c(layers$output), c(unname(predict(model, flowers))))
  expect_equal(cbind(1, layers$input) %*% coef(model), layers$output)
  expect_identical(which(is.na(layers$output)), 3L)
})

test_that("a Cox model's output is its log hazard ratio, with no trace of its strata", {
  strata <- survival::strata
  patients <- survival::lung
  model <- survival::coxph(
    survival::Surv(time, status) ~ poly(age, 2) + factor(ph.ecog) + strata(sex), patients
  )
  layers <- icon_layers(model, patients[-(2:3)])
  expect_identical(colnames(layers$input), names(coef(model)))
  expect_identical(which(is.na(layers$output)), which(is.na(patients$ph.ecog)))
  expect_lt(sd(layers$output - layers$input %*% coef(model), na.rm = TRUE), 1e-12)
})

test_that("principal components are a layer, and distances are not", {
  expected <- vegan::RsquareAdj(vegan::rda(iris[1:4] ~ Species, iris))$r.squared
  for (components in list(prcomp(iris[1:4]), list(pca = princomp(iris[1:4])))) {
    expect_equal(icon_fit(components, iris[5])$rsquared[[1]], expected)
  }
  expect_error(icon_fit(prcomp(iris[1:4], retx = FALSE), iris[5]), "no scores")
  expect_error(icon_fit(dist(iris[1:4]), iris[5]), "between 150 rows", class = "icon_input_error")
})
