# Terms that R computes, because Python lacks their functions or variables. Each becomes a column
# of the table, named by its label; one of several columns becomes a block of columns.

# The arguments `formula`, as Python's text, and `outcome`, from a left-hand side.
translated <- function(formula, arguments, scope, as_columns) {
  if (is_name(formula) && !as_columns) {
    sides <- regmatches(formula, regexec("^\\s*`?([^~`]*[^~` ])`?\\s*~(.*)$", formula))[[1]]
    if (!length(sides)) {
      return(list())
    }
    return(list(formula = sides[3], outcome = one_outcome(sides[2], arguments[["outcome"]])))
  }
  if (!inherits(formula, "formula")) {
    refuse("`formula` must be a formula, such as age ~ sex + site.")
  }
  scope$env <- environment(formula)
  vector <- !is.null(arguments[["outcome"]]) && !is_name(arguments[["outcome"]])
  scope$names <- c(names(scope$table), if (vector) "outcome")
  terms <- formula[[length(formula)]]
  # update() leaves a dot on the left of a formula that had nothing there.
  response <- if (length(formula) == 3L && !identical(formula[[2]], quote(.))) formula[[2]]
  changes <- list()
  if (!is.null(response)) {
    several <- as_columns && is.call(response) && called(response) == "cbind"
    names <- if (several) label_names(response, scope) else response_name(response, scope)
    changes$outcome <- one_outcome(names, arguments[["outcome"]])
  }
  outcome <- unlist(lapply(c(changes["outcome"], arguments["outcome"]), column_names, scope$table))
  # Python's dot would take in the new columns, and its powers would cross a block with itself.
  others <- c(scope$response, not_concepts(arguments))
  written_out <- function() without_dot(terms, setdiff(names(scope$table), others))
  if (as_columns) {
    columns <- term_columns(written_out(), scope)
    for (role in roles) {
      for (name in intersect(columns, not_concepts(arguments[role]))) {
        refuse(
          "Column '", name, "' is a term of the formula and also `", role, "`, and cannot be both.",
          if (role == "cluster") {
            " To test it, name another column as `cluster`, such as the person, or leave that out."
          }
        )
      }
    }
    kept <- c(columns, outcome)
    scope$replaced <- c(scope$replaced, setdiff(names(scope$table), kept))
    return(changes)
  }
  changes$formula <- term_text(terms, scope)
  if (length(scope$columns)) {
    as_text <- if (length(scope$blocks)) expanded_text else term_text
    changes$formula <- as_text(written_out(), scope)
  }
  changes
}

# Computes every term, and returns the names of those that the table had already.
term_columns <- function(terms, scope) {
  if (is.null(scope$table)) {
    refuse("Here a formula needs the concepts as a data frame. Read them with icon_read_table().")
  }
  unlist(lapply(lapply(term_labels(terms), str2lang), function(term) {
    if (is.call(term) && called(term) %in% c(":", "|")) {
      refuse(
        "An audit tests columns, so `", deparse1(term), "` cannot be a term. interaction() makes ",
        "one factor of several, and `cluster` names repeated units."
      )
    }
    if (is.name(term) && !is_foreign(as.character(term), scope)) {
      return(pick(as.character(term), names(scope$table), "column"))
    }
    computed_text(term, scope)
    NULL
  }))
}

one_outcome <- function(response, outcome) {
  if (!is.null(outcome) && !identical(outcome, response)) {
    refuse("The formula's left-hand side and `outcome` differ. Name the outcome once.")
  }
  response
}

# The outcomes in cbind(edema, mass) ~ site.
label_names <- function(response, scope) {
  pick(vapply(as.list(response)[-1], term_label, character(1)), names(scope$table), "column")
}

response_name <- function(response, scope) {
  if (is.name(response) && !is_foreign(as.character(response), scope)) {
    return(as.character(response))
  }
  value <- evaluate_term(response, scope)
  scope$response <- all.vars(response)
  columns <- add_columns(value, term_label(response), response, scope)
  if (inherits(value, "Surv")) {
    scope$times <- columns
    return(NULL)
  }
  if (length(columns) > 1L) {
    refuse(
      "The formula's left-hand side must be the outcome, one column or Surv(time, status). The ",
      "layers go in `activations`."
    )
  }
  columns
}

# Whether a name stands for something that Python will not find as one column.
is_foreign <- function(name, scope) {
  if (is.null(scope$table)) {
    return(FALSE)
  }
  if (name %in% scope$names) {
    return(NCOL(.subset2(scope$table, name)) > 1L)
  }
  value <- get0(name, scope$env)
  !is.null(value) && !is.function(value)
}

computed_text <- function(term, scope) {
  label <- term_label(term)
  if (is.call(term) && called(term) %in% c("offset", "cluster", "strata", "frailty", "Error")) {
    refuse(
      "A formula has no place for `", label, "`. Name repeated units with `cluster`, and write ",
      "anything else as a plain term."
    )
  }
  columns <- if (label %in% names(scope$columns)) label else scope$blocks[[label]]
  if (is.null(columns)) {
    columns <- add_columns(evaluate_term(term, scope), label, term, scope)
  }
  text <- paste(backticked(columns), collapse = " + ")
  if (length(columns) > 1L) paste0("(", text, ")") else text
}

term_label <- function(term) {
  gsub("`", "", deparse1(term), fixed = TRUE)
}

evaluate_term <- function(term, scope) {
  if (is.null(scope$table)) {
    refuse(
      "R has to compute `", deparse1(term), "`, and so needs the concepts as a data frame. Read ",
      "them into R first."
    )
  }
  term <- c(scope$fitted_terms[[term_label(term)]], list(term))[[1]]
  variables <- all.vars(term)
  columns <- intersect(variables, names(scope$table))
  values <- lapply(stats::setNames(nm = columns), function(name) {
    x <- .subset2(scope$table, name)
    codes <- missing_codes(scope$na_values, name)
    if (!is.null(value_labels(x))) {
      return(`attributes<-`(bare_codes(x, codes), attributes(x)))
    }
    if (length(codes) && is.null(dim(x))) x[is_code(x, codes)] <- NA
    x
  })
  for (name in setdiff(variables, columns)) {
    value <- get0(name, scope$env)
    if (is.atomic(value) && NROW(value) < nrow(scope$table)) scope$constants[[name]] <- value
  }
  # R has no logarithm or polynomial of a time, so that is taken of its number.
  is_time <- vapply(values, inherits, logical(1), c("difftime", "Date", "POSIXt"))
  numbers <- replace(values, is_time, lapply(values[is_time], as.double))
  tryCatch(eval(term, values, scope$env), error = function(error) {
    cannot <- function(...) {
      refuse("Cannot compute `", deparse1(term), "`: ", conditionMessage(error))
    }
    if (any(is_time)) tryCatch(eval(term, numbers, scope$env), error = cannot) else cannot()
  })
}

# Returns the names of the columns.
add_columns <- function(value, label, term, scope) {
  n <- nrow(scope$table)
  if (is.null(n)) {
    refuse("`", label, "` needs the table as a data frame. Read it into R first.")
  }
  if (inherits(value, "Surv") && !attr(value, "type") %in% c("right", "mright")) {
    refuse("`", label, "` must be a right-censored time, as Surv(time, status) gives.")
  }
  if (NROW(value) != n || !(is.atomic(value) || inherits(value, "POSIXlt"))) {
    refuse(
      "`", label, "` must give a value for each of the table's ", n, " rows, but is of class '",
      class(value)[1], "' and has length ", NROW(value), "."
    )
  }
  # As for predict(), a basis keeps its knots and centres on other rows.
  scope$terms[[label]] <- if (is.call(term)) stats::makepredictcall(value, term) else term
  if (NCOL(value) == 1L) {
    if (!is.null(value_labels(value)) && is.name(term)) {
      value <- labelled_column(value, label, FALSE, list(), scope)
    }
    scope$columns[[label]] <- if (is.character(value)) factor(value) else value
    return(label)
  }
  parts <- if (inherits(value, "Surv")) c("time", "status") else seq_len(ncol(value))
  columns <- paste0(label, "[", parts, "]")
  scope$columns[columns] <- lapply(seq_along(columns), function(j) unclass(value)[, j])
  scope$blocks[[label]] <- columns
  scope$states <- c(scope$states, attr(value, "states"))
  scope$replaced <- c(scope$replaced, label)
  columns
}

without_dot <- function(formula, names) {
  names <- names[nzchar(names)]
  if (!"." %in% all.names(formula) || !length(names)) {
    return(formula)
  }
  sum <- Reduce(function(left, right) call("+", left, right), lapply(names, as.name))
  alone <- is.name(formula) || (called(formula) == "~" && is.name(formula[[length(formula)]]))
  do.call(substitute, list(formula, list(. = if (alone) sum else call("(", sum))))
}

# A table with the terms that R computed for a result, as far as it has their variables.
with_computed <- function(table, result, na_values, env) {
  computed <- result[["computed"]]
  scope <- new_scope(table, list(na_values = if (is.null(na_values)) computed$codes else na_values))
  scope$env <- list2env(as.list(computed$constants), parent = env)
  known <- c(names(scope$table), names(computed$constants))
  for (label in names(Filter(function(term) all(all.vars(term) %in% known), computed$terms))) {
    term <- computed$terms[[label]]
    add_columns(evaluate_term(term, scope), label, term, scope)
  }
  for (name in setdiff(names(scope$columns), names(table))) {
    table[[name]] <- scope$columns[[name]]
  }
  table
}
