# What only R can add to the help that tools/generate.py writes.

#' @name icon_audit
#' @seealso `vignette("iconstats")` is a whole example, and [icon_report()] writes a page.
#' @examplesIf icon_available()
#' odd <- c(TRUE, FALSE)
#' model <- lm(mag ~ stations + depth, quakes[odd, ])
#' test <- quakes[!odd, ]
#' icon_audit(NULL, mag ~ depth + lat, test, prediction = predict(model, test), n_boot = 100)
NULL

#' @name icon_fit
#' @details Each column of a layer is standardised first, as in `vegan::rda(scale = TRUE)`.
#'   `scale = FALSE` gives the R-squared of `rda()`'s default.
#' @seealso [icon_data] for how R's types are read, and for the classes of errors and warnings.
#' @examplesIf icon_available()
#' layers <- list(
#'   hidden = as.matrix(mtcars[c("wt", "disp", "qsec")]),
#'   output = fitted(lm(mpg ~ wt + hp, mtcars))
#' )
#' set.seed(1)
#' fit <- icon_fit(layers, mpg ~ factor(cyl) + hp + am, data = mtcars, n_boot = 200)
#' summary(fit)
#' update(fit, . ~ . - am, subset = carb < 6, n_boot = 0)
NULL

#' @name icon_compare
#' @examplesIf icon_available()
#' comparison <- icon_compare(swiss$Fertility, swiss[-1], methods = c("icon", "shapley_r2"))
#' comparison
#' comparison$normalized$shapley_r2
NULL

#' @name icon_combine
#' @examplesIf icon_available()
#' fit <- function(columns) icon_fit(quakes[columns], quakes["depth"], n_boot = 200, seed = 1)
#' both <- icon_combine(list(place = fit(1:2), strength = fit(4:5)))
#' coef(both)
#' icon_difference(both, "place", "strength")
NULL

#' @name icon_explore
#' @return `scores` says how strongly every row shows each pattern and concept, and `top_rows` has
#'   the 20 rows that show it most. Rows go by their `id`, or else by their row names, as text.
#' @examplesIf icon_available()
#' set.seed(1)
#' people <- data.frame(age = rnorm(600))
#' layer <- people$age + matrix(rnorm(600 * 30), 600)
#' layer[1:20, ] <- layer[1:20, ] + rep(3 * rnorm(30), each = 20)
#' found <- icon_explore(layer, people, n_patterns = 3)
#' head(people[found$top_rows$pattern_1, , drop = FALSE])
NULL

#' @name icon_ood_test
#' @return `rows` has the rows drawn or weighted for each concept, where `row` counts from 1.
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(site = rbinom(1500, 1, 0.5), noise = rnorm(1500))
#' cohort$age <- rnorm(1500, 55 + 6 * cohort$site, 7)
#' cohort$predicted <- 0.5 * cohort$age + 27 + 5 * cohort$site + rnorm(1500)
#' icon_ood_test(cohort, "age", "predicted", "site")
NULL

#' @name icon_partial_r2_test
#' @examplesIf icon_available()
#' cars <- transform(mtcars, predicted = fitted(lm(mpg ~ wt + hp)))
#' tidy(icon_partial_r2_test(cars, "mpg", "predicted", c("hp", "drat")))
NULL

#' @name icon_validate
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(site = rbinom(1500, 1, 0.5), noise = rnorm(1500))
#' cohort$age <- rnorm(1500, 55 + 6 * cohort$site, 7)
#' cohort$predicted <- 0.5 * cohort$age + 27 + 5 * cohort$site + rnorm(1500)
#' fit <- icon_fit(cohort$predicted, age ~ site + noise, data = cohort)
#' icon_validate(fit, cohort, prediction = "predicted")$verdicts
NULL

#' @name icon_subgroups
#' @examplesIf icon_available()
#' model <- glm(case ~ spontaneous + induced, binomial, infert)
#' risk <- predict(model, infert, type = "response")
#' icon_subgroups(infert, "case", risk, by = "age", metrics = "auc")
NULL

#' @name icon_balance
#' @return The rows drawn. For a data frame they are `data[rows, ]`, with its class, column types
#'   and row names.
#' @examplesIf icon_available()
#' set.seed(1)
#' cohort <- data.frame(sex = rbinom(600, 1, 0.5))
#' cohort$ill <- rbinom(600, 1, 0.3 + 0.3 * cohort$sex)
#' table(icon_balance(cohort, "ill", "sex"))
#' table(icon_balance(cohort, "ill", "sex", twin = TRUE))
NULL

#' @name icon_balance_weights
#' @return A weight for each row of `data`, in its order, with mean one.
#' @examplesIf icon_available()
#' weights <- icon_balance_weights(quakes, "mag", "depth")
#' coef(lm(mag ~ depth, quakes))
#' coef(lm(mag ~ depth, quakes, weights = weights))
NULL

#' @name icon_erase
#' @seealso [predict.icon_eraser()] erases, and [icon_erasure_test()] tests a model.
#' @examplesIf icon_available()
#' odd <- c(TRUE, FALSE)
#' eraser <- icon_erase(iris[odd, 1:4], iris[odd, ], "Species")
#' erased <- predict(eraser, iris[!odd, 1:4])
#' icon_fit(list(before = iris[!odd, 1:4], after = erased), iris[!odd, "Species", drop = FALSE])
NULL

#' @name predict.icon_eraser
#' @return `newdata` with the erased values, in its own shape and units.
#' @importFrom stats predict
NULL

#' @name icon_erasure_test
#' @examplesIf icon_available()
#' odd <- c(TRUE, FALSE)
#' eraser <- icon_erase(iris[odd, 1:4], iris[odd, ], "Species")
#' tidy(icon_erasure_test(eraser, function(layer) layer$Petal.Length, iris[!odd, 1:4]))
NULL

#' @name icon_intervene
#' @examplesIf icon_available()
#' fitted <- glm(case ~ spontaneous + induced, binomial, infert)
#' risk <- function(x) predict(fitted, x, type = "response")
#' tidy(icon_intervene(risk, infert, function(x) transform(x, induced = 0), infert$case))
NULL

#' @name icon_save
#' @details Python reads the file too. Within R, [saveRDS()] works as well, and keeps the call.
#' @return `path`, invisibly.
#' @examplesIf icon_available()
#' fit <- icon_fit(iris[1:4], iris["Species"])
#' path <- icon_save(fit, tempfile(fileext = ".icon"))
#' coef(icon_load(path))
NULL

#' @name icon_load
#' @return The result that [icon_save()] or Python's `save` wrote.
NULL

#' @name icon_report
#' @return `path`, invisibly.
NULL

#' @name icon_read_table
#' @return A data frame.
#' @examplesIf icon_available()
#' path <- tempfile(fileext = ".csv")
#' writeLines(c("id;age;iq", "007;61,5;-9999", "008;58,0;104"), path)
#' icon_read_table(path, id = "id", na_values = -9999)
NULL

#' @name icon_read_nifti
#' @return An `icon_store`: see [icon_stores].
#' @examplesIf icon_available()
#' # Six simulated scans of 4 x 3 x 2 voxels.
#' scans <- list.files(system.file("extdata", package = "iconstats"), "nii", full.names = TRUE)
#' store <- icon_read_nifti(scans, ids = c("a", "b", "c", "d", "e", "f"))
#' store
#' dim(as.matrix(store$layers$voxels))
#'
#' people <- data.frame(id = store$ids, age = c(21, 34, 45, 52, 67, 80))
#' icon_fit(icon_open_store(store$path), people, id = "id")
NULL

#' @name icon_open_store
#' @return An `icon_store`: see [icon_stores].
NULL

#' @name icon_transfer
#' @examplesIf icon_available()
#' odd <- c(TRUE, FALSE)
#' quakes$predicted <- predict(lm(mag ~ stations, quakes[odd, ]), quakes)
#' north <- quakes$lat > -20
#' icon_transfer(quakes[!odd & north, ], quakes[!north, ], mag ~ depth, prediction = "predicted")
NULL

#' @name icon_find_leaks
#' @return `tidy()` gives the pairs, by their row names or else their numbers.
#' @examplesIf icon_available()
#' set.seed(1)
#' train <- matrix(rnorm(500 * 64), 500)
#' test <- rbind(matrix(rnorm(99 * 64), 99), train[42, ] + rnorm(64, sd = 0.1))
#' tidy(icon_find_leaks(train, test, cluster = list(1:500, c(501:599, 42))))
NULL

#' @name icon_map
#' @return An array of shares, in the layer's height and width.
NULL

#' @name icon_of_label
#' @return An `icon_audit`.
NULL
