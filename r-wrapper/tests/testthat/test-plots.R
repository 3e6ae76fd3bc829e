study <- cohort()
fit <- icon_fit(study$layers, study$concepts, "age", n_boot = 100, seed = 1)

test_that("bars have each share's width, the input at the bottom, and reach 100%", {
  bars <- ggplot2::layer_data(ggplot2::autoplot(fit, top = 2))
  hidden <- bars[bars$y == 1, ]
  widths <- (hidden$xmax - hidden$xmin)[order(hidden$xmin)]
  shares <- coef(fit)[, "hidden"]
  pooled <- sum(shares[c("sex", "weight")])
  expect_equal(widths, unname(c(shares[c("age", "site")], pooled, fit$unexplained["hidden"])))
  expect_equal(as.vector(tapply(bars$xmax, bars$y, max)), c(1, 1))
})

test_that("intervals are drawn where confint() puts them", {
  figure <- ggplot2::autoplot(fit, "intervals", layers = "output", top = 1, level = 0.8)
  line <- ggplot2::layer_data(figure, 2)
  expect_equal(c(line$xmin, line$xmax), unname(confint(fit, level = 0.8)["output:age", ]))
  expect_error(plot(fit, layers = "last"), "no layer 'last'", class = "icon_input_error")
  expect_error(plot(fit, colour = "red"), "colour", class = "icon_input_error")
})

test_that("every kind of result draws without a warning, untested concepts included", {
  withr::local_pdf(NULL)
  results <- list(
    fit,
    icon_compare(study$layers, study$concepts, methods = c("icon", "partial_r2")),
    icon_ood_test(head(study$data, 100), "age", "predicted", c("site", "sex")),
    icon_partial_r2_test(study$data, "age", "predicted", c("site", "sex")),
    icon_validate(fit, head(study$data, 100), "predicted")
  )
  for (result in results) {
    expect_no_warning(expect_s3_class(plot(result), "ggplot"))
  }
  points <- ggplot2::layer_data(ggplot2::autoplot(results[[4]]), 2)
  expect_setequal(points$x, results[[4]]$frame$partial_r2)
})

test_that("the legend has a key for a status that no concept has", {
  withr::local_pdf(NULL)
  figure <- ggplot2::autoplot(icon_partial_r2_test(study$data, "age", "predicted", "site"))
  drawn <- grid::grid.force(ggplot2::ggplotGrob(figure))
  legend <- grid::grid.ls(grid::getGrob(drawn, "guide-box-bottom", grep = TRUE), print = FALSE)
  expect_length(grep("points", legend$name), 2L)
})

test_that("any other figure of Python's comes as a picture", {
  withr::local_pdf(NULL)
  found <- icon_explore(study$layers$hidden, study$concepts, n_patterns = 2, seed = 1)
  picture <- function(...) plot(found, type = "rows", ...)$layers[[1]]$geom_params$raster
  expect_gt(length(unique(c(picture(color = "site")))), 10)
  expect_false(identical(picture(color = "site"), picture(color = "age")))
  expect_error(picture(colour = "site"), "colour", class = "icon_input_error")
})
