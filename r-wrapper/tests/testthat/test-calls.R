study <- cohort()
layers <- study$layers
people <- study$concepts

test_that("the formula and the data may stand where lm() has them", {
  expected <- coef(icon_fit(layers, people, "age", formula = ~ site + sex))
  expect_identical(coef(icon_fit(layers, age ~ site + sex, people)), expected)
  expect_identical(coef(icon_fit(layers, people, age ~ site + sex)), expected)
  expect_identical(coef(icon_fit(layers, data = people, formula = "age ~ site + sex")), expected)
  wrapper <- function(...) icon_fit(layers, ...)
  expect_identical(coef(wrapper(age ~ site + sex, data = people, subset = age > 0)), expected)
})

test_that("update() and formula() work, also inside a function and after saveRDS()", {
  limit <- 68
  fit <- unserialize(serialize(icon_fit(layers, age ~ I(weight > limit), people), NULL))
  other <- 70
  expect_identical(
    coef(update(fit, . ~ . + site + I(weight > other), subset = sex)),
    coef(icon_fit(layers, age ~ I(weight > limit) + site + I(weight > other), people, subset = sex))
  )
  whole <- icon_fit(layers, people, "age")
  expect_equal(formula(whole), age ~ sex + site + weight)
  expect_setequal(rownames(coef(update(whole, ~ . - sex))), c("age", "site", "weight"))
  expect_identical(rownames(coef(update(icon_fit(layers, people[1:2]), . ~ . - sex))), "age")
  test <- icon_partial_r2_test(study$data, "age", "predicted", "site")
  expect_identical(update(test, alpha = 0.01)$alpha, 0.01)
})

test_that("a stored call holds no data, even through do.call()", {
  direct <- icon_fit(layers, age ~ site, people)
  indirect <- do.call(icon_fit, list(layers, age ~ site, people))
  expect_identical(deparse(indirect$call[[1]]), "icon_fit")
  expect_lt(length(serialize(indirect, NULL)), length(serialize(direct, NULL)) + 500)
})

test_that("only a call that draws moves R's generator", {
  moves <- function(call) {
    withr::local_seed(1)
    before <- .Random.seed
    force(call)
    !identical(.Random.seed, before)
  }
  expect_false(moves(icon_fit(layers, people)))
  expect_false(moves(icon_fit(layers, people, n_boot = 100, seed = 1)))
  expect_false(moves(icon_compare(layers, people, methods = "marginal_r2")))
  expect_false(moves(icon_partial_r2_test(study$data, "age", "predicted", "site")))
  expect_false(moves(icon_ood_test(study$data, "age", "predicted", "site", reweight = TRUE)))
  expect_true(moves(icon_fit(layers, people, n_boot = 100)))
})

test_that("messages have R's names and syntax", {
  coded <- transform(people, weight = replace(weight, 1:10, -9999))
  expect_error(icon_fit(layers, coded), "as_is = \"weight\"", fixed = TRUE)
  expect_error(icon_fit(layers, people, adjust = "no"), "TRUE or FALSE")
})
