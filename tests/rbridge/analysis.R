# One analysis for both bridges. It reads the data itself, and its numbers are plain vectors.

every_type <- function(path) {
  data <- read.csv(path, colClasses = "character", na.strings = "", encoding = "UTF-8")
  numbers <- c("age", "predicted", "other", grep("^unit", names(data), value = TRUE))
  data[numbers] <- lapply(data[numbers], as.double)
  data$steps <- as.integer(data$steps)
  data$smoker <- as.logical(data$smoker)
  data$site <- factor(data$site, c("unused", "Z\u00fcrich", "Graz", "Oslo"))
  data$grade <- ordered(data$grade, c("low", "mid", "high", "unused"))
  data$born <- as.Date(data$born)
  data$scanned <- as.POSIXct(data$scanned, "UTC")
  data$wait <- as.difftime(as.double(data$wait), units = "hours")
  data$reads <- bit64::as.integer64(data$reads)
  data
}

analyse <- function(data, units, concepts) {
  layers <- list(hidden = as.matrix(data[units]), output = data$predicted)
  fit <- icon_fit(layers, data[c("age", concepts)], "age", n_boot = 100, n_perm = 19, seed = 1)
  folds <- c("predicted", "other")
  options <- icon_fit(
    layers, data[c("age", concepts)], "age",
    given = "site", curved = "age", select = TRUE, scale = FALSE, weights = 1 + seq_len(nrow(data)) %% 3
  )
  eraser <- icon_erase(layers$hidden, data, "site", keep = "age")
  table <- data[c("age", "predicted", concepts)]
  audit <- icon_audit(NULL, table, "age", prediction = "predicted", n_boot = 50, seed = 5)
  odd <- c(TRUE, FALSE)
  copied <- layers$hidden[c(1, seq(2, nrow(data), 2)), ]
  list(
    audit = as.data.frame(audit),
    effects = audit$effects[c("estimate", "lower", "upper")],
    transfer = icon_transfer(table[odd, ], table[!odd, ], "age", prediction = "predicted")$frame,
    leaks = icon_find_leaks(layers$hidden[odd, ], copied)$frame["ratio"],
    options = as.data.frame(options),
    combined = as.data.frame(icon_combine(list(fit, fit))),
    reweighted = as.data.frame(icon_ood_test(data, "age", folds, concepts, reweight = TRUE)),
    subgroups = as.data.frame(icon_subgroups(data, "age", folds, "site", n_boot = 50, seed = 3)),
    weights = icon_balance_weights(data, "age", "site"),
    erased = unname(predict(eraser, layers$hidden)),
    patterns = unname(icon_explore(layers$hidden, data["site"], n_patterns = 2, seed = 4)$patterns),
    fit = as.data.frame(fit),
    bounds = unname(confint(fit, level = 0.8)),
    ood = as.data.frame(icon_ood_test(data, "age", folds, concepts, seed = 2, min_size = 100)),
    partial = as.data.frame(icon_partial_r2_test(data, "age", folds, concepts))
  )
}
