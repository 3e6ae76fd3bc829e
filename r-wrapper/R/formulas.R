# R formulas as text for Python. Terms are computed there, after `na_values` and the joining of
# rows, so only what means the same in both languages is let through.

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

# Moves the left-hand side of `outcome ~ terms` to the outcome.
with_response <- function(arguments, outcome, options) {
  formula <- options[["formula"]]
  if (inherits(formula, "formula") && length(formula) == 3L) {
    response <- if (is.name(formula[[2]])) as.character(formula[[2]])
    if (is.null(response) || !(is.null(outcome) || identical(outcome, response))) {
      refuse("The formula's left-hand side must be the outcome's column. Name the outcome once.")
    }
    outcome <- response
    options$formula[[2]] <- NULL
  }
  list(arguments = c(arguments, list(outcome = outcome)), options = options)
}

formula_text <- function(formula) {
  if (length(formula) == 3L) {
    refuse("This formula has a left-hand side. Give only `~ terms`, and name the outcome apart.")
  }
  term_text(formula[[2]], environment(formula))
}

term_text <- function(term, env) {
  # A sum nests once for each term, and R's stack would not hold a thousand levels.
  tail <- character()
  while (is.call(term) && length(term) == 3L && called(term) %in% term_operators) {
    tail <- c(called(term), term_text(term[[3]], env), tail)
    term <- term[[2]]
  }
  head <- if (identical(term, quote(.))) {
    "."
  } else if (!is.call(term)) {
    value_text(term, env)
  } else if (called(term) == "(") {
    paste0("(", term_text(term[[2]], env), ")")
  } else if (called(term) %in% term_operators) {
    paste0(called(term), term_text(term[[2]], env))
  } else if (called(term) == "%in%") {
    nested_text(term, env)
  } else if (called(term) == "|") {
    refuse("A formula has no random effects. Name the column of repeated units with `cluster`.")
  } else if (called(term) %in% names(value_operators)) {
    paste0("I(", value_text(term, env), ")")
  } else {
    value_text(term, env)
  }
  paste(c(head, tail), collapse = " ")
}

# Python would add the right side of `a %in% b` as a term of its own, so R expands it.
nested_text <- function(term, env) {
  labels <- tryCatch(
    labels(stats::terms(stats::as.formula(call("~", term)), keep.order = TRUE)),
    error = function(error) cannot_translate(term)
  )
  texts <- vapply(labels, function(label) term_text(str2lang(label), env), character(1))
  paste0("(", paste(texts, collapse = " + "), ")")
}

value_text <- function(value, env) {
  if (is.name(value)) {
    return(column_text(as.character(value)))
  }
  if (!is.call(value)) {
    return(constant_text(value))
  }
  name <- called(value)
  if (name %in% names(basis_functions)) {
    return(basis_text(value, env))
  }
  known <- name %in% c("(", names(value_operators)) ||
    (name %in% names(value_functions) && length(value) == 2L)
  if (!known) {
    cannot_translate(value)
  }
  parts <- vapply(as.list(value)[-1], value_text, character(1), env)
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

basis_text <- function(call, env) {
  settings <- basis_functions[[called(call)]]
  signature <- function() NULL
  formals(signature) <- stats::setNames(vector("list", 1L + length(settings)), c("x", settings))
  # As in lm(), a setting such as `df = k` is looked up where the formula was written.
  given <- tryCatch(as.list(match.call(signature, call))[-1], error = function(error) NULL)
  values <- tryCatch(lapply(given[-1], eval, env), error = function(error) list(NULL))
  usable <- vapply(values, function(value) is.numeric(value) || is.logical(value), logical(1))
  if (is.null(given[["x"]]) || !all(usable)) {
    cannot_translate(call)
  }
  texts <- vapply(names(values), function(name) {
    text <- toString(vapply(values[[name]], constant_text, character(1)))
    if (name == "knots" || length(values[[name]]) != 1L) paste0("[", text, "]") else text
  }, character(1))
  # The label keeps the user's spelling of poly(x, 2).
  labels <- ifelse(names(texts) == "degree" & called(call) == "poly", "", paste0(names(texts), "="))
  paste0(called(call), "(", toString(c(value_text(given$x, env), paste0(labels, texts))), ")")
}

# The function's name, without `splines::`.
called <- function(call) {
  sub("^(base|splines|stats)::", "", deparse1(call[[1]], backtick = FALSE))
}

column_text <- function(name) {
  if (grepl("`", name, fixed = TRUE)) {
    refuse("A formula cannot name the column '", name, "', which has a backtick. Rename it.")
  }
  # Backticks also keep a column such as `class` or `lambda` from being read as Python's keyword.
  backticked(name)
}

constant_text <- function(value) {
  if (length(value) != 1L || is.na(value) || is.infinite(value)) {
    cannot_translate(value)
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

cannot_translate <- function(value) {
  refuse(
    "Cannot use `", deparse1(value), "` in a formula. Compute it as a column of the concepts; ",
    "`groups` makes one concept of several columns. See ?icon_data for what a formula may hold."
  )
}
