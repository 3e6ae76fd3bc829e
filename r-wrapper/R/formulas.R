# R formulas as text for Python, which computes the terms that mean the same in both languages.
# The others are left to R (terms.R).

term_operators <- c("+", "-", "*", "/", ":", "^")

# Inside a function's arguments.
value_operators <- c(
  "+" = "+", "-" = "-", "*" = "*", "/" = "/", "^" = "**", "%%" = "%", "%/%" = "//",
  "<" = "<", "<=" = "<=", ">" = ">", ">=" = ">=", "==" = "==", "!=" = "!=", "&" = "&", "|" = "|"
)

# Each takes one argument.
value_functions <- c(
  I = "I", factor = "factor", as.factor = "factor", ordered = "factor", C = "C", scale = "scale",
  log = "log", log2 = "log2", log10 = "log10", exp = "exp", sqrt = "sqrt", abs = "abs",
  log1p = "np.log1p", sin = "np.sin", cos = "np.cos", floor = "np.floor", "!" = "np.logical_not"
)

# The settings that may follow the column, in R's order.
basis_functions <- list(
  bs = c("df", "knots", "degree"), ns = c("df", "knots"), poly = c("degree", "raw")
)

formula_text <- function(formula) {
  if (length(formula) == 3L) {
    refuse("This formula has a left-hand side. Give only `~ terms`, and name the outcome apart.")
  }
  scope <- new_scope(NULL, list())
  scope$env <- environment(formula)
  term_text(formula[[2]], scope)
}

term_text <- function(term, scope) {
  # A sum nests once for each term, and R's stack would not hold a thousand levels.
  tail <- character()
  while (is.call(term) && length(term) == 3L && called(term) %in% term_operators) {
    tail <- c(called(term), term_text(term[[3]], scope), tail)
    term <- term[[2]]
  }
  head <- if (identical(term, quote(.))) {
    "."
  } else if (!is.call(term)) {
    factor_text(term, scope)
  } else if (called(term) == "(") {
    paste0("(", term_text(term[[2]], scope), ")")
  } else if (called(term) %in% term_operators) {
    paste0(called(term), term_text(term[[2]], scope))
  } else if (called(term) == "%in%") {
    # Python would add the right side of `a %in% b` as a term of its own.
    paste0("(", expanded_text(term, scope), ")")
  } else if (called(term) == "|") {
    refuse(
      "A formula has no random effects. For a concept such as the site, write factor(site). ",
      "Name the column of repeated units with `cluster`."
    )
  } else {
    factor_text(term, scope)
  }
  paste(c(head, tail), collapse = " ")
}

term_labels <- function(term) {
  tryCatch(
    labels(stats::terms(stats::as.formula(call("~", term)), keep.order = TRUE)),
    error = function(error) refuse("Cannot read `", deparse1(term), "`: ", conditionMessage(error))
  )
}

# The terms as R expands them, joined by +.
expanded_text <- function(term, scope) {
  texts <- vapply(lapply(term_labels(term), str2lang), term_text, character(1), scope)
  if (length(texts)) paste(texts, collapse = " + ") else "1"
}

# A column, or an expression of columns. A term is a product of these.
factor_text <- function(term, scope) {
  recoded <- is.call(term) && length(term) == 2L && is.name(term[[2]]) &&
    value_functions[called(term)] %in% c("factor", "C")
  if (recoded) {
    scope$factors <- c(scope$factors, as.character(term[[2]]))
  }
  scope$arithmetic <- is.call(term) && !recoded
  compared <- is.call(term) && called(term) %in% names(value_operators)
  tryCatch(
    if (compared) paste0("I(", value_text(term, scope), ")") else value_text(term, scope),
    icon_untranslatable = function(error) computed_text(term, scope)
  )
}

value_text <- function(value, scope) {
  if (is.name(value)) {
    return(column_text(as.character(value), scope))
  }
  if (!is.call(value)) {
    return(constant_text(value))
  }
  name <- called(value)
  if (name %in% names(basis_functions)) {
    return(basis_text(value, scope))
  }
  known <- name %in% c("(", names(value_operators)) ||
    (name %in% names(value_functions) && length(value) == 2L)
  if (!known) {
    cannot_translate()
  }
  parts <- vapply(as.list(value)[-1], value_text, character(1), scope)
  if (name %in% c("&", "|")) {
    # In Python these bind more tightly than a comparison.
    paste0("(", parts, ")", collapse = paste0(" ", name, " "))
  } else if (length(parts) == 2L) {
    # R's %% binds more tightly than * and /, and Python's does not.
    text <- paste(parts[1], value_operators[[name]], parts[2])
    if (startsWith(name, "%")) paste0("(", text, ")") else text
  } else if (name %in% c("+", "-")) {
    paste0(name, parts)
  } else {
    paste0(if (name != "(") value_functions[[name]], "(", parts, ")")
  }
}

basis_text <- function(call, scope) {
  settings <- basis_functions[[called(call)]]
  signature <- function() NULL
  formals(signature) <- stats::setNames(vector("list", 1L + length(settings)), c("x", settings))
  # As in lm(), a setting such as `df = k` is looked up where the formula was written.
  given <- tryCatch(as.list(match.call(signature, call))[-1], error = function(error) NULL)
  values <- tryCatch(lapply(given[-1], eval, scope$env), error = function(error) list(NULL))
  usable <- vapply(values, function(value) is.numeric(value) || is.logical(value), logical(1))
  if (is.null(given[["x"]]) || !all(usable)) {
    cannot_translate()
  }
  texts <- vapply(names(values), function(name) {
    text <- toString(vapply(values[[name]], constant_text, character(1)))
    if (name == "knots" || length(values[[name]]) != 1L) paste0("[", text, "]") else text
  }, character(1))
  # The label keeps the user's spelling of poly(x, 2).
  labels <- ifelse(names(texts) == "degree" & called(call) == "poly", "", paste0(names(texts), "="))
  paste0(called(call), "(", toString(c(value_text(given$x, scope), paste0(labels, texts))), ")")
}

# The function's name, without `splines::`.
called <- function(call) {
  sub("^(base|splines|stats)::", "", deparse1(call[[1]], backtick = FALSE))
}

column_text <- function(name, scope) {
  column <- .subset2(scope$table, name)
  if (is_foreign(name, scope) || (scope$arithmetic && has_own_arithmetic(column))) {
    cannot_translate()
  }
  if (grepl("`", name, fixed = TRUE)) {
    refuse("A formula cannot name the column '", name, "', which has a backtick. Rename it.")
  }
  # Backticks also keep a column such as `class` or `lambda` from being read as Python's keyword.
  backticked(name)
}

# A time has units, an ordered factor an order, and a labelled column reaches Python as a factor.
has_own_arithmetic <- function(column) {
  if (!is.null(value_labels(column))) {
    return(any(value_labels(column) %in% unclass(column)))
  }
  length(setdiff(oldClass(column), c("AsIs", "factor"))) > 0L
}

constant_text <- function(value) {
  if (length(value) != 1L || is.na(value) || is.infinite(value)) {
    cannot_translate()
  }
  if (is.logical(value)) {
    if (value) "True" else "False"
  } else if (is.character(value)) {
    paste0("\"", gsub("([\"\\\\])", "\\\\\\1", value), "\"")
  } else {
    short <- sprintf("%.15g", value)
    if (as.double(short) == value) short else sprintf("%.17g", value)
  }
}

cannot_translate <- function() {
  signal_error("icon_untranslatable", "Python cannot compute this term.")
}
