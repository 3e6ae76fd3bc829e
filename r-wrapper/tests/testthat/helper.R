# Without Python these tests fail and do not skip: the package can do nothing without it.

wire <- function() reticulate::import("icon_stats.rbridge._wire", convert = FALSE)

to_python <- function(x) wire()$decode(encode(x, "`x`"))

from_python <- function(object) decode(reticulate::py_to_r(wire()$encode(object)))

# Evaluates Python code that gives plain values, with `x` as Python received it.
in_python <- function(code, x = NULL, convert = TRUE) {
  run <- reticulate::py_eval(
    paste0("lambda x, np=__import__('numpy'), pd=__import__('pandas'): ", code),
    convert = convert
  )
  run(to_python(x))
}

# A model's layers, where the output leans on the site and the weight only follows the age.
cohort <- function(n = 300) {
  withr::with_seed(1, {
    data <- data.frame(
      age = rnorm(n, 60, 8),
      sex = rep(c(TRUE, FALSE), length.out = n),
      site = factor(sample(c("Bern", "Graz", "Oslo"), n, TRUE))
    )
    data$weight <- 0.3 * data$age + rnorm(n, 50, 8)
    output <- data$age + 4 * as.integer(data$site) + rnorm(n, 0, 3)
    hidden <- outer(data$age / 8, rnorm(6)) + outer(as.integer(data$site), rnorm(6)) + rnorm(6 * n)
    list(
      layers = list(hidden = hidden, output = output),
      concepts = data,
      data = cbind(data, predicted = output - 8)
    )
  })
}

# The least-squares R-squared that ICON's raw shares add up to.
mean_r_squared <- function(layer, formula, data) {
  data$response <- scale(layer)
  model <- lm(update(formula, response ~ .), data)
  1 - sum(residuals(model)^2) / sum(data$response^2)
}

# A classifier's risks, which lean on the site, and a time to an event that follows them.
clinic <- function(n = 600) {
  withr::with_seed(1, {
    data <- data.frame(site = factor(sample(c("Bern", "Graz"), n, TRUE)), age = rnorm(n, 60, 8))
    data$ill <- rbinom(n, 1, 0.25 + 0.35 * (data$site == "Graz"))
    data$risk <- plogis(data$ill + 2 * (data$site == "Graz") - 1.5 + rnorm(n))
    data$months <- ceiling(rexp(n, data$risk / 10))
    data$died <- rbinom(n, 1, 0.7)
    data
  })
}
