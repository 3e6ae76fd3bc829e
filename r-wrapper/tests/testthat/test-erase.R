study <- cohort(600)
train <- 1:300
hidden <- study$layers$hidden
people <- study$concepts
eraser <- icon_erase(hidden[train, ], people[train, ], "site")
test <- hidden[-train, ]

test_that("predict() gives the layer back in its own form, without the concept", {
  erased <- predict(eraser, test)
  expect_lt(mean_r_squared(erased, ~site, people[-train, ]), 0.03)
  expect_gt(mean_r_squared(test, ~site, people[-train, ]), 0.1)

  named <- `rownames<-`(test, paste0("p", 1:300))
  expect_equal(predict(eraser, named), `rownames<-`(erased, rownames(named)))
  expect_equal(predict(eraser, Matrix::Matrix(test)), erased)
  table <- function(x) tibble::as_tibble(as.data.frame(x))
  expect_equal(predict(eraser, table(test)), table(erased))
  store <- predict(eraser, test, out = withr::local_tempfile())
  expect_equal(as.matrix(store$layers[[1]]), erased, tolerance = 1e-6)
})

test_that("with labels it subtracts lm()'s fitted effect, on the training rows' basis", {
  eraser <- icon_erase(hidden, ~ poly(age, weight, degree = 2), data = people, subset = train,
                       remove = "poly(age, weight, degree = 2)")
  model <- lm(hidden ~ poly(age, weight, degree = 2), people, subset = train)
  effect <- sweep(predict(model, people[-train, ]), 2, colMeans(hidden[train, ]))
  expect_equal(predict(eraser, test, people[-train, ]), unname(test - effect))
})

test_that("an R function is a model to test, and its errors come back", {
  model <- lm(output ~ ., data.frame(hidden, output = study$layers$output)[train, ])
  run <- function(layer) predict(model, data.frame(layer))
  result <- icon_erasure_test(eraser, run, test, study$layers$output[-train], n_random = 3)
  expect_equal(coef(result)[["output"]], mean(abs(run(predict(eraser, test)) - run(test))))
  expect_equal(tidy(result)$before[2], mean(abs(run(test) - study$layers$output[-train])))
  expect_error(icon_erasure_test(eraser, function(x) stop("no such layer"), test), "no such layer")
  expect_error(icon_erasure_test(eraser, model, test), "function of the layer")
})
