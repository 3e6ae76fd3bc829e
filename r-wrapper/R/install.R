#' Install the Python side
#'
#' iconstats computes nothing itself: it calls the Python package icon_stats. `icon_install()`
#' puts that package in a virtual environment named `"r-iconstats"`, which iconstats uses unless
#' you have chosen another Python, for instance with the variable `RETICULATE_PYTHON`. Run it again
#' to upgrade. `icon_available()` starts Python and tells whether the package loads.
#'
#' icon_stats is not on PyPI, so its bare name is refused: whatever answers to that name there is
#' someone else's code.
#'
#' @param source The folder of a clone of the icon_stats repository, or its git URL. A URL may end
#'   in `@` and a tag or commit.
#' @param python The Python, 3.11 or later, to make the environment from. By default reticulate
#'   looks for one. With an R from conda, use the Python of the same conda environment.
#' @return `icon_install()` returns the path of the environment's Python, invisibly.
#'   `icon_available()` returns `TRUE` or `FALSE`.
#' @examples
#' \dontrun{
#' icon_install("~/icon_stats")
#' }
#' icon_available()
#' @export
icon_install <- function(source, python = NULL) {
  requirement <- pip_requirement(source)
  if (!reticulate::virtualenv_exists(python_environment)) {
    if (is.null(python)) {
      python <- reticulate::virtualenv_starter(">=3.11")
    }
    if (is.null(python)) {
      signal_error(
        "icon_setup_error",
        "Found no Python 3.11 or later. Give its path as `python`, or get one with ",
        "reticulate::install_python()."
      )
    }
    reticulate::virtualenv_create(python_environment, python = python, packages = FALSE)
  }
  interpreter <- reticulate::virtualenv_python(python_environment)
  pip <- function(...) {
    if (system2(interpreter, c("-m", "pip", "install", ..., shQuote(requirement))) != 0L) {
      signal_error("icon_setup_error", "pip could not install ", requirement, ": see its output.")
    }
  }
  pip()
  # pip keeps an installed copy from git that has the same version number.
  pip("--quiet", "--force-reinstall", "--no-deps")
  message("Installed icon_stats.", if (reticulate::py_available()) " Restart R to use it.")
  invisible(interpreter)
}

#' @rdname icon_install
#' @export
icon_available <- function() {
  tryCatch(is.function(server()), icon_setup_error = function(error) FALSE)
}

pip_requirement <- function(source) {
  if (!is.character(source) || length(source) != 1L || is.na(source)) {
    refuse("`source` must be one folder or one git URL.")
  }
  if (grepl("^(git[+])?(https?|ssh|file|git)://", source)) {
    return(paste0("git+", sub("^git[+]", "", source)))
  }
  if (grepl("^[[:alnum:]_.-]+@[[:alnum:].-]+:", source)) {
    return(paste0("git+ssh://", sub(":", "/", source, fixed = TRUE)))
  }
  if (!all(file.exists(file.path(source, c("pyproject.toml", "icon_stats"))))) {
    refuse(
      "'", source, "' is neither a clone of icon_stats nor a git URL. Give the folder that holds ",
      "pyproject.toml. The package is not on PyPI, so it cannot be installed by name."
    )
  }
  # An absolute path, which pip cannot take for a name.
  normalizePath(source)
}
