# What only R can read in a table: value labels, survival times, imputations, and terms that call
# R's functions. rpy2 goes through prepared() too.

# The arguments that change, as a list. `place` is the argument that holds the table, and `times`
# the call that made an outcome's Surv object. With `as_columns`, Python gets the formula's terms
# as columns. The attribute "computed" says how to compute R's terms again on other rows.
prepared <- function(arguments, place, times = NULL, as_columns = FALSE) {
  tables <- arguments[[place]]
  imputed <- inherits(tables, "mids")
  tables <- if (imputed) completed_tables(tables) else list(tables)
  parts <- lapply(tables, prepared_table, arguments, place, times, as_columns)
  changes <- parts[[1]]
  if (imputed) {
    changes[[place]] <- lapply(parts, `[[`, place)
    changes$missing <- "multiple"
    if (!identical(c(arguments[["missing"]], "multiple")[1], "multiple")) {
      refuse("The concepts are imputed already. Leave out `missing` and `na.action`.")
    }
  }
  changes
}

prepared_table <- function(table, arguments, place, times, as_columns) {
  scope <- new_scope(table, arguments)
  changes <- with_predictions(arguments, scope)
  outcome <- arguments[["outcome"]]
  if (is_name(outcome) && is.data.frame(table) && inherits(table[[outcome]], "Surv")) {
    times <- as.name(outcome)
    outcome <- table[[outcome]]
  }
  if (inherits(outcome, "Surv")) {
    label <- if (is.null(times)) "survival" else term_label(times)
    scope$times <- add_columns(outcome, label, times, scope)
    scope$response <- all.vars(times)
  } else if (!is.null(value_labels(outcome))) {
    changes$outcome <- outcome_codes(outcome, missing_codes(arguments[["na_values"]], "outcome"))
  } else if (length(column_names(outcome, table)) > 1L) {
    changes$outcome <- as.list(outcome)
  } else if (has_level_na(outcome) && length(outcome) > 1L) {
    changes$outcome <- as_factor(outcome)
  } else if (inherits(outcome, "difftime")) {
    changes$outcome <- as.double(outcome)
  }
  if (!is.null(arguments[["formula"]])) {
    terms <- translated(arguments$formula, arguments, scope, as_columns)
    changes[names(terms)] <- terms
    if (length(terms[["outcome"]]) > 1L) changes$outcome <- as.list(terms$outcome)
  } else if (place == "concepts") {
    scope$replaced <- c(scope$replaced, scope$response)
  }
  if (!is.null(scope$times)) {
    changes <- with_times(changes, arguments, place, scope, as_columns)
  }
  if (length(scope$blocks)) {
    changes$blocks <- scope$blocks
  }
  if (is.data.frame(table)) {
    arguments[names(changes)] <- changes
    changes[[place]] <- crossing_table(scope, arguments, place)
  }
  computed <- list(
    terms = scope$terms, constants = scope$constants, times = scope$times, codes = scope$na_values
  )
  structure(changes, computed = if (length(scope$columns)) computed)
}

# What a formula is evaluated in, and what evaluating it leaves behind.
new_scope <- function(table, arguments) {
  scope <- new.env(parent = emptyenv())
  scope$table <- if (is.data.frame(table)) table
  scope$na_values <- arguments[["na_values"]]
  scope$fitted_terms <- arguments[["fitted_terms"]]
  scope$columns <- scope$blocks <- scope$terms <- scope$constants <- list()
  scope
}

# Predictions that are given as values become columns: one for a vector, one for each class of a
# matrix.
with_predictions <- function(arguments, scope) {
  values <- arguments[["prediction"]]
  if (is.character(values) && length(values) > 1L && !is.null(names(values))) {
    return(named_predictions(values, arguments, scope))
  }
  if (!is.atomic(values) || is.character(values) || NROW(values) < 2L) {
    return(list())
  }
  labels <- if (is.matrix(values)) rownames(values) else names(values)
  keys <- list(rownames(scope$table), as.character(scope$table[[c(arguments[["id"]], "")[1]]]))
  fits <- vapply(keys, identical, logical(1), labels)
  reordered <- !any(fits) && any(vapply(keys, setequal, logical(1), labels) & !is.null(labels))
  if (!is.null(scope$table) && (reordered || NROW(values) != nrow(scope$table))) {
    refuse(
      "`prediction` must follow the table's ", nrow(scope$table), " rows, but ",
      if (reordered) "its names show another order" else paste("has", NROW(values)),
      ". predict(model, newdata = ) with that table gives one value for each row."
    )
  }
  if (NCOL(values) > 1L && is.null(colnames(values))) {
    refuse("A matrix as `prediction` needs the classes as its column names.")
  }
  label <- utils::tail(make.unique(c(names(scope$table), "prediction")), 1L)
  columns <- add_columns(values, label, NULL, scope)
  scope$blocks[[label]] <- NULL
  several <- length(columns) > 1L
  list(prediction = if (several) as.list(stats::setNames(columns, colnames(values))) else columns)
}

# The names are classes, unless the outcome has none of them: sapply() names folds, too.
named_predictions <- function(columns, arguments, scope) {
  outcome <- c(Filter(is_name, arguments["outcome"]), result_outcomes(arguments[["results"]]), "")
  classes <- unique(as.character(as.vector(scope$table[[outcome[[1]]]])))
  if (!length(classes) || any(names(columns) %in% classes)) {
    return(list())
  }
  if (sum(!is.na(classes)) == length(columns)) {
    refuse(
      "The names of `prediction` are not the outcome's classes (", toString(classes, width = 80),
      "). Name each column after its class or, if the columns are folds, use unname()."
    )
  }
  list(prediction = unname(columns))
}

with_times <- function(changes, arguments, place, scope, as_columns) {
  if (!is.null(arguments[["event"]])) {
    refuse("The outcome is a Surv object, which holds the event too. Leave out `event`.")
  }
  if (place == "data" || as_columns) {
    scope$blocks <- Filter(function(block) !identical(block, scope$times), scope$blocks)
    # The time's column is named as the outcome was written, which is then how it prints.
    label <- sub("[[]time[]]$", "", scope$times[1])
    names(scope$columns)[names(scope$columns) == scope$times[1]] <- label
    changes[c("outcome", "event")] <- list(label, scope$times[2])
    # With competing events, Surv() numbers the kinds that `positive` may name.
    if (is.character(arguments[["positive"]]) && length(scope$states)) {
      changes$positive <- match(pick(arguments$positive, scope$states, "event"), scope$states)
    }
    return(changes)
  }
  # A fit has no censored outcome: the time and the event are one concept.
  changes$outcome <- names(Filter(function(block) identical(block, scope$times), scope$blocks))
  if (!is.null(changes[["formula"]])) {
    changes$formula <- paste(c(backticked(scope$times), changes$formula), collapse = " + ")
  }
  changes
}

# The table with R's terms added, value labels applied, and no column that cannot cross unless the
# call needs it, in which case encode() refuses it by name.
crossing_table <- function(scope, arguments, place) {
  table <- scope$table
  columns <- c(unclass(table))
  dropped <- setdiff(scope$replaced, not_concepts(arguments))
  used <- used_columns(names(columns), arguments, place) & !names(columns) %in% dropped
  for (j in which(!vapply(lapply(columns, value_labels), is.null, logical(1)))) {
    columns[[j]] <- labelled_column(columns[[j]], names(columns)[j], used[j], arguments, scope)
  }
  spelt <- vapply(columns, has_level_na, logical(1))
  columns[spelt] <- lapply(columns[spelt], as_factor)
  crosses <- vapply(columns, can_cross, logical(1), nrow(table))
  columns <- columns[(crosses | used) & !names(columns) %in% c(names(scope$columns), dropped)]
  structure(
    in_own_units(c(columns, scope$columns), arguments),
    row.names = .row_names_info(table, 0L), class = "data.frame"
  )
}

# As in lm(), a difftime is a number in its own units. A prediction is put in the outcome's.
in_own_units <- function(columns, arguments) {
  outcome <- arguments[["outcome"]]
  outcome <- if (is_name(outcome)) columns[[outcome]]
  for (j in which(vapply(columns, inherits, logical(1), "difftime"))) {
    predicts <- inherits(outcome, "difftime") && names(columns)[j] %in% unlist(arguments$prediction)
    columns[[j]] <- as.double(columns[[j]], units = units(if (predicts) outcome else columns[[j]]))
  }
  columns
}

# R has an NA of its own, so among words the text "NA" is a level, such as North America. Python
# takes that text for a missing value, except in a factor.
has_level_na <- function(x) {
  is.character(x) && is.null(dim(x)) && "NA" %in% x && !any(grepl("^\\W*\\d", x))
}

as_factor <- function(x) {
  factor(x, sort(unique(x), method = "radix"))
}

can_cross <- function(column, n) {
  plain <- typeof(column) %in% c("logical", "integer", "double", "character")
  inherits(column, "POSIXlt") || (plain && length(unclass(column)) == n)
}

used_columns <- function(names, arguments, place) {
  formula <- arguments[["formula"]]
  every <- !is_name(formula) || grepl("(^|[ (+~])[.]($|[ )+*:^-])", formula)
  if (every && place == "concepts" && is.null(arguments[["remove"]])) {
    return(rep(TRUE, length(names)))
  }
  options <- arguments[setdiff(names(arguments), c(place, "activations", "layer", "results"))]
  named <- unlist(rapply(options, identity, "character", how = "list"), use.names = FALSE)
  words <- regmatches(c(formula, ""), gregexpr("`[^`]*`|[[:alnum:]_.]+", c(formula, "")))
  names %in% c(named, gsub("`", "", unlist(words), fixed = TRUE))
}

# Value labels ------------------------------------------------------------------------------------

# As haven reads them from SPSS, Stata and SAS files.
value_labels <- function(x) {
  labels <- attr(x, "labels", exact = TRUE)
  if (is.numeric(unclass(x)) && !is.factor(x) && is.null(dim(x)) && !is.null(names(labels))) labels
}

# The numbers, with NA for the file's missing codes and for the user's.
bare_codes <- function(x, codes) {
  range <- c(attr(x, "na_range"), Inf, -Inf)
  values <- as.vector(unclass(x))
  in_range <- values >= range[1] & values <= range[2]
  absent <- in_range | is_code(values, c(codes, attr(x, "na_values")))
  stats::setNames(replace(values, which(absent), NA), names(x))
}

all_labelled <- function(values, labels) {
  all(values %in% c(labels, NA, NaN))
}

# Predictions and `positive` name a class by its code, so an outcome keeps its codes.
outcome_codes <- function(x, codes) {
  values <- bare_codes(x, codes)
  classes <- all_labelled(values, value_labels(x)) && length(unique(values[!is.na(values)])) > 2L
  if (classes) factor(values) else values
}

labelled_column <- function(x, name, used, arguments, scope) {
  if (identical(name, arguments[["id"]])) {
    return(x)
  }
  codes <- missing_codes(scope$na_values, name)
  values <- bare_codes(x, codes)
  if (name %in% not_concepts(arguments)) {
    return(values)
  }
  labels <- value_labels(x)
  declared <- name %in% arguments[["categorical"]] || name %in% scope$factors
  if (used && !declared && !isTRUE(arguments[["as_is"]]) && !name %in% arguments[["as_is"]]) {
    check_labelled_codes(values, labels, name)
  }
  outcomes <- unlist(Filter(is.vector, arguments["outcome"]))
  if (name %in% c(outcomes, result_outcomes(arguments[["results"]]))) {
    return(outcome_codes(x, codes))
  }
  if (!declared && !all_labelled(values, labels)) {
    return(values)
  }
  levels <- sort(unique(values))
  shown <- ifelse(levels %in% labels, names(labels)[match(levels, labels)], levels)
  factor(values, levels, make.unique(as.character(shown)))
}

# Among numbers without labels, a labelled one may be the end of a scale, or a code for a gap.
check_labelled_codes <- function(values, labels, name) {
  plain <- sort(setdiff(values, labels))
  if (length(plain) < 2L) {
    return()
  }
  labels <- labels[!is.na(labels) & labels %in% values]
  reach <- max(diff(plain)) * length(labels)
  apart <- labels < plain[1] - reach | labels > max(plain) + reach
  words <- "know|missing|refus|declin|applicable|answer|^n/?a$|^dk$|^not (asked|done|recorded)"
  codes <- labels[apart | grepl(words, names(labels), ignore.case = TRUE)]
  if (length(codes)) {
    refuse(
      "Column '", name, "' is a number, but some values have labels that look like codes (",
      toString(paste0(codes, " is '", names(codes), "'"), width = 120), "). If they mean missing, ",
      "list them in `na_values`. If all values are levels, pass categorical = \"", name,
      "\", and if they are real, as_is = \"", name, "\"."
    )
  }
}

result_outcomes <- function(results) {
  unlist(lapply(each_result(results), `[[`, "outcome"))
}

each_result <- function(results) {
  if (inherits(results, "icon_result")) {
    list(results)
  } else if (is.list(results) && !is.data.frame(results)) {
    unlist(lapply(unname(results), each_result), recursive = FALSE)
  }
}

missing_codes <- function(na_values, name) {
  unlist(if (is.null(names(na_values))) na_values else na_values[names(na_values) == name])
}

is_code <- function(x, codes) {
  codes <- codes[!is.na(codes)]
  numbers <- suppressWarnings(as.double(codes))
  if (is.numeric(x)) {
    return(as.double(x) %in% numbers[!is.na(numbers)])
  }
  text <- trimws(as.character(x))
  text %in% codes | suppressWarnings(as.double(text)) %in% numbers[!is.na(numbers)]
}

# Tables in other forms ---------------------------------------------------------------------------

as_concepts <- function(concepts) {
  if (is.atomic(concepts) && is.null(dim(concepts)) && length(concepts) > 1L) {
    refuse(
      "`concepts` must be a data frame, but is a vector. For one column, write cohort[\"site\"] ",
      "and not cohort$site or cohort[, \"site\"]."
    )
  }
  is_columns <- is.list(concepts) && !is.object(concepts) && !is.null(names(concepts)) &&
    length(unique(lengths(concepts))) == 1L && is.null(unlist(lapply(concepts, names)))
  if (is_columns) list2DF(concepts) else concepts
}

# For imputations, the table with its gaps, so that `subset` picks the same rows in each.
first_table <- function(concepts) {
  if (inherits(concepts, "mids")) concepts$data else concepts
}

completed_tables <- function(imputations) {
  need_package("mice", "A mids object")
  lapply(seq_len(imputations$m), function(i) {
    table <- mice::complete(imputations, i)
    structure(table, row.names = .row_names_info(imputations$data, 0L))
  })
}
