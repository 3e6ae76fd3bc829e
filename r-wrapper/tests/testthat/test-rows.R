# Patients whose ids are the row numbers in another order, so that a wrong join would succeed.
patients <- withr::with_seed(1, {
  data <- data.frame(id = sample(200), age = rnorm(200, 50, 10), bili = rnorm(200))
  data$bili[c(1, 90)] <- NA
  data$site <- factor(rep(letters[1:10], 20))
  data$y <- rbinom(200, 1, plogis(data$age / 10 - 5))
  transform(data, score = age + as.integer(site) + rnorm(200))
})
model <- glm(y ~ age + bili, binomial, patients)
explained <- function(layer, data = patients, ...) {
  icon_fit(layer, ~ age + bili, data = data, ...)$rsquared[[1]]
}

test_that("predict()'s row numbers reach the right patients, whatever `id` and `join` say", {
  both <- list(id = "id", join = "inner")
  for (options in list(NULL, both[1], both[2], both)) {
    expect_warning(found <- do.call(explained, c(list(predict(model)), options)), "row numbers")
    expect_equal(found, 1)
  }
  sorted <- patients[order(patients$age), ]
  expect_equal(suppressWarnings(explained(predict(model), sorted, id = "id", join = "inner")), 1)
})

test_that("row numbers that may be another table's are refused, and the advice gives the truth", {
  renumbered <- `rownames<-`(patients[order(patients$age), ], NULL)
  for (id in list(NULL, "id")) {
    error <- expect_error(explained(predict(model), renumbered, id = id), "row numbers")
    expect_match(conditionMessage(error), "newdata = concepts", fixed = TRUE)
    expect_no_match(conditionMessage(error), "inner")
    again <- unname(predict(model, newdata = renumbered))
    expect_equal(explained(again, renumbered, id = id, na.action = na.omit), 1)
  }
})

test_that("row numbers of a renumbered table are refused, unless they are said to be real", {
  renumbered <- predict(update(model, data = `rownames<-`(subset(patients, age > 45), NULL)))
  numbered <- transform(patients, id = 1:200)
  for (case in list(list(numbered, id = "id"), list(na.omit(patients)))) {
    run <- function(...) do.call(explained, c(list(renumbered), case, ...))
    expect_error(run(), "newdata = concepts", class = "icon_input_error")
    expect_error(run(join = "inner"), "as_is = \"layer\"", class = "icon_input_error")
    expect_lt(suppressWarnings(run(join = "inner", as_is = "layer")), 0.5)
  }
})

test_that("names that are truly ids are joined as ids", {
  named <- stats::setNames(predict(model), patients$id[-c(1, 90)])
  expect_equal(suppressWarnings(explained(named, id = "id", join = "inner")), 1)
  numbered <- transform(patients, id = 1:200)
  some <- predict(model)[c(TRUE, TRUE, FALSE)]
  expect_equal(suppressWarnings(explained(some, numbered, id = "id", join = "inner")), 1)
  older <- subset(patients, age > 45)
  expect_equal(suppressWarnings(explained(predict(model), older, join = "inner")), 1)
})

test_that("a split's row numbers are no sign of another order, and a sorted table's are", {
  split <- na.omit(patients)[c(150:101, 3:60), ]
  expect_no_warning(expect_equal(explained(predict(model, split), tibble::as_tibble(split[-1])), 1))
  whole <- `rownames<-`(na.omit(patients)[-1], NULL)
  sorted <- predict(model, whole[order(whole$age), ])
  expect_error(explained(sorted, whole), "row numbers", class = "icon_input_error")
  expect_equal(explained(sorted, whole, as_is = "layer"), 1)
})

test_that("a mixed model's values, named by group, are taken in order, unless the order differs", {
  values <- fitted(nlme::lme(score ~ age, patients, ~ 1 | site))
  for (id in list(NULL, "id")) {
    expect_no_warning(fit <- icon_fit(values, ~ age + site, patients, id = id))
    expect_equal(fit$rsquared[[1]], 1)
  }
  sorted <- patients[order(patients$site), ]
  expect_error(icon_fit(values, ~ age + site, sorted), "another order", class = "icon_input_error")
})

test_that("`subset` picks the same rows of every input, as in lm()", {
  expected <- summary(lm(score ~ age + bili, patients, subset = y == 1 & bili > -1))$r.squared
  ids <- paste0("p", patients$id)
  path <- withr::local_tempfile(fileext = ".csv")
  write.csv(data.frame(key = ids, score = patients$score)[200:1, ], path, row.names = FALSE)
  layers <- list(
    patients$score, matrix(patients$score), patients["score"],
    stats::setNames(patients$score, ids)[200:1], path
  )
  keyed <- cbind(patients, key = ids)
  for (layer in layers) {
    fit <- icon_fit(layer, ~ age + bili, keyed, id = "key", subset = y == 1 & bili > -1)
    expect_equal(fit$rsquared[[1]], expected)
  }
  rows <- with(patients, which(y == 1 & bili > -1))
  expect_equal(explained(patients$score, subset = rev(rows)), expected)
  expect_equal(explained(patients$score, subset = -setdiff(1:200, rows)), expected)
  fit <- icon_fit(patients$score, patients["age"], patients$bili, subset = rows)
  expect_equal(fit$rsquared[[1]], expected)
  expect_error(explained(patients$score, subset = age > 500), "keeps no row")
  expect_error(explained(patients$score, subset = c(1, 1:100)), "each once")
})

test_that("`na.action` covers the layers too, and a message counts rows from 1", {
  layer <- replace(patients$score, 7, NA)
  expect_error(explained(layer), "row 7\\b.*na.omit", class = "icon_input_error")
  expect_error(explained(layer, subset = 5:200), "row 7\\b", class = "icon_input_error")
  expected <- summary(lm(layer ~ age + bili, patients))$r.squared
  expect_equal(explained(layer, na.action = na.omit), expected)
  expect_equal(explained(layer, na.action = "na.exclude"), expected)
  expect_error(explained(patients$score, na.action = na.fail), "bili", class = "icon_input_error")
  expect_error(explained(layer, na.action = na.pass), "na.omit", class = "icon_input_error")
})

test_that("`subset` reaches the gradients, and the named columns of a file", {
  layer <- with(patients, cbind(a = score, b = age + y, c = y - score / 9))
  gradients <- layer[200:1, ] - 40
  rows <- patients$age > 45
  cavs <- function(layer, gradients, data, ...) {
    coef(icon_compare(layer, ~y, data, gradients = gradients, methods = "cav_signal", ...))
  }
  expected <- cavs(layer[rows, ], gradients[rows, ], patients[rows, ])
  expect_equal(cavs(unname(layer), unname(gradients), patients, subset = rows), expected)

  path <- withr::local_tempfile(fileext = ".parquet")
  arrow::write_parquet(as.data.frame(layer), path)
  eraser <- icon_erase(path, patients, "y", subset = rows)
  expected <- predict(icon_erase(layer[rows, ], patients[rows, ], "y"), layer)
  expect_equal(predict(eraser, layer[, 3:1]), expected[, 3:1])
})
