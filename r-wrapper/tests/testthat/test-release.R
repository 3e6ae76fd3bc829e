# What earlier releases saved. The fixtures are never made again.
releases <- lapply(c(first = "cd0c251", second = "50aea5c"), function(commit) {
  readRDS(test_path("fixtures", paste0("release-", commit, ".rds")))
})
released <- releases$second

test_that("every released function takes its released arguments in their places", {
  for (name in names(released$formals)) {
    before <- released$formals[[name]]
    now <- names(formals(getExportedValue("iconstats", name)))
    placed <- before[cumsum(before == "...") == 0L]
    expect_equal(now[seq_along(placed)], placed, info = name)
    expect_true(all(before %in% now), info = name)
  }
})

test_that("every kind of saved result prints, tidies and plots, with its numbers", {
  withr::local_pdf(NULL)
  for (release in releases) {
    for (name in names(release$results)) {
      result <- release$results[[name]]
      before <- release$tidy[[name]]
      now <- as.data.frame(tidy(result))
      kept <- if (name == "audit") c("term", "verdict") else names(before)
      expect_equal(now[kept], before[kept], info = name)
      expect_identical(glance(result)$nobs[1], min(nobs(result)), info = name)
      expect_output(print(result), "site")
      expect_no_warning(expect_s3_class(plot(result), "ggplot"))
    }
  }
})

test_that("Python opens each whole: every table and number that R held comes back", {
  for (release in releases) {
    for (name in names(release$results)) {
      before <- release$results[[name]]
      now <- call_method(before, "read")
      expect_identical(class(now), class(before))
      held <- Filter(function(x) is.numeric(x) || is.data.frame(x), unclass(before))
      for (part in names(held)) {
        # A sentence may be spelt anew.
        is_table <- is.data.frame(held[[part]])
        kept <- if (is_table) setdiff(names(held[[part]]), c("verdict", "detail", "reason"))
        same <- function(x) if (is_table) x[kept] else x
        expect_equal(same(now[[part]]), same(held[[part]]), info = paste(name, part))
      }
    }
  }
})

test_that("saved results go on working", {
  saved <- released$results
  expect_equal(confint(saved$fit, level = 0.8), released$confint)
  expect_equal(predict(saved$eraser, released$layer), released$erased)
  again <- icon_validate(saved$fit, released$people, "risk", reweight = TRUE)
  expect_setequal(tidy(again)$term, released$tidy$validation$term)

  path <- withr::local_tempfile(fileext = ".html")
  checks <- unname(saved[c("ood", "partial", "validation")])
  icon_report(saved$fit, path, comparison = saved$comparison, checks = checks, title = "Fit")
  expect_match(readLines(path, warn = FALSE), "<title>Fit", all = FALSE)
  icon_report(saved$audit, path, repair = saved$erasure, title = "Audit")
  expect_match(readLines(path, warn = FALSE), "<title>Audit", all = FALSE)
})
