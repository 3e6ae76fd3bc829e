# From a call of an exported function to the arguments that Python gets.

# The arguments given whose names are looked up among the table's columns, as in lm().
evaluated_in_table <- function(asked) {
  names <- c("subset", "weights", if (!is.null(survival_call(asked$frame))) "outcome")
  Filter(function(name) was_given(name, asked$frame), names)
}

# The call of the function in whose body this stands, which Python knows as `operation`.
invocation <- function(operation) {
  fun <- sys.function(sys.parent())
  call <- sys.call(sys.parent())
  caller <- parent.frame(2L)
  list(
    operation = operation, frame = parent.frame(), caller = caller, formals = names(formals(fun)),
    call = call, matched = match.call(fun, call, envir = caller)
  )
}

# The arguments that the user gave, with those in `...`. The defaults in the signatures repeat
# Python's, for the reader, and are never sent.
supplied <- function(asked, skip = NULL) {
  dots <- eval(quote(list(...)), asked$frame)
  check_options(dots, asked$formals[seq_len(match("...", asked$formals) - 1L)])
  names <- setdiff(asked$formals, c("...", skip))
  c(mget(Filter(function(name) was_given(name, asked$frame), names), asked$frame), dots)
}

was_given <- function(name, frame) {
  # Many of the functions have an argument called `missing`.
  exists(name, frame, inherits = FALSE) && !eval(as.call(list(base::missing, as.name(name))), frame)
}

written <- function(name, frame) {
  eval(call("substitute", as.name(name)), frame)
}

# An argument's value, with the table's columns in reach.
value_in <- function(name, table, asked) {
  expression <- written(name, asked$frame)
  if (!is.data.frame(table) || !any(all.vars(expression) %in% names(table))) {
    get(name, asked$frame)
  } else if (name == "weights" && is.name(expression)) {
    # Named, a column of weights is not taken for a concept.
    as.character(expression)
  } else {
    eval(expression, table, asked$caller)
  }
}

# An outcome that is written as Surv(time, status), whose names are the table's.
survival_call <- function(frame) {
  outcome <- written("outcome", frame)
  if (!missing(outcome) && is.call(outcome) && called(outcome) %in% c("Surv", "survival::Surv")) {
    outcome
  }
}

is_table <- function(x) {
  inherits(x, c("data.frame", "mids", "ArrowTabular"))
}

moved <- function(arguments, from, to) {
  if (is.null(arguments[[from]])) {
    return(arguments)
  }
  if (!is.null(arguments[[to]])) {
    refuse("Both `", from, "` and `", to, "` give the ", to, ". Leave one of them out.")
  }
  arguments[[to]] <- arguments[[from]]
  arguments[[from]] <- NULL
  arguments
}

subset_rows <- function(subset, table) {
  if (is.null(subset)) {
    return(NULL)
  }
  if (!is.data.frame(table)) {
    refuse("`subset` needs the concepts as a data frame. Read them into R first.")
  }
  rows <- stats::setNames(seq_len(nrow(table)), rownames(table))
  if (is.logical(subset) && length(subset) == length(rows)) {
    rows <- which(subset)
  } else {
    rows <- if (is.numeric(subset) || is.character(subset)) rows[subset] else NA
    if (anyNA(rows) || anyDuplicated(rows)) {
      refuse(
        "`subset` must be TRUE or FALSE for each of the ", nrow(table), " rows of the concepts, ",
        "or the numbers or names of some rows, each once."
      )
    }
  }
  if (!length(rows)) {
    refuse("`subset` keeps no row. Check its condition.")
  }
  seq_len(nrow(table)) %in% rows
}

with_na_action <- function(arguments) {
  action <- arguments[["na.action"]]
  arguments$na.action <- NULL
  if (is.null(action)) {
    return(arguments)
  }
  is_action <- function(name) {
    identical(action, name) || identical(action, getExportedValue("stats", name))
  }
  rule <- c(na.omit = "drop", na.exclude = "drop", na.fail = "raise")
  rule <- rule[vapply(names(rule), is_action, logical(1))]
  if (!length(rule) || !is.null(arguments[["missing"]])) {
    refuse(
      "`na.action` takes na.omit, na.exclude or na.fail, in place of `missing`. To keep the ",
      "incomplete rows, give only missing = \"multiple\"."
    )
  }
  arguments$missing <- rule[[1]]
  arguments$complete_layers <- rule[[1]] == "drop"
  arguments
}

# do.call() puts values into the call, and a result holds neither layers nor anyone's record.
without_data <- function(call, operation) {
  parts <- lapply(as.list(call), function(part) {
    if (inherits(part, "formula")) {
      bare(part)
    } else if (is.language(part) || (is.null(dim(part)) && utils::object.size(part) < 1000)) {
      part
    } else {
      as.name(paste0("<", class(part)[1], ">"))
    }
  })
  if (is.function(call[[1]])) {
    parts[[1]] <- as.name(paste0("icon_", operation))
  }
  as.call(parts)
}

# A formula's environment would take everything in it along into saveRDS().
bare <- function(formula) {
  attributes(formula) <- NULL
  formula
}

# The formula that update() edits, with the outcome on its left and without a dot.
stored_formula <- function(arguments, table, times) {
  formula <- arguments[["formula"]]
  outcome <- arguments[["outcome"]]
  if (!inherits(formula, "formula") && !(is.null(formula) && is.data.frame(table))) {
    return(NULL)
  }
  formula <- bare(if (is.null(formula)) ~. else formula)
  if (length(formula) == 2L && is_name(outcome) && outcome %in% names(table)) {
    formula <- call("~", as.name(outcome), formula[[2]])
  }
  if (is.data.frame(table)) {
    left <- all.vars(if (length(formula) == 3L) formula[[2]] else times)
    left <- c(left, column_names(outcome, table))
    formula <- without_dot(formula, setdiff(names(table), c(left, not_concepts(arguments))))
  }
  formula
}

is_name <- function(x) {
  is.character(x) && length(x) == 1L
}

# The columns that an argument names, or none if it holds values.
column_names <- function(x, table) {
  if (is_name(x) || (is.character(x) && !anyDuplicated(x) && all(x %in% names(table)))) x
}

# The arguments that give a column another part than that of a concept.
roles <- c("id", "cluster", "weights", "event", "prediction", "score")

not_concepts <- function(arguments) {
  unlist(Filter(function(x) is.character(x) || is.list(x), arguments[roles]), use.names = FALSE)
}

check_options <- function(options, taken) {
  labels <- names(options)
  if (length(options) && (is.null(labels) || !all(nzchar(labels)))) {
    refuse("The arguments after `", taken[length(taken)], "` need names, such as `id = \"eid\"`.")
  }
}

# Principal components keep their variances: otherwise the last would count as much as the first.
with_scale <- function(arguments, formals) {
  layers <- arguments[["activations"]]
  layers <- if (is.list(layers) && !is.object(layers)) layers else list(layers)
  components <- all(vapply(layers, inherits, logical(1), c("prcomp", "princomp")))
  if (components && "scale" %in% formals && is.null(arguments[["scale"]])) {
    arguments$scale <- FALSE
  }
  arguments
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

check_class <- function(x, classes, message) {
  if (!inherits(x, classes)) {
    refuse(message)
  }
}
