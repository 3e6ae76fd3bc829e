people <- withr::with_seed(1, data.frame(age = rnorm(600), key = sprintf("p%03d", 600:1)))
marked <- 41:60
layer <- withr::with_seed(2, {
  layer <- matrix(rnorm(600 * 30), 600)
  layer[, 10] <- layer[, 10] + people$age
  layer[marked, -10] <- layer[marked, -10] + rep(3 * rnorm(29), each = 20)
  layer
})

test_that("rows and columns count from 1, in the fields and in the summary", {
  found <- icon_explore(layer, ~age, people, n_patterns = 3, seed = 1)
  expect_identical(found$repeating, "pattern_1")
  expect_setequal(found$top_rows$pattern_1, as.character(marked))
  expect_identical(rownames(found$patterns), rownames(people))
  expect_identical(which.max(found$units[, "age"]), 10L)
  expect_output(print(found), paste0(toString(found$top_rows$pattern_1[1:3]), ".*age +10 \\("))
  expect_identical(coef(found), found$shares)
  expect_identical(glance(found)$n.repeating, 1L)
  expect_setequal(ggplot2::layer_data(ggplot2::autoplot(found))$xmax, found$shares)
})

test_that("rows keep their numbers under `subset`, and go by `id` if there is one", {
  top <- function(...) icon_explore(layer, ~age, people, n_patterns = 3, ...)$top_rows$pattern_1
  expect_setequal(as.integer(top(subset = -(1:30))), marked)
  expect_setequal(top(id = "key", subset = -(1:30)), people$key[marked])
})

test_that("predictions may be given as values", {
  output <- people$age + rowMeans(layer)
  by_value <- icon_explore(layer, ~age, people, prediction = output, n_patterns = 2, seed = 1)
  by_name <- update(by_value, data = cbind(people, output), prediction = "output")
  expect_identical(tidy(by_value), tidy(by_name))
})
