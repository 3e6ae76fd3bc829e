# Every call to Python goes through call_python().

state <- new.env(parent = emptyenv())
python_environment <- "r-iconstats"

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
    if (!reticulate::py_available() && reticulate::virtualenv_exists(python_environment)) {
      reticulate::use_virtualenv(python_environment, required = FALSE)
    }
    state$serve <- tryCatch(
      reticulate::import("icon_stats.rbridge._service")$serve,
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

# Only the arguments that the user gave are sent, so Python owns every default. With `random`,
# a seed from R's generator goes along, for Python to use when it is given none.
call_python <- function(operation, arguments, options = list(), random = FALSE) {
  caller <- sys.call(sys.parent())
  check_options(options, names(arguments))
  arguments <- Filter(Negate(is.null), c(arguments, options))
  for (name in setdiff(names(arguments), "formula")) {
    if (inherits(arguments[[name]], "formula")) {
      refuse(
        "`", name, "` cannot be a formula. Name columns as text, such as \"age\". icon_fit() and ",
        "icon_compare() take a formula by name, as in `formula = age ~ sex + site`."
      )
    }
  }
  request <- list(
    version = wire_version,
    operation = operation,
    # These include the arguments that are NULL, which may be misspelt too.
    given = encode(as.character(names(options)), "the arguments' names"),
    arguments = with_text(
      list(type = "list", items = unname(Map(encode, arguments, backticked(names(arguments))))),
      "names", names(arguments), "the arguments' names"
    )
  )
  if (random && is.null(arguments[["seed"]])) {
    request$seed <- as.character(sample.int(.Machine$integer.max, 1L))
  }
  response <- lapply(server()(request), decode)

  for (text in response$warnings) {
    warning(warningCondition(text, class = "icon_warning", call = caller))
  }
  if (!is.null(response[["error"]])) {
    signal_error(response$error$class, response$error$message, call = caller)
  }
  response[["value"]]
}

check_options <- function(options, taken) {
  labels <- names(options)
  if (length(options) && (is.null(labels) || !all(nzchar(labels)))) {
    refuse("The arguments after `", taken[length(taken)], "` need names, such as `id = \"eid\"`.")
  }
  if (anyDuplicated(labels)) {
    refuse("The argument `", labels[anyDuplicated(labels)], "` was given twice.")
  }
}

# For methods, whose generic would let `...` swallow a misspelt argument.
check_no_dots <- function(...) {
  if (...length()) {
    labels <- ...names()
    labels <- labels[!is.na(labels) & nzchar(labels)]
    if (length(labels)) {
      refuse("There is no argument '", labels[1], "'.")
    }
    refuse("Found more arguments without a name than this method takes.")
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
