study <- cohort()
layers <- study$layers
people <- study$concepts

test_that("every keyword of Python is a formal argument in R, with Python's default", {
  # inspect_table() and PyTorch are not in R, whose model is a function of the layer.
  absent <- list(
    report = "associations", transform = "layer", validate = c("concepts", "formula"),
    erasure_test = c("layer", "output", "pool", "ids", "batch_size", "token_mask", "forward")
  )
  only_python <- c("capture", "inspect_table", "list_layers", "total_variation", "voxel_map")
  package <- reticulate::import("icon_stats", convert = FALSE)
  public <- grep("^[a-z]", reticulate::py_to_r(package$`__all__`), value = TRUE)
  describe <- reticulate::py_eval(paste(
    "lambda *functions: {",
    "  n: p.default if isinstance(p.default, str | int | float) else None",
    "  for f in functions[::-1] for n, p in __import__('inspect').signature(f).parameters.items()",
    "  if p.kind != p.VAR_KEYWORD and n != 'self'}"
  ))
  expected <- lapply(stats::setNames(nm = setdiff(public, only_python)), function(name) {
    describe(package[[name]])
  })
  expected$validate <- describe(package$validate, package$ood_test)
  expected$report <- describe(package$IconResults$report, package$Audit$report)
  expected$transform <- describe(package$Eraser$transform)
  for (name in names(expected)) {
    found <- formals(if (name == "transform") predict.icon_eraser else paste0("icon_", name))
    wanted <- expected[[name]][setdiff(names(expected[[name]]), absent[[name]])]
    expect_identical(setdiff(names(wanted), names(found)), character(), info = name)
    wanted <- Filter(Negate(is.null), wanted)
    expect_equal(as.list(found)[names(wanted)], wanted, info = name)
    own <- c("...", "data", "formula", "subset", "na.action", "fit", "object", "newdata")
    extra <- setdiff(names(found), c(names(expected[[name]]), own))
    expect_identical(extra, character(), info = name)
  }
})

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
  coded <- data.frame(scanner = rep_len(1:6, 300))
  expect_warning(icon_fit(layers, coded), "categorical = \"scanner\"", fixed = TRUE)
  expect_error(icon_fit(layers, people, adjust = "no"), "TRUE or FALSE")
})
