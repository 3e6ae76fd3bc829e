# Loads the R package from its source into an embedded R. It stands in for installing, which
# would need reticulate and a library to write to.
function(source) {
  package <- new.env(parent = asNamespace("stats"))
  for (file in list.files(file.path(source, "R"), "[.]R$", full.names = TRUE)) {
    sys.source(file, package, keep.source = FALSE)
  }
  namespace <- parseNamespaceFile(basename(source), dirname(source))

  register <- function(generic, class, home) {
    force(generic)
    method <- package[[paste(generic, class, sep = ".")]]
    if (is.na(home)) {
      return(registerS3method(generic, class, method, envir = package))
    }
    on_load <- function(...) registerS3method(generic, class, method, envir = asNamespace(home))
    setHook(packageEvent(home, "onLoad"), on_load)
    if (isNamespaceLoaded(home)) on_load()
  }
  methods <- namespace$S3methods
  borrowed <- c("tidy", "glance")
  homes <- ifelse(methods[, 1] %in% borrowed, "generics", methods[, 4])
  Map(register, methods[, 1], methods[, 2], homes)

  package$try_encode <- function(boxed, where) package$or_refusal(package$encode(boxed[[1]], where))

  package$try_prepared <- function(arguments, place, as_columns) {
    tryCatch(
      c(package$prepared(arguments, place, NULL, as_columns), if (as_columns) list(formula = NULL)),
      icon_error = conditionMessage
    )
  }

  package$attach_exports <- function(serve) {
    # An installed copy of the package reads this option too.
    options(iconstats.embedded = serve)
    exports <- mget(setdiff(namespace$exports, borrowed), package)
    if (requireNamespace("generics", quietly = TRUE)) {
      exports[borrowed] <- mget(borrowed, asNamespace("generics"))
    }
    if (!"iconstats" %in% search()) {
      attach(exports, name = "iconstats", warn.conflicts = FALSE)
    }
    NULL
  }
  package
}
