patients <- clinic()
layer <- withr::with_seed(2, qlogis(patients$risk) + matrix(rnorm(600 * 8), 600))
audit <- icon_audit(
  layer, ill ~ site + cut(age, 3), patients,
  prediction = patients$risk, subset = -(1:50), n_boot = 50, n_perm = 19, n_patterns = 2, seed = 1
)

test_that("a formula and `subset` give the audit of those columns and rows", {
  table <- data.frame(patients[c("site", "ill")], cut(patients$age, 3), risk = patients$risk)
  names(table)[3] <- "cut(age, 3)"
  plain <- icon_audit(
    layer[-(1:50), ], table[-(1:50), ], "ill",
    prediction = "risk", n_boot = 50, n_perm = 19, n_patterns = 2, seed = 1
  )
  expect_equal(tidy(audit), tidy(plain))
  expect_identical(audit$exploration$top_rows, plain$exploration$top_rows)
  expect_identical(audit$evidence["site", "kind"], "performance_depends")
  expect_error(update(audit, ~ site * age), "interaction", class = "icon_input_error")
})

test_that("tidy() has a few of broom's columns, and `of` picks the measure", {
  expect_named(
    tidy(audit), c("term", "estimate", "conf.low", "conf.high", "p.value", "status", "verdict")
  )
  for (of in c("size", "harm", "direct")) {
    expected <- audit$evidence[paste0(of, c("", "_lower", "_upper"))]
    found <- cbind(coef(audit, of = of), confint(audit, of = of))
    expect_equal(unname(found), unname(as.matrix(expected)))
  }
  expect_identical(coef(audit), coef(audit, of = "size"))
  expect_error(tidy(audit, of = "effect"), "no measure 'effect'", class = "icon_input_error")
})

test_that("`effects` are lm()'s coefficients, and glance() has pROC's AUC", {
  found <- icon_audit(NULL, ill ~ site, patients, prediction = "risk", n_boot = 0)
  effect <- tidy(found, of = "effects")
  expected <- coef(lm(qlogis(risk) ~ ill + relevel(site, effect$reference), patients))[[3]]
  expect_equal(effect$estimate, expected)
  overall <- glance(found)
  expect_identical(overall[c("metric", "passed")], tibble::tibble(metric = "AUC", passed = FALSE))
  expect_equal(overall$performance, as.double(pROC::auc(patients$ill, patients$risk, quiet = TRUE)))
})

test_that("an audit has its parts, its figures and its report", {
  withr::local_pdf(NULL)
  expect_s3_class(audit$subgroups, "icon_subgroups")
  expect_identical(glance(audit)$nobs, 550L)
  expect_output(print(audit), "site")
  points <- function(...) ggplot2::layer_data(figure <- plot(audit, ...), length(figure$layers))$x
  expect_setequal(expect_no_warning(points()), c(audit$evidence$size, audit$evidence$harm))
  expect_setequal(points(type = "effects"), audit$effects$estimate)
  path <- icon_report(audit, withr::local_tempfile(fileext = ".html"), title = "Pneumonia")
  expect_match(paste(readLines(path, warn = FALSE), collapse = ""), "Pneumonia")
})

test_that("several labels and a score are audited", {
  withr::local_pdf(NULL)
  patients$chance <- plogis(patients$died + cos(1:600))
  risks <- c(ill = "risk", died = "chance")
  both <- icon_audit(NULL, cbind(ill, died) ~ site + age, patients, prediction = risks, n_boot = 0)
  named <- icon_audit(
    NULL, patients[c("site", "age", "ill", "died")], c("ill", "died"),
    prediction = cbind(ill = patients$risk, died = patients$chance), n_boot = 0
  )
  expect_equal(tidy(named), tidy(both))
  concerns <- subset(tidy(both), status == "concern")
  expect_identical(c(concerns$label, concerns$term), c("ill", "site"))
  auc <- function(name) c(pROC::auc(patients[[name]], patients[[risks[name]]], quiet = TRUE))
  expect_equal(glance(both)$performance, unname(vapply(glance(both)$label, auc, 0)))
  expect_in("ill:site", rownames(confint(both)))
  expect_equal(tidy(icon_of_label(both, "ill")), subset(tidy(both), label == "ill")[-1])

  scored <- icon_audit(NULL, ~ site + age, patients, score = "risk", n_boot = 0)
  expect_identical(scored$evidence["site", "kind"], "uneven")
  expect_equal(glance(scored)$performance, mean(patients$risk))
  for (result in list(both, both$subgroups, scored)) expect_no_warning(plot(result))
  expect_no_warning(plot(both, type = "effects"))
})

test_that("an audit has its rows in this session, and in a file only if asked", {
  patients$key <- paste0("MRN", 90000 + 1:600)
  found <- icon_audit(
    layer, ill ~ site + age, patients,
    prediction = "risk", id = "key", n_boot = 0, n_perm = 0, n_patterns = 2
  )
  gc()
  expect_in(found$exploration$top_rows$pattern_1, patients$key)
  expect_named(found$validation$ood$rows, c("site", "age"), ignore.order = TRUE)

  has_rows <- function(x) {
    if (is.raw(x)) {
      path <- withr::local_tempfile()
      writeBin(x, path)
      return(has_file_rows(path))
    }
    is_list <- is.list(x) && !is.data.frame(x)
    if (is_list) any(vapply(x, has_rows, logical(1))) else NROW(x) == 600 || any(grepl("MRN9", x))
  }
  has_file_rows <- function(path) {
    members <- utils::unzip(path, exdir = withr::local_tempdir())
    any(lengths(lapply(members, function(file) grepRaw("MRN9", readBin(file, "raw", 1e7)))) > 0)
  }
  saved <- unserialize(serialize(found, NULL))
  expect_false(has_rows(saved))
  expect_null(saved$exploration$top_rows)
  expect_identical(tidy(saved), tidy(found))
  expect_false(has_file_rows(icon_save(found, withr::local_tempfile())))
  whole <- icon_save(found, withr::local_tempfile(), rows = TRUE)
  expect_true(has_file_rows(whole))
  expect_identical(icon_load(whole)$exploration$top_rows, found$exploration$top_rows)

  held <- length(session_rows)
  rm(found)
  gc()
  expect_lt(length(session_rows), held)
})

test_that("a survival model's predictions are audited without layers", {
  Surv <- survival::Surv # nolint: object_name_linter.
  found <- icon_audit(NULL, Surv(months, died) ~ site, patients, prediction = "risk", n_boot = 0)
  columns <- patients[c("months", "died", "site", "risk")]
  plain <- icon_audit(NULL, columns, "months", event = "died", prediction = "risk", n_boot = 0)
  expect_identical(found$metric, "concordance")
  expect_identical(found$outcome, "Surv(months, died)")
  expect_no_match(capture.output(print(found)), "[time]", fixed = TRUE)
  expect_equal(tidy(found, of = "harm"), tidy(plain, of = "harm"))
  expect_identical(nobs(update(plain, subset = months > 2)), sum(patients$months > 2))
})

test_that("a term cannot also be the cluster, the prediction or the id", {
  patients$key <- paste0("p", 1:600)
  run <- function(formula, ...) icon_audit(NULL, formula, patients, prediction = "risk", ...)
  expect_error(run(ill ~ site + age, cluster = "site"), "also `cluster`", class = "icon_error")
  expect_error(run(ill ~ site + risk), "also `prediction`", class = "icon_input_error")
  expect_error(run(ill ~ site + key, id = "key"), "also `id`", class = "icon_input_error")
})
