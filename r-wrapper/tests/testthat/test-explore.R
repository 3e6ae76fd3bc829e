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

test_that("a map has a concept where R's array has it", {
  images <- withr::with_seed(3, array(rnorm(600 * 2 * 5 * 4), c(600, 2, 5, 4)))
  images[, , 4, 2] <- images[, , 4, 2] + people$age
  found <- icon_explore(images, ~age, people, n_patterns = 1, seed = 1)
  expect_equal(c(which(icon_map(found, "age") > 0.2, arr.ind = TRUE)), c(4, 2))
  expect_identical(dim(icon_map(found, "age", channels = 3)), c(2L, 5L))
  expect_s3_class(ggplot2::autoplot(found, "map", name = "age"), "ggplot")
  expect_error(icon_of_label(found, "age"), "another kind", class = "icon_input_error")
})

test_that("leaks are named by R's row numbers or row names", {
  train <- withr::with_seed(4, matrix(rnorm(500 * 64), 500))
  test <- withr::with_seed(5, matrix(rnorm(50 * 64), 50))
  test[7, ] <- train[42, ] + 0.1 * test[7, ]
  found <- icon_find_leaks(train, test, cluster = list(1:500, 499:548))
  expect_equal(unlist(tidy(found)[1, 1:2]), c(test = 7, train = 42))
  expect_output(print(found), "7 +42")
  expect_equal(found$shared, c(499, 500))
  expect_identical(glance(found)$nobs, 50L)
  expect_identical(tidy(icon_load(icon_save(found, withr::local_tempfile()))), tidy(found))
  counts <- icon_load(icon_save(found, withr::local_tempfile(), rows = FALSE))
  expect_identical(c(counts$n_named, nrow(tidy(counts))), c(found$n_named, 0L))
  named <- icon_find_leaks(as.data.frame(train)[-1, ], as.data.frame(test))
  expect_equal(as.integer(tidy(named)[1, 1:2]), c(7, 42))
  expect_s3_class(ggplot2::autoplot(found), "ggplot")
})
