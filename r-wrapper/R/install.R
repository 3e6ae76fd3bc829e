#' Install the Python side
#'
#' iconstats computes nothing itself: it calls the Python package icon_stats, which
#' `icon_install()` installs. Run it again to upgrade. `icon_available()` starts Python and tells
#' whether the package loads.
#'
#' If the computer has Python 3.11 or later, the package goes into a virtual environment named
#' `"r-iconstats"`. If it has none, reticulate downloads one and manages the environment, through
#' [reticulate::py_require()]. Either way iconstats then uses what was installed, also in a folder
#' that has a `.venv` of its own. To use another Python, set the variable `RETICULATE_PYTHON` or
#' call [reticulate::use_python()] first.
#'
#' icon_stats is not on PyPI, so its bare name is refused: whatever answers to that name there is
#' someone else's code.
#'
#' @param source The folder of a clone of the icon_stats repository, or its git URL. A URL may end
#'   in `@` and a tag or commit.
#' @param python The Python, 3.11 or later, to make the environment from. By default reticulate
#'   looks for one. With an R from conda, use the Python of the same conda environment.
#' @return `icon_install()` returns the path of the environment's Python, invisibly, or `NULL`
#'   where reticulate manages it. `icon_available()` returns `TRUE` or `FALSE`.
#' @examples
#' \dontrun{
#' icon_install("~/icon_stats")
#' }
#' icon_available()
#' @export
icon_install <- function(source, python = NULL) {
  requirement <- pip_requirement(source)
  started <- reticulate::py_available()
  interpreter <- NULL
  if (reticulate::virtualenv_exists(python_environment) || create_environment(python)) {
    interpreter <- pip_install(requirement)
  } else {
    record_requirement(requirement)
    # Starting Python is what downloads it.
    if (!started) server()
  }
  message("Installed icon_stats.", if (started) " Restart R to use it.")
  invisible(interpreter)
}

#' @rdname icon_install
#' @export
icon_available <- function() {
  tryCatch(is.function(server()), icon_setup_error = function(error) FALSE)
}

python_environment <- "r-iconstats"

# Whether it could be made. Debian's Python cannot make one without the package python3-venv.
create_environment <- function(python) {
  create <- function(python) {
    reticulate::virtualenv_create(python_environment, python = python, packages = FALSE)
    TRUE
  }
  if (!is.null(python)) {
    return(create(python))
  }
  python <- reticulate::virtualenv_starter(">=3.11")
  !is.null(python) && tryCatch(create(python), error = function(error) {
    unlink(file.path(reticulate::virtualenv_root(), python_environment), recursive = TRUE)
    FALSE
  })
}

pip_install <- function(requirement) {
  interpreter <- reticulate::virtualenv_python(python_environment)
  pip <- function(...) {
    if (system2(interpreter, c("-m", "pip", "install", ..., shQuote(requirement))) != 0L) {
      signal_error("icon_setup_error", "pip could not install ", requirement, ": see its output.")
    }
  }
  pip()
  # pip keeps an installed copy from git that has the same version number.
  pip("--quiet", "--force-reinstall", "--no-deps")
  interpreter
}

requirement_file <- function() {
  file.path(tools::R_user_dir("iconstats"), "python", "requirement.txt")
}

record_requirement <- function(requirement) {
  home <- dirname(requirement_file())
  unlink(home, recursive = TRUE)
  dir.create(home, recursive = TRUE)
  if (dir.exists(requirement)) {
    # reticulate rebuilds its environment from time to time, when the clone may have gone. It knows
    # an environment by its requirements, so an upgrade needs a new path.
    copy <- tempfile("source", home)
    dir.create(copy)
    parts <- c("pyproject.toml", "README.md", "LICENSE", "icon_stats", "r-wrapper")
    file.copy(file.path(requirement, parts), copy, recursive = TRUE)
    requirement <- normalizePath(copy)
  }
  writeLines(requirement, requirement_file())
}

# Evaluates `start`, which starts Python, with what icon_install() made. reticulate would prefer a
# .venv in the working folder to a mere suggestion.
with_installed_python <- function(start) {
  if (reticulate::py_available() || nzchar(Sys.getenv("RETICULATE_PYTHON"))) {
    return(start)
  }
  if (reticulate::virtualenv_exists(python_environment)) {
    # The warning that the user has required another Python comes before that choice is replaced.
    tryCatch(reticulate::use_virtualenv(python_environment, required = TRUE), warning = identity)
  } else if (file.exists(requirement_file())) {
    reticulate::py_require(readLines(requirement_file()), python_version = ">=3.11")
    if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
      Sys.setenv(RETICULATE_USE_MANAGED_VENV = "yes")
      on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
    }
  }
  start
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
