# Every call to Python goes through call_python().

state <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  check_reticulate(utils::packageVersion("reticulate"))
}

check_reticulate <- function(version) {
  if (version < "1.41") {
    signal_error(
      "icon_setup_error",
      "iconstats needs reticulate 1.41 or later to work with NumPy 2, but found ", format(version),
      ". Run install.packages(\"reticulate\") and restart R."
    )
  }
}

# Returns the function that answers a request. Python starts here, on first use, so that saved
# results print and plot without it.
server <- function() {
  embedded <- getOption("iconstats.embedded")
  if (!is.null(embedded)) {
    return(embedded)
  }
  if (is.null(state$serve)) {
    state$serve <- tryCatch(
      with_installed_python(reticulate::import("icon_stats.rbridge._service")$serve),
      error = function(error) {
        python <- if (reticulate::py_available()) paste(" in", reticulate::py_config()$python)
        signal_error(
          "icon_setup_error",
          "Could not load the Python package icon_stats", python, ".\n",
          "Run icon_install() with the path of its clone or its git URL, then restart R; or set ",
          "RETICULATE_PYTHON to a Python that has it.\nCause: ", conditionMessage(error)
        )
      }
    )
  }
  state$serve
}

# A function, or a method `of` a result. A NULL argument gets Python's default. With `random`, a
# seed from R's generator goes along, for Python to use when it is given none.
call_python <- function(operation, arguments, random = FALSE, call = sys.call(sys.parent()),
                        of = NULL) {
  force(call)
  for (name in names(Filter(function(x) inherits(x, "formula"), arguments))) {
    refuse(
      "`", name, "` cannot be a formula. Name columns as text, such as \"age\". A formula picks ",
      "the concepts of a layer, as in icon_fit(layers, age ~ sex + site, data = cohort)."
    )
  }
  places <- backticked(names(arguments))[seq_along(arguments)]
  request <- list(
    version = wire_version,
    operation = operation,
    arguments = with_text(
      list(type = "list", items = unname(Map(encode, arguments, places))),
      "names", as.character(names(arguments)), "the arguments' names"
    )
  )
  if (!is.null(of)) {
    request$owner <- encode(of, "the result")
  }
  if (isTRUE(getOption("knitr.in.progress"))) {
    request$quiet <- "yes"
  }
  response <- NULL
  generator <- get0(".Random.seed", globalenv(), inherits = FALSE)
  on.exit(if (!isTRUE(response[["drew"]])) restore_generator(generator))
  if (random && is.null(arguments[["seed"]])) {
    request$seed <- as.character(sample.int(.Machine$integer.max, 1L))
  }
  response <- lapply(server()(request), decode)

  for (text in response$warnings) {
    warning(warningCondition(text, class = "icon_warning", call = call))
  }
  if (!is.null(response[["error"]])) {
    signal_error(response$error$class, response$error$message, call = call)
  }
  response[["value"]]
}

# A method of the Python result behind an R one.
call_method <- function(result, method, arguments = list()) {
  call_python(method, arguments, call = sys.call(sys.parent()), of = result)
}

# Only Python knows whether it needs the seed, so an unused one is put back afterwards.
restore_generator <- function(generator) {
  home <- globalenv()
  if (!is.null(generator)) {
    home[[".Random.seed"]] <- generator
  } else if (exists(".Random.seed", home, inherits = FALSE)) {
    rm(".Random.seed", envir = home)
  }
}

backticked <- function(names) {
  paste0("`", names, "`")
}

signal_error <- function(class, ..., call = NULL) {
  stop(errorCondition(paste0(...), class = unique(c(class, "icon_error")), call = call))
}

refuse <- function(...) {
  signal_error("icon_input_error", ...)
}

need_package <- function(package, purpose) {
  if (!requireNamespace(package, quietly = TRUE)) {
    signal_error(
      "icon_setup_error",
      purpose, " needs the package ", package, ". Run install.packages(\"", package, "\")."
    )
  }
}
