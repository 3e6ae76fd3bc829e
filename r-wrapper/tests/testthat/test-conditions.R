study <- cohort()

test_that("Python's errors are classed conditions that name the R call", {
  error <- expect_error(icon_fit(study$layers, study$concepts, "agee"), "Did you mean 'age'")
  expect_s3_class(error, c("icon_input_error", "icon_error", "error", "condition"), exact = TRUE)
  expect_identical(conditionCall(error)[[1]], quote(icon_fit))
  expect_error(call_python("no_such_operation", list(x = 1)), class = "icon_python_error")
})

test_that("Python's warnings are R warnings every time, and stay in the notes", {
  concepts <- transform(study$concepts, weight = replace(weight, 1:120, NA))
  for (time in 1:2) {
    warning <- expect_warning(fit <- icon_fit(study$layers, concepts), class = "icon_warning")
    expect_match(conditionMessage(warning), "120")
  }
  expect_in(conditionMessage(warning), fit$notes)
})

test_that("a misspelt, unnamed or missing argument is an error", {
  refused <- function(call, pattern) expect_error(call, pattern, class = "icon_input_error")
  with_options <- function(...) icon_fit(study$layers, study$concepts, "age", ...)
  refused(with_options(nboot = 100), "Did you mean 'n_boot'")
  refused(with_options(clutser = NULL), "Did you mean 'cluster'")
  refused(with_options(~site), "need names")
  refused(with_options(n_boot = NA), "`n_boot` is or holds NA")
  refused(with_options(n_boot = 100.5), "whole number")
  refused(icon_fit(study$layer_1, study$concepts), "`activations` is NULL")
  refused(icon_fit(unname(study$layers), study$concepts), "need names")
  refused(icon_fit(study$layers, study$concepts, data = study$concepts), "Leave one of them out")
  refused(icon_fit(study$layers), "`concepts` is NULL or was left out")
  refused(with_options(cluster = ~site), "`cluster` cannot be a formula")
  refused(icon_fit(study$layers, study$concepts$site), "must be a data frame")

  fit <- with_options()
  refused(icon_validate(fit, study$data, "predicted", min_sise = 50), "Did you mean 'min_size'")
  refused(icon_balance(study$data, "age", "site", twins = TRUE), "Did you mean 'twin'")
  refused(icon_report(fit, tempfile(), titel = "A"), "Did you mean 'title'")
  refused(tidy(fit, conf.levle = 0.9), "conf.levle")
  refused(confint(fit, alpha = 0.1), "alpha")
})

test_that("an old reticulate and a Python side of another release are named", {
  old <- package_version("1.28")
  expect_error(check_reticulate(old), "1.41 or later", class = "icon_setup_error")
  local_mocked_bindings(wire_version = "0")
  expect_error(icon_load("a"), "one clone", class = "icon_setup_error")
})

test_that("a Python without icon_stats points to icon_install()", {
  local_mocked_bindings(state = new.env())
  local_mocked_bindings(import = function(...) stop("No module"), .package = "reticulate")
  expect_false(icon_available())
  expect_error(icon_load("a"), "icon_install", class = "icon_setup_error")
})

test_that("icon_install() takes a clone or a git URL, and never a name", {
  expect_error(icon_install("icon-stats"), "not on PyPI", class = "icon_input_error")
  expect_identical(pip_requirement("https://a.example/b@v1"), "git+https://a.example/b@v1")
  expect_identical(pip_requirement("git+file:///a"), "git+file:///a")
  expect_identical(pip_requirement("git@a.example:b/c"), "git+ssh://git@a.example/b/c")

  withr::local_dir(withr::local_tempdir())
  dir.create("icon_stats/icon_stats", recursive = TRUE)
  file.create("icon_stats/pyproject.toml")
  expect_identical(pip_requirement("icon_stats"), normalizePath("icon_stats"))
})

test_that("the environment that icon_install() made wins over a .venv in the working folder", {
  python <- reticulate::py_exe()
  withr::local_dir(withr::local_tempdir())
  for (folder in c(".venv", "envs/r-iconstats")) {
    system2(python, c("-m", "venv", "--without-pip", folder))
  }
  withr::local_envvar(
    WORKON_HOME = normalizePath("envs"), RETICULATE_PYTHON = NA, PYTHON_SESSION_INITIALIZED = NA,
    R_SESSION_INITIALIZED = NA
  )
  code <- "cat(iconstats:::with_installed_python(reticulate::py_discover_config())$python)"
  chosen <- system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(code)), stdout = TRUE)
  expect_match(chosen, "envs/r-iconstats", fixed = TRUE)
})
