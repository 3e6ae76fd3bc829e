study <- cohort()
fit <- icon_fit(study$layers, study$concepts, "age")

test_that("a fit holds labelled shares that add up to lm()'s R-squared", {
  expect_s3_class(fit, c("icon_fit", "icon_result"), exact = TRUE)
  expect_identical(dimnames(coef(fit)), list(names(study$concepts), c("hidden", "output")))
  expect_equal(colSums(coef(fit)) + fit$unexplained, c(hidden = 1, output = 1))
  expected <- vapply(study$layers, mean_r_squared, 0, ~ age + sex + site + weight, study$concepts)
  expect_equal(colSums(fit$importance_raw), expected, tolerance = 1e-10)
  expect_null(fit$pvalues)
})

test_that("every kind of input gives the same shares", {
  hidden <- study$layers$hidden
  expected <- coef(icon_fit(hidden, study$concepts))
  same <- function(activations = hidden, concepts = study$concepts) {
    expect_equal(coef(icon_fit(activations, concepts)), expected, tolerance = 1e-10)
  }
  same(array(hidden, c(300, 2, 3)))
  same(as.data.frame(hidden), tibble::as_tibble(study$concepts))
  same(arrow::arrow_table(as.data.frame(hidden)), arrow::arrow_table(study$concepts))
  same(concepts = arrow::record_batch(study$concepts))
  same(concepts = as.list(study$concepts))

  folder <- withr::local_tempdir()
  paths <- file.path(folder, c("layer.parquet", "concepts.csv"))
  arrow::write_parquet(as.data.frame(hidden), paths[1])
  write.csv(study$concepts, paths[2])
  same(paths[1], paths[2])
  same(c(layer = paths[1]))
})

test_that("an NA of any type drops its row, and the caller's data is unchanged", {
  concepts <- transform(
    study$concepts,
    visits = rep_len(c(0L, 3L, 11L, 7L), 300) * 1:300,
    region = rep_len(c("EU", "NA", "AS"), 300),
    scanned = as.Date("2020-01-01") + (1:300 * 7) %% 101,
    reads = bit64::as.integer64(2^40 + (1:300)^2)
  )
  for (j in seq_along(concepts)) concepts[j, j] <- NA
  hidden <- study$layers$hidden
  before <- serialize(list(hidden, concepts), NULL)
  gaps <- icon_fit(hidden, concepts)
  expect_identical(serialize(list(hidden, concepts), NULL), before)

  expect_identical(nobs(gaps), 292L)
  plain <- transform(concepts, reads = as.double(reads - 2^40))[-(1:8), ]
  expected <- mean_r_squared(hidden[-(1:8), ], reformulate(names(plain)), plain)
  expect_equal(gaps$rsquared[["layer"]], expected, tolerance = 1e-10)
})

test_that("an NA in an integer layer is an error and not a huge number", {
  counts <- matrix(c(NA, 1:599), 300)
  expect_error(icon_fit(counts, study$concepts), "NaN", class = "icon_input_error")
})

test_that("unused levels take no degrees of freedom, and names keep their accents", {
  concepts <- data.frame(factor(study$concepts$site, c("Oslo", "none", "Graz", "Bern")))
  names(concepts) <- "h\u00f4pital"
  result <- icon_fit(stats::setNames(study$layers[1], "\u5c42"), concepts)
  expect_identical(result$concepts$df, 2L)
  expect_identical(dimnames(coef(result)), list("h\u00f4pital", "\u5c42"))
})

test_that("rows are joined on row names or on an id", {
  ids <- sprintf("sub-%03d", 1:300)
  layers <- study$layers
  rownames(layers$hidden) <- names(layers$output) <- ids
  shuffle <- c(151:300, 150:1)
  by_name <- data.frame(study$concepts, row.names = ids)[shuffle, ]
  expect_equal(coef(icon_fit(layers, by_name, "age")), coef(fit))
  by_id <- tibble::tibble(study$concepts, eid = ids)[shuffle, ]
  expect_equal(coef(icon_fit(layers, by_id, "age", id = "eid")), coef(fit))
  expect_error(icon_fit(layers, by_id[-1, ], id = "eid"), "sub-151", class = "icon_input_error")
})

test_that("row numbers, as fitted() hands them on, are neither a nuisance nor mistaken for ids", {
  numbered <- stats::setNames(study$layers$output, 1:300)
  expected <- unname(coef(fit)[, "output"])
  shares <- function(...) as.vector(coef(icon_fit(numbered, ...)))
  expect_no_warning(expect_equal(shares(study$concepts), expected))
  expect_warning(expect_equal(shares(study$concepts[300:1, ]), expected), "made before")
  expect_equal(shares(cbind(study$concepts, eid = 1000 + 1:300), id = "eid"), expected)
  expect_error(shares(cbind(study$concepts, eid = 300:1), id = "eid"), "only row numbers")
  expect_error(
    icon_fit(as.data.frame(study$layers$hidden), study$concepts[300:1, ]), "another order"
  )
})

test_that("an id that only the sorted concepts have does not settle the order", {
  concepts <- cbind(study$concepts, eid = 1000 + 1:300)[300:1, ]
  hidden <- as.data.frame(study$layers$hidden)
  expect_error(icon_fit(hidden, concepts, id = "eid"), "another order")
  expect_no_warning(icon_fit(cbind(hidden, eid = 1000 + 1:300), concepts, id = "eid"))
})

test_that("options take R's forms", {
  concepts <- transform(study$concepts, site = as.integer(site), weight = replace(weight, 1, -9999))
  for (codes in list(-9999, c(-9999, -999, NA), c(weight = -9999), list(weight = -9999))) {
    result <- icon_fit(
      study$layers, concepts[-1], concepts$age,
      categorical = "site", groups = list(body = c("sex", "weight")), na_values = codes,
      adjust = FALSE, cluster = NULL
    )
    expect_identical(nobs(result), 299L)
  }
  expect_identical(result$concepts[c("site", "body", "outcome"), "df"], c(2L, 2L, 1L))
  expect_identical(coef(result), result$importance_raw)
})

test_that("set.seed() repeats a run, and `seed` overrides it", {
  bounds <- function(...) confint(icon_fit(study$layers$output, study$concepts, n_boot = 100, ...))
  first <- withr::with_seed(1, bounds())
  expect_identical(withr::with_seed(1, bounds()), first)
  expect_false(identical(withr::with_seed(2, bounds()), first))
  expect_identical(withr::with_seed(1, bounds(seed = 5)), withr::with_seed(2, bounds(seed = 5)))
})

test_that("a comparison has a matrix for each method", {
  methods <- c("icon", "marginal_r2")
  comparison <- icon_compare(study$layers, study$concepts, "age", methods = methods, adjust = FALSE)
  expect_identical(dimnames(coef(comparison))[[3]], methods)
  expect_equal(coef(comparison)[, , "icon"], fit$importance_raw)
  expect_equal(
    comparison$importance$marginal_r2["weight", "output"],
    cor(study$layers$output, study$concepts$weight)^2
  )
  expect_identical(tidy(comparison)$estimate, as.vector(coef(comparison)))
  expect_identical(glance(comparison)$n.methods, 2L)
  expect_s3_class(comparison$icon, "icon_fit")
})
