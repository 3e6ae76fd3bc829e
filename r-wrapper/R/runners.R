# What the functions in generated.R do. Each runner takes an invocation().

# A function that needs nothing of R's.
run_plain <- function(asked) {
  call_python(asked$operation, with_paths(supplied(asked)), random = TRUE, call = asked$call)
}

# A function of a table with predictions. `data` replaces the table that was given.
run_on_table <- function(asked, data = NULL) {
  times <- survival_call(asked$frame)
  late <- evaluated_in_table(asked)
  arguments <- supplied(asked, skip = late)
  if (!is.null(data)) {
    arguments$data <- data
  }
  arguments[late] <- lapply(late, value_in, arguments[["data"]], asked)
  for (fit in each_result(arguments[["results"]])) {
    codes <- arguments[["na_values"]]
    arguments$data <- with_computed(arguments[["data"]], fit, codes, asked$caller)
    columns <- fit$computed$times
    if (length(columns) && is.null(arguments[["outcome"]])) {
      columns <- pick(columns, names(arguments$data), "column")
      times <- as.name(sub("[[]time[]]$", "", columns[1]))
      values <- do.call(cbind, unclass(arguments$data)[columns])
      arguments$outcome <- structure(values, class = "Surv", type = "right")
    }
  }
  changes <- prepared(arguments, "data", times)
  arguments[names(changes)] <- changes
  result <- call_python(asked$operation, arguments, random = TRUE, call = asked$call)
  if (inherits(result, "icon_result")) {
    result$call <- without_data(asked$matched, asked$operation)
  }
  result
}

# A function of layers and concepts, which takes a formula, `data`, `subset` and `na.action`.
run_on_layers <- function(asked) {
  operation <- asked$operation
  stored <- asked$matched
  times <- survival_call(asked$frame)
  late <- evaluated_in_table(asked)
  arguments <- supplied(asked, skip = late)
  # As in lm(), the table may follow the formula.
  third <- asked$formals[3]
  follows <- inherits(arguments[["concepts"]], "formula") && is_table(arguments[[third]])
  if (follows && is.null(arguments[["data"]])) {
    arguments <- moved(arguments, third, "data")
    stored <- moved(stored, third, "data")
  }
  for (place in c("concepts", "outcome")) {
    if (inherits(arguments[[place]], "formula")) {
      arguments <- moved(arguments, place, "formula")
      stored <- moved(stored, place, "formula")
    }
  }
  arguments <- moved(arguments, "data", "concepts")
  arguments$concepts <- as_concepts(arguments[["concepts"]])
  if (inherits(arguments[["concepts"]], "mids") && operation != "fit") {
    refuse("Only icon_fit() pools imputations. Give the data with its gaps, or mice::complete().")
  }
  table <- first_table(arguments[["concepts"]])
  arguments[late] <- lapply(late, value_in, table, asked)
  arguments$subset <- subset_rows(arguments[["subset"]], table)
  arguments <- with_scale(with_na_action(arguments), asked$formals)

  formula <- stored_formula(arguments, table, times)
  changes <- prepared(arguments, "concepts", times, as_columns = operation == "audit")
  arguments[names(changes)] <- changes
  if (operation == "audit") arguments$formula <- NULL
  result <- call_python(operation, arguments, random = TRUE, call = asked$call)
  result$call <- without_data(stored, operation)
  result$formula <- formula
  result$computed <- attr(changes, "computed")
  result
}

# A function of two cohorts. The external one's terms keep the knots and units of the first.
run_transfer <- function(asked) {
  late <- evaluated_in_table(asked)
  arguments <- supplied(asked, skip = late)
  tables <- arguments[c("development", "external")]
  times <- survival_call(asked$frame)
  late <- setdiff(late, "outcome")
  arguments[late] <- lapply(late, value_in, tables[[1]], asked)
  if (!is.null(times)) {
    arguments$outcome <- stats::as.formula(call("~", times, quote(.)), asked$caller)
  }
  if (inherits(arguments[["outcome"]], "formula")) {
    arguments <- moved(arguments, "outcome", "formula")
  }
  if (is.numeric(unlist(arguments[["prediction"]]))) {
    refuse("Here `prediction` names a column. Put the predictions into each table under that name.")
  }
  prepare <- function(table, ...) {
    prepared(c(arguments, list(concepts = table, ...)), "concepts", as_columns = TRUE)
  }
  first <- prepare(tables[[1]])
  if (is.data.frame(tables[[1]]) && is.data.frame(tables[[2]])) {
    for (name in names(Filter(function(x) inherits(x, "difftime"), tables[[2]]))) {
      own <- tables[[1]][[name]]
      if (inherits(own, "difftime")) units(tables[[2]][[name]]) <- units(own)
    }
  }
  second <- prepare(tables[[2]], fitted_terms = attr(first, "computed")$terms)
  changes <- c(first, list(development = first[["concepts"]], external = second[["concepts"]]))
  changes <- Filter(Negate(is.null), changes)
  arguments[names(changes)] <- changes
  arguments[c("concepts", "formula")] <- NULL
  result <- call_python("transfer", arguments, call = asked$call)
  result$call <- without_data(asked$matched, "transfer")
  result
}

run_balance <- function(asked) {
  data <- supplied(asked, skip = "outcome")[["data"]]
  if (!is.data.frame(data)) {
    return(`rownames<-`(run_on_table(asked), NULL))
  }
  # The rows come back under these names, so that R can subset its own table.
  numbered <- structure(data, row.names = as.character(seq_len(nrow(data))))
  data[as.integer(rownames(run_on_table(asked, numbered))), , drop = FALSE]
}

run_erasure_test <- function(asked) {
  arguments <- supplied(asked)
  model <- arguments[["model"]]
  if (!inherits(model, "python.builtin.object")) {
    if (!is.function(model)) {
      refuse("`model` must be a function of the layer, such as function(x) predict(fitted, x).")
    }
    arguments$model <- function(values) unname(model(in_form_of(arguments$data, values)))
  }
  call_python("erasure_test", arguments, random = TRUE, call = asked$call)
}

# The model runs on R's own objects, since a trip through Python could change a column's class.
# Python gets each version's plain columns, to find ids and people, and its number.
run_intervene <- function(asked) {
  arguments <- supplied(asked)
  model <- arguments[["model"]]
  data <- arguments[["data"]]
  if (!is.function(model)) {
    refuse("`model` must be a function of the data, such as function(x) predict(fitted, x).")
  }
  versions <- c(list(data), edited_versions(data, arguments[["edit"]]))
  outputs <- lapply(versions, model)
  sent <- Map(function(version, number) {
    rows <- data.frame(.version = rep(if (identical(version, data)) 1 else number, NROW(version)))
    if (is.data.frame(version)) {
      plain <- Filter(function(x) is.atomic(x) && is.null(dim(x)), as.list(version))
      rows[names(plain)] <- plain
    }
    rows
  }, versions, seq_along(versions))
  arguments$model <- function(rows) unname(outputs[[rows$.version[1]]])
  arguments[c("data", "edit")] <- list(sent[[1]], sent[-1])
  call_python("intervene", with_classes(arguments, outputs[[1]]), call = asked$call)
}

# A named list with the data after each edit.
edited_versions <- function(data, edits) {
  if (!is.list(edits) || is.data.frame(edits)) {
    edits <- list(edit = edits)
  }
  if (!length(edits) || length(setdiff(names(edits), "")) != length(edits)) {
    refuse("Each edit in the list needs a name of its own.")
  }
  lapply(edits, function(edit) {
    # A data.table may be changed in place, so a function gets a real copy.
    edited <- if (is.function(edit)) edit(unserialize(serialize(data, NULL))) else edit
    if (is.null(edited) || is.null(dim(edited)) != is.null(dim(data))) {
      refuse("An edit must give all the edited data, in the form of `data`.")
    }
    labels <- lapply(list(data, edited), function(x) c(rownames(x), if (is.null(dim(x))) names(x)))
    if (setequal(labels[[1]], labels[[2]]) && !identical(labels[[1]], labels[[2]])) {
      refuse("The edited rows are in another order. Keep every row in its place.")
    }
    edited
  })
}

# An output's columns follow the factor's levels, which need not be sorted.
with_classes <- function(arguments, output) {
  found <- as.character(stats::na.omit(arguments[["outcome"]]))
  if (is.null(arguments[["classes"]]) && length(found) && all(found %in% colnames(output))) {
    arguments$classes <- colnames(output)
  }
  arguments
}

run_transform <- function(asked) {
  arguments <- with_paths(supplied(asked))
  eraser <- arguments$object
  arguments$object <- NULL
  arguments <- moved(arguments, "newdata", "layer")
  arguments$id <- c(arguments[["id"]], eraser$settings$id)[1]
  if (!is.null(arguments[["concepts"]])) {
    arguments$concepts <- with_computed(as_concepts(arguments$concepts), eraser, NULL, asked$caller)
    changes <- prepared(c(arguments, list(remove = eraser$removed)), "concepts")
    arguments[names(changes)] <- changes
  }
  in_form_of(arguments$layer, call_python("transform", arguments, call = asked$call, of = eraser))
}

# Python's own temporary folder would outlast R, which does not shut Python down.
run_read_nifti <- function(asked) {
  arguments <- supplied(asked)
  arguments$out <- c(arguments[["out"]], tempfile("store"))[1]
  call_python("read_nifti", with_paths(arguments), call = asked$call)
}

# A method of the result that is the first argument.
run_method <- function(asked) {
  arguments <- supplied(asked)
  first <- asked$formals[1]
  check_class(arguments[[first]], "icon_result", paste0("`", first, "` must be a result."))
  options <- with_paths(arguments[names(arguments) != first])
  call_python(asked$operation, options, call = asked$call, of = arguments[[first]])
}

# A result's method that writes a file.
run_writer <- function(asked) {
  arguments <- supplied(asked)
  if (asked$operation == "report") {
    classes <- c("icon_fit", "icon_audit")
    check_class(arguments$fit, classes, "icon_report() starts from a fit or an audit.")
  }
  check_class(arguments$fit, "icon_result", "icon_save() writes a result. Use saveRDS() otherwise.")
  run_method(asked)
  invisible(arguments$path)
}

# R and Python disagree about "~" on Windows.
with_paths <- function(arguments) {
  for (name in intersect(c("path", "out"), names(Filter(Negate(is.null), arguments)))) {
    if (!is_name(arguments[[name]]) || is.na(arguments[[name]])) {
      refuse("`", name, "` must be one path.")
    }
    arguments[[name]] <- path.expand(arguments[[name]])
  }
  arguments
}

# Python's values, with the class, shape and names of what R gave it.
in_form_of <- function(original, values) {
  if (inherits(original, "Matrix")) {
    original <- Matrix::as.matrix(original)
  }
  if (inherits(values, "icon_store") || !(is.data.frame(original) || is.numeric(original))) {
    return(values)
  }
  original[] <- if (is.data.frame(original)) values else unlist(values, use.names = FALSE)
  original
}
