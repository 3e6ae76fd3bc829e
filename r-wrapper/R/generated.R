# Written by tools/generate.py from Python's signatures and docstrings. Do not edit.

#' @title Audit a model in one call: give each concept a status, the size of its effect, and its
#'   harm
#' @description Audit a model in one call: give each concept a status, the size of its effect, and
#'   its harm.
#'
#' A concept is a concern if the prediction varies with it, really and by enough to matter. It is
#'   clear only if the data rule that out, and else undecided. Beside these verdicts the audit runs
#'   [icon_fit()], [icon_subgroups()], [icon_explore()] and the two validation tests.
#' @param activations The layers, as for [icon_fit()], or `NULL` to audit the predictions alone.
#' @param concepts Rows that the model was not trained on. Every column that no option names is a
#'   concept.
#' @param outcome The column that the model predicts: a number, a class or a time. A list names
#'   several labels, such as the findings on a film.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param formula Such as `ill ~ site + cut(age, 3)`: the outcome and the concepts. R computes each
#'   term as a column, so there are no interactions. It may also come second.
#' @param data Another name for `concepts`, as in `icon_fit(layers, age ~ sex, data = cohort)`.
#' @param subset The rows to use, as in [lm()]. It applies to the layers too.
#' @param na.action `na.omit` leaves out the rows with an `NA` in a concept or in a layer, and
#'   `na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides about
#'   the concepts.
#' @param prediction The column of `concepts` with the model's output. A list means folds, and a
#'   named list gives the column of each class or label. It may also be the values, as
#'   `predict(model, newdata = data)` gives them: a vector, or a matrix with a named column for each
#'   class.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. An outcome that is
#'   `Surv(time, status)` needs none.
#' @param score A figure of merit for each row, such as Dice, in place of `outcome` and
#'   `prediction`.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event.
#' @param metric In which harm is measured. By default the AUC for scores of classes, the MAE for a
#'   number and the concordance for a time.
#' @param threshold Where scores are cut for the error rate. By default 0.5; give 0 for logits.
#' @param margin The smallest size that matters, as a part of the prediction's variance at a fixed
#'   outcome. The default is a gap of 0.2 standard deviations between two equal groups.
#' @param allowed Concepts that the model may use, such as its inputs. They are held fixed and
#'   measured.
#' @param prognostic Whether the outcome comes after the prediction, and so must not be held fixed.
#'   By default, if there is an `event`.
#' @param layer The layer to explore. By default the last hidden one.
#' @param missing One of `"drop"`, `"raise"`, `"multiple"`, `"impute"`. What to do with rows that
#'   lack a concept's value. `"multiple"` draws the values 20 times and averages the fits.
#'   `"impute"` fills them in by regression on the other concepts, and makes being missing a part of
#'   the concept. By default every row with an outcome and a prediction is kept.
#' @param curved Whether numbers enter as splines. By default they do, given 10 rows for each
#'   column.
#' @param weights Sampling weights. Only their ratios matter.
#' @param scale Whether a layer's columns count alike, or by their variance. By default they count
#'   alike, unless they look like principal components.
#' @param n_boot,n_perm Resamples for the intervals of the shares, and permutations for the layers'
#'   p-values.
#' @param n_patterns How many unnamed patterns to look for. 0 leaves that step out.
#' @param alpha The most that the chance may be of any false concern, and one less the intervals'
#'   coverage.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param client A `dask.distributed` client made with reticulate. Runs the passes over the layers
#'   on a cluster.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param join One of `"exact"`, `"inner"`. `"inner"` uses the ids that both sides have, where
#'   `"exact"` refuses unmatched ones.
#' @return An `icon_audit`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `fit`: The shares of the layers. Without layers it is `prediction_fit`.
#' - `prediction_fit`: The shares of the prediction, as one layer that is named after its scale.
#' - `validation`: Its `ood` is the reweighted test, and its `partial_r2` the joint test. `NULL` for
#'   a score, and for several labels, each of which has its own in [icon_of_label()].
#' - `subgroups`: Performance overall and by concept. `NULL` only in some files of format 2.
#' - `exploration`: `NULL` without layers, or with `n_patterns = 0`.
#' - `labels`: The outcomes, if there are several.
#' - `metric`: In which harm is measured, such as `"AUC"`.
#' - `scale`: Of `effects`: `"log-odds"`, `"log hazard"`, `"prediction"` (its own units) or
#'   `"score"`.
#' - `margin`, `allowed`, `prognostic`, `alpha`: As [icon_audit()] was given them, or chose them.
#' - `seed`: Passing it to [icon_audit()] repeats every part.
#' - `notes`: The remarks and warnings of all parts.
#' - `effects`: How the prediction differs on the audit's `scale`, with all else fixed. Each `level`
#'   is set against the commonest, its `reference`, and a number's upper quartile against its lower.
#'   A group's rows name their `column`, and those of several classes their `class`.
#' - `evidence`: One row for each concept, and label if there are several; the gravest first.
#'   `status` is concern, undecided, allowed or clear. `kind` is the `verdict` as one word, for
#'   programs, and `other` the concept that it names. `finding` is what decided it, and `detail` has
#'   every finding. docs/audit.md describes the columns of numbers.
#' - `passed`: Whether every concept is clear or allowed.
#' - `outcome`, `nobs`.
#' @export
icon_audit <- function(activations, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                       na.action, prediction = NULL, event = NULL, score = NULL, positive = NULL,
                       metric = NULL, threshold = NULL, margin = 0.01, allowed = NULL,
                       prognostic = NULL, layer = NULL, missing = "impute", curved = NULL,
                       weights = NULL, scale = NULL, n_boot = 1000, n_perm = 999, n_patterns = 10,
                       alpha = 0.05, seed = NULL, client = NULL, id = NULL, categorical = NULL,
                       na_values = NULL, date_format = NULL, as_is = NULL, groups = NULL,
                       cluster = NULL, join = "exact") {
  run_on_layers(invocation("audit"))
}

#' @title Split each layer's variance among the concepts, and say how much none of them explains
#' @description Split each layer's variance among the concepts, and say how much none of them
#'   explains.
#' @param activations One layer, a named list of layers with the input side first (as from
#'   [icon_layers()]), or a store from [icon_open_store()]. A layer has one row for each sample: a
#'   numeric vector, matrix or array, a `Matrix`, a data frame, an Arrow table, or a file's path.
#' @param concepts Each column is a concept, but for `id`, `cluster` and `weights`, unless `formula`
#'   picks terms. With `missing = "multiple"`, a list of data frames counts as your own imputations.
#'   So does a `mids` object from mice.
#' @param outcome What the model predicts: a column of `concepts`, one of `groups`, or a vector,
#'   then named `"outcome"`. It is always among the concepts. It may be `Surv(time, status)`.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param formula Such as `age ~ sex + factor(site) + ns(bmi, df = 4)`. Each term is one concept,
#'   and a left-hand side is the outcome. It may also come second. See [icon_data].
#' @param data Another name for `concepts`, as in `icon_fit(layers, age ~ sex, data = cohort)`.
#' @param subset The rows to use, as in [lm()]. It applies to the layers too.
#' @param na.action `na.omit` leaves out the rows with an `NA` in a concept or in a layer, and
#'   `na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides about
#'   the concepts.
#' @param missing One of `"drop"`, `"raise"`, `"multiple"`, `"impute"`. What to do with rows that
#'   lack a concept's value. `"multiple"` draws the values 20 times and averages the fits.
#'   `"impute"` fills them in by regression on the other concepts, and makes being missing a part of
#'   the concept.
#' @param given Concepts that are credited first, in this order. The others get only what they add.
#' @param curved Numeric concepts (with `TRUE`, all of them) that enter as natural splines with 4
#'   df. Unless it is `FALSE`, the fit also gains any curve or product whose credit a bystander
#'   would get.
#' @param select Give zero to the concepts that a layer does not need. The outcome and `given`
#'   always stay.
#' @param scale Whether a layer's columns count alike, or by their variance. By default they count
#'   alike, unless they look like principal components.
#' @param weights Sampling weights. Only their ratios matter. They are a column, with or without
#'   quotes, or a vector.
#' @param adjust Take from each share what the concept would explain by chance.
#' @param n_boot Bootstrap replicates for `confint`. 1,000 suits a report.
#' @param n_perm Permutations for `pvalues`.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param client A `dask.distributed` client made with reticulate. Runs the passes over the layers
#'   on a cluster.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param join One of `"exact"`, `"inner"`. `"inner"` uses the ids that both sides have, where
#'   `"exact"` refuses unmatched ones.
#' @return An `icon_fit`: a list of plain R data, with the methods in [icon_results], [icon_tidiers]
#'   and [icon_plots].
#' - `concepts`: How each concept was read: its `type` and its degrees of freedom, `df`.
#' - `df_model`: The degrees of freedom of all the concepts together.
#' - `direct`: The variance that each concept causes when it alone varies, as a part of the layer's.
#'   Direct shares do not sum to one. That of a concept which others partly determine is `NA`.
#' - `importance`: Each concept's share of each layer, corrected for chance unless `adjust = FALSE`.
#' - `importance_raw`: The shares before the chance correction. They sum to `rsquared`.
#' - `layers`: Each layer's `n_columns`, and `n_constant`: those that were left out as constant.
#' - `marginal`: The R² of the concept alone.
#' - `n_boot`: The number of bootstrap replicates.
#' - `n_dropped`: The number of rows of the activations that were left out.
#' - `n_effective`: The number of equally weighted rows that the rows used are worth.
#' - `n_imputations`: The number of imputations that were averaged, or zero.
#' - `n_incomplete`: Of `n_dropped`, those with missing values. Any others had a weight of zero.
#' - `n_perm`: The number of permutations. No p-value is below `1 / (n_perm + 1)`.
#' - `n_units`: The number of independent units: clusters, or else rows.
#' - `n_unmatched`: Of `n_dropped`, those that the join left out. `NULL` in a file of the first
#'   release.
#' - `nobs`: The number of rows used.
#' - `normalized`: `importance` scaled to sum to one in each layer, or zeros if nothing is
#'   explained.
#' - `notes`: Remarks on the data and the result, every warning among them.
#' - `outcome`: The name of the concept that is the outcome.
#' - `pvalues`: Permutation p-values for a unique contribution of zero. They need `n_perm`.
#' - `pvalues_adj`: `pvalues` after Holm's correction for the number of concepts, within each layer.
#' - `rsquared`: The mean least-squares R² of each layer's columns on all the concepts.
#' - `rsquared_adj`: `rsquared`, adjusted for the concepts' degrees of freedom.
#' - `selected`: `FALSE` for the concepts that `select = TRUE` dropped from a layer.
#' - `settings`: The options, the seed and the package versions that reproduce the result. Above 250
#'   rows or clusters, `boot_groups` and `perm_groups` count the random groups that were resampled
#'   in their place.
#' - `unexplained`: The share of each layer that no concept explains.
#' - `unique`: The R² that is lost when the concept is left out.
#' @export
icon_fit <- function(activations, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                     na.action, missing = "drop", given = NULL, curved = NULL, select = FALSE,
                     scale = NULL, weights = NULL, adjust = TRUE, n_boot = 0, n_perm = 0,
                     seed = NULL, client = NULL, id = NULL, categorical = NULL, na_values = NULL,
                     date_format = NULL, as_is = NULL, groups = NULL, cluster = NULL,
                     join = "exact") {
  run_on_layers(invocation("fit"))
}

#' @title Score the concepts by ICON and by seven baseline methods, on the same rows and encoding
#' @description Score the concepts by ICON and by seven baseline methods, on the same rows and
#'   encoding.
#' @param activations One layer, a named list of layers with the input side first (as from
#'   [icon_layers()]), or a store from [icon_open_store()]. A layer has one row for each sample: a
#'   numeric vector, matrix or array, a `Matrix`, a data frame, an Arrow table, or a file's path.
#' @param concepts Each column is a concept, but for `id`, `cluster` and `weights`, unless `formula`
#'   picks terms. With `missing = "multiple"`, a list of data frames counts as your own imputations.
#' @param outcome What the model predicts: a column of `concepts`, one of `groups`, or a vector,
#'   then named `"outcome"`. It is always among the concepts.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param formula Such as `age ~ sex + factor(site) + ns(bmi, df = 4)`. Each term is one concept,
#'   and a left-hand side is the outcome. It may also come second. See [icon_data].
#' @param data Another name for `concepts`, as in `icon_fit(layers, age ~ sex, data = cohort)`.
#' @param subset The rows to use, as in [lm()]. It applies to the layers too.
#' @param na.action `na.omit` leaves out the rows with an `NA` in a concept or in a layer, and
#'   `na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides about
#'   the concepts.
#' @param methods Any of `icon`, `probe`, `cav_classic`, `cav_signal`, `marginal_r2`,
#'   `coefficients`, `partial_r2` and `shapley_r2`. By default all of them, less the two CAVs if
#'   there are no gradients.
#' @param gradients For the CAVs, the derivative of one output of the model with respect to each
#'   layer, in any form that `activations` takes; or a named list from outputs to such named lists;
#'   or a store captured with gradients. By default, those of the store given as `activations`.
#' @param output The output (class) that the CAVs explain, where there are gradients for several.
#' @param binarize For the CAVs, split a number at its median and take each level of a factor
#'   against the rest. Otherwise a concept that is not binary gets `NA`.
#' @param n_orders The orders sampled for the Shapley values of more than 12 concepts. An even
#'   number.
#' @param missing One of `"drop"`, `"raise"`, `"multiple"`, `"impute"`. What to do with rows that
#'   lack a concept's value. `"multiple"` draws the values 20 times and averages the fits.
#'   `"impute"` fills them in by regression on the other concepts, and makes being missing a part of
#'   the concept.
#' @param curved Numeric concepts (with `TRUE`, all of them) that enter as natural splines with 4
#'   df. Unless it is `FALSE`, the fit also gains any curve or product whose credit a bystander
#'   would get. Only ICON gains the curves and products that were not asked for.
#' @param adjust Correct ICON's shares for chance. The baselines are as published, without a
#'   correction.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param client A `dask.distributed` client made with reticulate. Runs the pass that ICON and the
#'   regression baselines share. Probes and CAVs run here.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param join One of `"exact"`, `"inner"`. `"inner"` uses the ids that both sides have, where
#'   `"exact"` refuses unmatched ones.
#' @return An `icon_comparison`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `icon`: ICON's whole result, if it was among the methods.
#' - `nobs`, `n_dropped`: The rows used, and those left out.
#' - `outcome`, `cluster`: The outcome concept, and the column of repeated units.
#' - `output`: The model's output that the CAVs explain, if the gradients were labelled with one.
#' - `binarize`: Whether the CAVs split concepts that are not binary.
#' - `n_orders`: The orders behind the Shapley values, if they were sampled.
#' - `seed`: Passing it to [icon_compare()] repeats the result.
#' - `notes`: Every remark and warning about the data and the scores.
#' - `importance`: By method, the scores on its own scale: concepts by layers, `NA` where it has
#'   none.
#' - `kinds`: How each concept was read: numeric, binary, factor and so on.
#' - `methods`: The methods that were run, in the order asked for.
#' - `normalized`: By method, the scores as shares of their sum in each layer; all zero if that is
#'   zero.
#' - `reasons`: By method, why each `NA` score is one; empty text where there is a score.
#' - `shapley_se`: The Shapley values' standard errors from sampling orders: zero if they are exact.
#' @export
icon_compare <- function(activations, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                         na.action, methods = NULL, gradients = NULL, output = NULL,
                         binarize = FALSE, n_orders = 2000, missing = "drop", curved = NULL,
                         adjust = TRUE, seed = NULL, client = NULL, id = NULL, categorical = NULL,
                         na_values = NULL, date_format = NULL, as_is = NULL, groups = NULL,
                         cluster = NULL, join = "exact") {
  run_on_layers(invocation("compare"))
}

#' @title Find patterns in what the concepts leave unexplained, and the rows that show them most
#' @description Find patterns in what the concepts leave unexplained, and the rows that show them
#'   most.
#' @param layer One layer, in any form that [icon_fit()] takes.
#' @param concepts Each column is a concept, but for `id`, `cluster` and `weights`, unless `formula`
#'   picks terms. With `missing = "multiple"`, a list of data frames counts as your own imputations.
#' @param outcome What the model predicts: a column of `concepts`, one of `groups`, or a vector,
#'   then named `"outcome"`. It is always among the concepts.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param formula Such as `age ~ sex + factor(site) + ns(bmi, df = 4)`. Each term is one concept,
#'   and a left-hand side is the outcome. It may also come second. See [icon_data].
#' @param data Another name for `concepts`, as in `icon_fit(layers, age ~ sex, data = cohort)`.
#' @param subset The rows to use, as in [lm()]. It applies to the layers too.
#' @param na.action `na.omit` leaves out the rows with an `NA` in a concept or in a layer, and
#'   `na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides about
#'   the concepts.
#' @param n_patterns How many to look for. A narrow layer may hold fewer.
#' @param prediction The column of `concepts` that holds the model's output, and is then no concept.
#'   A list means folds, which are averaged; a named list gives each class's column of
#'   probabilities. It may also be the values, as `predict(model, newdata = data)` gives them: a
#'   vector, or a matrix with a named column for each class.
#' @param positive The class that a single column of scores stands for.
#' @param missing One of `"drop"`, `"raise"`, `"multiple"`, `"impute"`. What to do with rows that
#'   lack a concept's value. `"multiple"` draws the values 20 times and averages the fits.
#'   `"impute"` fills them in by regression on the other concepts, and makes being missing a part of
#'   the concept.
#' @param curved Numeric concepts (with `TRUE`, all of them) that enter as natural splines with 4
#'   df. Unless it is `FALSE`, the fit also gains any curve or product whose credit a bystander
#'   would get. With `FALSE`, a layer's bend with a number is a pattern too.
#' @param adjust Take from each column's shares what the concept would explain by chance.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param join One of `"exact"`, `"inner"`. `"inner"` uses the ids that both sides have, where
#'   `"exact"` refuses unmatched ones.
#' @return An `icon_exploration`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `layer`: The layer's name.
#' - `shape`: The shape of one row.
#' - `unexplained`: The share of the layer that the concepts leave, before any correction for
#'   chance.
#' - `nobs`, `n_dropped`: The rows used, and those left out.
#' - `outcome`, `cluster`: The outcome concept, and the column of repeated units.
#' - `seed`: Passing it to [icon_explore()] repeats the result.
#' - `notes`: Every remark and warning about the data.
#' - `channels`: The same for each channel, the first axis of a row. `NULL` if a row has one axis
#'   only.
#' - `concepts`: The concepts' values on the rows' ids: `NA` for a group or a spline.
#' - `patterns`: Each row's score on each pattern, in standard deviations, on the rows' ids.
#' - `repeating`: The patterns that two halves of the data each give on their own.
#' - `shares`: Each pattern's share of the whole layer's variance, in falling order.
#' - `units`: Each concept's unique share of each column of the layer; zero for a constant column.
#' @export
icon_explore <- function(layer, concepts, outcome = NULL, ..., formula = NULL, data, subset,
                         na.action, n_patterns = 10, prediction = NULL, positive = NULL,
                         missing = "drop", curved = NULL, adjust = TRUE, seed = NULL, id = NULL,
                         categorical = NULL, na_values = NULL, date_format = NULL, as_is = NULL,
                         groups = NULL, cluster = NULL, join = "exact") {
  run_on_layers(invocation("explore"))
}

#' @title Learn to take some concepts out of a layer, on these rows or any others
#' @description Learn to take some concepts out of a layer, on these rows or any others.
#' @param layer One layer, in any form that [icon_fit()] takes.
#' @param concepts Only the columns that are named are read.
#' @param remove The concepts to erase: columns, groups, or terms of the formula.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param formula Such as `age ~ sex + factor(site) + ns(bmi, df = 4)`. Each term is one concept,
#'   and a left-hand side is the outcome. It may also come second. See [icon_data].
#' @param data Another name for `concepts`, as in `icon_fit(layers, age ~ sex, data = cohort)`.
#' @param subset The rows to use, as in [lm()]. It applies to the layers too.
#' @param na.action `na.omit` leaves out the rows with an `NA` in a concept or in a layer, and
#'   `na.fail` refuses them. By default an `NA` in a layer is an error, and `missing` decides about
#'   the concepts.
#' @param keep Concepts whose effects stay as they are, such as the outcome. Otherwise, whatever
#'   goes with a removed concept is weakened with it.
#' @param shrinkage From 0 to 1: how far the layer's residual covariance is drawn towards
#'   independent columns. By default it is Ledoit and Wolf's. With 0 and nothing kept, the eraser is
#'   LEACE.
#' @param missing One of `"drop"`, `"raise"`, `"multiple"`, `"impute"`. What to do with rows that
#'   lack a concept's value. `"multiple"` draws the values 20 times and averages the fits.
#'   `"impute"` fills them in by regression on the other concepts, and makes being missing a part of
#'   the concept.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param join One of `"exact"`, `"inner"`. `"inner"` uses the ids that both sides have, where
#'   `"exact"` refuses unmatched ones.
#' @return An `icon_eraser`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `layer`: The layer's name.
#' - `shape`: The shape of one row.
#' - `removed`, `kept`: The concepts.
#' - `rank`: How many directions of the layer are changed.
#' - `shrinkage`: From 0 to 1: how far the residual covariance was drawn towards independent
#'   columns.
#' - `needs_labels`: Whether the layer is too narrow to tell the removed concepts from the kept
#'   ones. Only `predict` with labels then works.
#' - `nobs`, `n_dropped`: The rows used, and those left out.
#' - `notes`: Every remark and warning about the data.
#' @export
icon_erase <- function(layer, concepts, remove, ..., formula = NULL, data, subset, na.action,
                       keep = NULL, shrinkage = NULL, missing = "drop", id = NULL,
                       categorical = NULL, na_values = NULL, date_format = NULL, as_is = NULL,
                       groups = NULL, cluster = NULL, join = "exact") {
  run_on_layers(invocation("erase"))
}

#' @title Test whether a model's error depends on a concept's association with the outcome
#' @description Test whether a model's error depends on a concept's association with the outcome.
#'
#' For each concept two sets of rows are drawn, equal in size and in outcome distribution. In the
#'   out-of-distribution (OOD) set the concept is uncorrelated with the outcome; the control keeps
#'   the natural correlation. A model that uses the concept as a proxy errs more on the OOD set.
#'   With `reweight = TRUE` weights on all the rows remove the correlation, and nothing is drawn.
#' @param data Rows that the model was not trained on.
#' @param outcome The column that the model predicts: a number, a class or a time. A column with two
#'   values is a class.
#' @param prediction One column for each fold. For a class outcome: the predicted classes, scores,
#'   or a named list of each class to the column (or the folds' columns) of its probability. It may
#'   also be the values, as `predict(model, newdata = data)` gives them: a vector, or a matrix with
#'   a named column for each class.
#' @param concepts Columns, names in `groups`, or terms of `formula`. One of several columns needs
#'   `reweight`.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. An outcome that is
#'   `Surv(time, status)` needs none.
#' @param metric `"mae"` for a number; `"error"`, `"auc"`, `"brier"` or `"log_loss"` for classes;
#'   `"concordance"` for a time. For classes it is by default the AUC, or the error rate if there
#'   are no scores or there is a `threshold`. A positive `delta` means worse.
#' @param reweight Weight the rows instead of drawing sets. This has more power and no seed, and the
#'   options from `keep_distribution` to `min_size`, which govern the draw, do not apply.
#' @param curved With `reweight`, remove the curved link of these numeric concepts too, or of all. A
#'   link that is mostly curved is always removed as a curve.
#' @param reference The sample whose outcome distribution both sets copy. By default, `data`.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event.
#' @param threshold Where scores are cut for the error rate. By default 0.5; give 0 for logits.
#' @param alpha A concept is significant if every fold has a p-value below this, in one direction.
#' @param correction For the number of concepts: a method of statsmodels' `multipletests`. The paper
#'   has none. `"none"` means no correction.
#' @param formula Terms that other arguments may then name, such as `~ ns(bmi, df = 4)`.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param keep_distribution Give the OOD set the concept's overall distribution. `FALSE` gives each
#'   level equally many rows, as in the paper; the test then also reacts to levels that are merely
#'   harder.
#' @param bin_width Of the outcome's bins. By default 0.27 standard deviations; the paper has 2
#'   years.
#' @param concept_bins The number of quantile bins for a numeric concept.
#' @param max_correlation The correlation with the outcome left in the OOD set.
#' @param mean_tolerance How far each set's mean outcome may be from the reference's. By default
#'   1/150 of a standard deviation; the paper has 0.05 years.
#' @param variance_tolerance As `mean_tolerance`, for the variance, as a fraction.
#' @param min_size The fewest rows that a set may have.
#' @return An `icon_ood_test`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `nobs`: The rows that the sets were drawn from.
#' - `notes`: Every remark and warning.
#' - `metric`: Its name for a reader, such as `"MAE"`, `"error rate"` or `"AUC"`.
#' - `seed`: Passing it to [icon_ood_test()] draws the same sets. Weights need none.
#' - `reweight`: Whether weights removed the correlation, rather than a draw.
#' - `by_class`: With three or more classes: `tidy` for each `class` against the rest.
#' - `higher_is_better`: Whether `delta` is a fall in the metric, as for the AUC, rather than a
#'   rise.
#' - `sets`: By concept, how well the two sets are matched. docs/validation-tests.md has the
#'   columns. For an infeasible concept the figures are those of the nearest miss, if any was drawn.
#' - `significant`: By concept: the error changes in every fold, in one direction. `FALSE` if
#'   infeasible.
#' - `outcome`, `cluster`, `alpha`, `keep_distribution`, `correction`.
#' @export
icon_ood_test <- function(data, outcome, prediction, concepts, ..., event = NULL, metric = NULL,
                          reweight = FALSE, curved = FALSE, reference = NULL, seed = NULL,
                          positive = NULL, threshold = NULL, alpha = 0.05, correction = "holm",
                          formula = NULL, id = NULL, categorical = NULL, na_values = NULL,
                          date_format = NULL, as_is = NULL, groups = NULL, cluster = NULL,
                          keep_distribution = TRUE, bin_width = NULL, concept_bins = 5,
                          max_correlation = 0.03, mean_tolerance = NULL, variance_tolerance = 0.01,
                          min_size = 200) {
  run_on_table(invocation("ood_test"))
}

#' @title Test whether a concept explains any of the prediction that the outcome does not
#' @description Test whether a concept explains any of the prediction that the outcome does not.
#'
#' For each concept and fold, the regression of the prediction on the outcome and the other concepts
#'   is compared with the one that has this concept too. The partial R² is the share of the first
#'   model's residual variance that the concept explains.
#' @param data Rows that the model was not trained on.
#' @param outcome The column that the model predicts: a number, a class or a time.
#' @param prediction One column for each fold. For a class outcome, scores show more than predicted
#'   classes. A named list of each class to its probability is tested jointly, and by class. It may
#'   also be the values, as `predict(model, newdata = data)` gives them: a vector, or a matrix with
#'   a named column for each class.
#' @param concepts Columns of any type, names in `groups`, or terms of `formula`. An interaction is
#'   tested beyond the formula's terms of lower order.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. An outcome that is
#'   `Surv(time, status)` needs none.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event.
#' @param joint Hold the other concepts fixed, so that one that merely goes with a shortcut is not
#'   flagged. Gaps in concepts are then filled. `FALSE` takes each concept alone, as the paper does.
#' @param curved Test these numeric concepts, or all, as splines. By default all, given 40 rows or
#'   clusters for each. `FALSE` tests straight lines, as the paper does.
#' @param log_odds Test probabilities as log-odds, on which scale effects add up. Other scores stay
#'   as given.
#' @param robust Call a concept significant only if a second test agrees, one that allows a
#'   prediction curved in the outcome and errors of unequal variance. `FALSE` gives the paper's
#'   rule, which either of those misleads. The F-test's columns are the same both ways.
#' @param alpha A concept is significant if its corrected p-values are below this in every fold.
#' @param correction For the number of concepts: a method of
#'   `statsmodels.stats.multitest.multipletests`. `"none"` means no correction.
#' @param formula Terms that other arguments may then name, such as `~ ns(bmi, df = 4)`.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @return An `icon_partial_r2_test`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `nobs`: The rows with an outcome and predictions. A concept with missing values has fewer.
#' - `notes`: Every remark and warning.
#' - `joint`: Whether the other concepts were held fixed. The table's `aliased_with` then names
#'   those that determine a concept, wholly (no test) or in part (a test of the rest).
#' - `by_class`: With a probability for each class: `tidy` for each `class` by itself.
#' - `significant`: By concept: the corrected p-values are below `alpha` in every fold. `FALSE` if
#'   undefined. With `robust = TRUE` that holds for the robust test as well as for the F-test.
#' - `outcome`, `cluster`, `alpha`, `robust`, `correction`.
#' @export
icon_partial_r2_test <- function(data, outcome, prediction, concepts, ..., event = NULL,
                                 positive = NULL, joint = TRUE, curved = NULL, log_odds = TRUE,
                                 robust = TRUE, alpha = 0.05, correction = "holm", formula = NULL,
                                 id = NULL, categorical = NULL, na_values = NULL,
                                 date_format = NULL, as_is = NULL, groups = NULL, cluster = NULL) {
  run_on_table(invocation("partial_r2_test"))
}

#' @title Test the concepts that one or more results rank highest, and give a verdict on each
#' @description Test the concepts that one or more results rank highest, and give a verdict on each.
#'
#' Each gets [icon_ood_test()] and the joint [icon_partial_r2_test()], and a change in performance
#'   counts only if the prediction varies with the concept too. Terms, splines, factors, `cluster`,
#'   `groups` and `na_values` are by default as they were fitted.
#' @param results What [icon_fit()] or [icon_compare()] returned, or its file. A list holds folds,
#'   whose importances are averaged. A named list names methods or models, each a result or a list
#'   of them.
#' @param data The outcome, predictions and concepts, best of rows that neither the model's training
#'   nor `results` used.
#' @param prediction One column for each fold, or a named list of each class to its probability. It
#'   may also be the values, as `predict(model, newdata = data)` gives them: a vector, or a matrix
#'   with a named column for each class.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param outcome A column of `data`. By default, that of the results.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. An outcome that is
#'   `Surv(time, status)` needs none.
#' @param metric `"mae"` for a number; `"error"`, `"auc"`, `"brier"` or `"log_loss"` for classes;
#'   `"concordance"` for a time. For classes it is by default the AUC, or the error rate if there
#'   are no scores or there is a `threshold`. A positive `delta` means worse.
#' @param reweight Weight the rows instead of drawing sets: by default, unless an option of the draw
#'   is given.
#' @param joint `FALSE` gives the paper's rule: the OOD test alone decides, and a concept that
#'   cannot have it gets the plain partial-R² test.
#' @param direct Rank a fit's concepts by the larger of the share and the direct share, since the
#'   share understates a shortcut that follows the outcome. `FALSE` ranks by the share.
#' @param top How many concepts to take from each method, beside the outcome.
#' @param layer The name or position of the layer to rank in. By default the last hidden one: the
#'   last, unless that has one column or is named output, logit, logits or prediction. A position
#'   counts from 1.
#' @param methods The methods to rank by. By default, all in `results`.
#' @param reference The sample whose outcome distribution both sets copy. By default, `data`.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param robust Call a concept significant only if a second test agrees, one that allows a
#'   prediction curved in the outcome and errors of unequal variance. `FALSE` gives the paper's
#'   rule, which either of those misleads. The F-test's columns are the same both ways.
#' @param alpha The level of the tests.
#' @param correction For the number of concepts: a method of
#'   `statsmodels.stats.multitest.multipletests`. `"none"` means no correction.
#' @param ood_correction The `correction` of [icon_ood_test()]. `"none"` means no correction.
#' @param curved Test these numeric concepts, or all, as splines. By default all, given 40 rows or
#'   clusters for each. `FALSE` tests straight lines, as the paper does.
#' @param log_odds Test probabilities as log-odds, on which scale effects add up. Other scores stay
#'   as given.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event.
#' @param threshold Where scores are cut for the error rate. By default 0.5; give 0 for logits.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @param keep_distribution Give the OOD set the concept's overall distribution. `FALSE` gives each
#'   level equally many rows, as in the paper; the test then also reacts to levels that are merely
#'   harder.
#' @param bin_width Of the outcome's bins. By default 0.27 standard deviations; the paper has 2
#'   years.
#' @param concept_bins The number of quantile bins for a numeric concept.
#' @param max_correlation The correlation with the outcome left in the OOD set.
#' @param mean_tolerance How far each set's mean outcome may be from the reference's. By default
#'   1/150 of a standard deviation; the paper has 0.05 years.
#' @param variance_tolerance As `mean_tolerance`, for the variance, as a fraction.
#' @param min_size The fewest rows that a set may have.
#' @return An `icon_validation`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `notes`: Every remark and warning.
#' - `methods`, `layers`, `n_folds`: Each ranking's name, its layer, and the number of results that
#'   it averages.
#' - `ood`: The OOD test of every chosen concept.
#' - `partial_r2`: The joint partial-R² test of all, or else the plain one of those without an OOD
#'   test.
#' - `significant`: By concept, whether its test was significant in every fold.
#' - `verdicts`: By concept, what its test shows, in a sentence.
#' - `outcome`, `nobs`, `cluster`, `alpha`, `seed`.
#' @export
icon_validate <- function(results, data, prediction, ..., outcome = NULL, event = NULL,
                          metric = NULL, reweight = NULL, joint = TRUE, direct = TRUE, top = 5,
                          layer = NULL, methods = NULL, reference = NULL, seed = NULL,
                          robust = TRUE, alpha = 0.05, correction = "holm", ood_correction = "holm",
                          curved = NULL, log_odds = TRUE, positive = NULL, threshold = NULL,
                          id = NULL, categorical = NULL, na_values = NULL, date_format = NULL,
                          as_is = NULL, groups = NULL, cluster = NULL, keep_distribution = TRUE,
                          bin_width = NULL, concept_bins = 5, max_correlation = 0.03,
                          mean_tolerance = NULL, variance_tolerance = 0.01, min_size = 200) {
  run_on_table(invocation("validate"))
}

#' @title Measure a model's performance, overall and in each level of some concepts
#' @description Measure a model's performance, overall and in each level of some concepts.
#' @param data Rows that the model was not trained on.
#' @param outcome The column that the model predicts: a number, a class or a time. A column with two
#'   values is a class. With a list of outcomes, `prediction` maps each to its column.
#' @param prediction One column for each fold. For a class outcome: the predicted classes, scores,
#'   or a named list of each class to the column (or the folds' columns) of its probability. With a
#'   list of outcomes, `prediction` maps each to its column. It may also be the values, as
#'   `predict(model, newdata = data)` gives them: a vector, or a matrix with a named column for each
#'   class.
#' @param by The columns to split by, each by itself. A numeric outcome may be among them. Rows that
#'   lack one are its level `"(missing)"`.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. With a list of outcomes,
#'   `prediction` maps each to its column. An outcome that is `Surv(time, status)` needs none.
#' @param horizon With `event`: the prediction is the risk by this time, and the metrics of two
#'   classes apply, weighted for censoring.
#' @param score A column with a figure for each row, such as Dice, in place of `outcome` and
#'   `prediction`.
#' @param metrics For classes `"auc"`, `"auprc"`, `"sensitivity"`, `"specificity"`, `"ppv"`,
#'   `"npv"`, `"net_benefit"`, `"error"`, `"brier"`, `"log_loss"`, `"calibration_intercept"`,
#'   `"calibration_slope"` and `"observed_expected"`; for a number `"mae"`, `"bias"` and
#'   `"calibration_slope"`; for a time `"concordance"`; for a score `"mean"`. By default the usual
#'   ones that the prediction allows.
#' @param intersect Also split by all of `by` at once.
#' @param bins The number of quantile bins for a number, up to 100.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event. With a list of outcomes, `prediction` maps
#'   each to its column.
#' @param threshold Where scores are cut for the error rate. By default 0.5; give 0 for logits. With
#'   a list of outcomes, `prediction` maps each to its column.
#' @param sensitivity Sets the threshold so that all rows together reach this sensitivity.
#' @param cluster The column of repeated units, such as the person, which are counted whole.
#' @param weights Sampling weights, or their column.
#' @param n_boot They have no effect: intervals and p-values need no resampling.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param alpha One less the intervals' coverage, and the level of the tests.
#' @param correction For the number of levels, metrics and outcomes of each concept: a method of
#'   statsmodels' `multipletests`. `"none"` means no correction.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @return An `icon_subgroups`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `outcome_type`: `"number"`, `"binary"`, `"classes"`, `"time"` or `"score"`.
#' - `nobs`: The rows with an outcome and predictions.
#' - `notes`: Every remark and warning.
#' - `across`: For each concept and metric, a random-effects model of the levels. `estimate` is
#'   their mean, and `new_lower` to `new_upper` the range to expect in a new level. `tau` is their
#'   SD, as a logit for a metric from 0 to 1 and as a logarithm for an error or a ratio. `i2` is the
#'   share of their spread that is not chance.
#' - `by_class`: With three or more classes: `tidy` for each `class` against the rest.
#' - `calibration`: The mean `predicted` and `observed` in bins of each level's predictions. With
#'   several classes: the highest probability, and how often that class is right. `NULL` unless the
#'   prediction is a probability or in the outcome's units.
#' - `curves`: `y` by `x`, with a band, for each `curve`: "roc", "precision" and "decision".
#' - `overall`: All rows together: by default every metric that a paper gives, with its `threshold`.
#' - `significant`: By concept: a level differs from the rest in some metric, the same way in every
#'   fold.
#' - `within`: The AUC or concordance over all pairs of rows (`pooled`) and `within` levels. Their
#'   `gap`, from `lower` to `upper`, comes from pairs of rows in different levels.
#' - `outcome`, `cluster`, `n_boot`, `alpha`, `correction`, `seed`, `horizon`, `weights`.
#' @export
icon_subgroups <- function(data, outcome = NULL, prediction = NULL, by = NULL, ..., event = NULL,
                           horizon = NULL, score = NULL, metrics = NULL, intersect = FALSE,
                           bins = 4, positive = NULL, threshold = NULL, sensitivity = NULL,
                           cluster = NULL, weights = NULL, n_boot = 1000, seed = NULL, alpha = 0.05,
                           correction = "holm", id = NULL, categorical = NULL, na_values = NULL,
                           date_format = NULL, as_is = NULL) {
  run_on_table(invocation("subgroups"))
}

#' @title Weight every row so that several concepts at once are uncorrelated with the outcome
#' @description Weight every row so that several concepts at once are uncorrelated with the outcome.
#'
#' The outcome and each concept keep their distribution. Give the weights to a loss or a sampler,
#'   and a model gains nothing from using those concepts as a stand-in. Where they overlap the
#'   outcome too little for that, the weights remove what they can, and a warning says what is left.
#' @param data The training rows.
#' @param outcome A str.
#' @param concepts Columns of any type. A row that lacks one is balanced on the others.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. An outcome that is
#'   `Surv(time, status)` needs none.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event.
#' @param max_weight No row counts more than this many average rows. A lower bound is used where it
#'   is enough.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @export
icon_balance_weights <- function(data, outcome, concepts, ..., event = NULL, positive = NULL,
                                 max_weight = 30.0, id = NULL, categorical = NULL, na_values = NULL,
                                 date_format = NULL, as_is = NULL) {
  run_on_table(invocation("balance_weights"))
}

#' @title Split a change in performance between two cohorts among the outcome, concepts and the rest
#' @description Split a change in performance between two cohorts among the outcome, concepts and
#'   the rest.
#'
#' The audit's effects model, fitted on the development rows, says what people like the external
#'   ones would have been given. The step to that forecast is split among the mix of outcomes and
#'   each concept's link with the outcome. The rest is where similar people are scored differently.
#' @param development Held-out rows of the cohort that the model was built on. Every column that no
#'   option names is a concept.
#' @param external The other cohort, with the same outcome and concepts. Without the prediction, the
#'   result stops at the forecast.
#' @param outcome The column that the model predicts: a number, a class or a time. It may be
#'   `Surv(time, status)`, or a formula that picks the concepts too, as in [icon_audit()].
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param prediction One column for each fold. For a class outcome: the predicted classes, scores,
#'   or a named list of each class to the column (or the folds' columns) of its probability.
#' @param metric In which harm is measured. By default the AUC for scores of classes, the MAE for a
#'   number and the concordance for a time.
#' @param event The column that is 1 where the outcome is the time of an event, and 0 where it is
#'   censored. The prediction is then a risk: higher for an earlier event. An outcome that is
#'   `Surv(time, status)` needs none.
#' @param positive The class that a high score stands for. By default the larger of two numeric
#'   codes. With `event`, the value that marks an event.
#' @param threshold Where scores are cut for the error rate. By default 0.5; give 0 for logits.
#' @param curved Whether numbers enter as splines. By default they do, given 10 rows for each
#'   column.
#' @param weights The column of sampling weights, in both tables.
#' @param alpha One less the intervals' coverage.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @param groups Columns that are one concept.
#' @param cluster The column of repeated units, such as people with several scans. Chance, intervals
#'   and p-values then count units, not rows.
#' @return An `icon_transfer`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `nobs`, `n_external`: The rows of the two cohorts.
#' - `performance`: The metric in `development`, as `expected` in the other cohort, and `external`.
#' - `unseen`: The levels and ranges that development lacks, with their share of the external rows.
#' - `outcome`, `metric`, `higher_is_better`, `cluster`, `alpha`, `notes`.
#' @export
icon_transfer <- function(development, external, outcome, ..., prediction, metric = NULL,
                          event = NULL, positive = NULL, threshold = NULL, curved = NULL,
                          weights = NULL, alpha = 0.05, id = NULL, categorical = NULL,
                          na_values = NULL, date_format = NULL, as_is = NULL, groups = NULL,
                          cluster = NULL) {
  run_transfer(invocation("transfer"))
}

#' @title Draw a subsample in which a concept is uncorrelated with the outcome, to retrain on
#' @description Draw a subsample in which a concept is uncorrelated with the outcome, to retrain on.
#'
#' Train one model on it and one on its twin, which has the same size and the same distributions of
#'   outcome and concept but keeps their natural correlation. The gap in accuracy is what that
#'   correlation gave the model.
#' @param data A table or path.
#' @param outcome,concept Columns, each a number or a factor.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param twin Return the twin. Leave every other argument as it was for the balanced sample.
#' @param match Other columns, such as age, whose mean and variance or whose levels' shares should
#'   agree between the two samples.
#' @param size The number of rows. By default, about the most that can be balanced: a tenth at
#'   least.
#' @param max_correlation The correlation that may remain.
#' @param seed It is fixed, and not drawn from R's generator, so that two calls give a sample and
#'   its twin.
#' @param cluster The column of repeated units, such as the person, whose rows are drawn together.
#'   The sizes of the sample and its twin then agree only closely, with each other and with `size`.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @export
icon_balance <- function(data, outcome, concept, ..., twin = FALSE, match = NULL, size = NULL,
                         max_correlation = 0.01, seed = 0, cluster = NULL, id = NULL,
                         categorical = NULL, na_values = NULL, date_format = NULL, as_is = NULL) {
  run_balance(invocation("balance"))
}

#' @title Measure how a model's output and accuracy change when a concept is erased from a layer
#' @description Measure how a model's output and accuracy change when a concept is erased from a
#'   layer.
#'
#' Beside it stands the change when each row is moved about as far along random directions.
#' @param eraser Fitted on other rows than these. A warning says if it was not.
#' @param model A function from the layer's values to the model's output.
#' @param data Rows of the layer.
#' @param outcome Each row's true value or class. A named vector is joined on its index if the data
#'   have ids.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param metric One of `"mae"`, `"auc"`, `"error"`, `"brier"`, `"log_loss"`. By default `"mae"` for
#'   a number and `"auc"` for classes.
#' @param classes The class of each column of the output, unless the outcome counts them from 0.
#' @param positive One class to measure against the rest, or the class that a single output stands
#'   for.
#' @param cluster Each row's repeated unit, such as the person, for the intervals.
#' @param n_random How many sets of random directions. Each takes one more run of the model.
#' @param seed A whole number, which gives the same numbers as in Python. Without it, a call that
#'   draws takes a seed from R's generator, so [set.seed()] makes it repeatable.
#' @param preprocess Turns a Pillow image into the model's input: a torchvision transform, a Hugging
#'   Face processor, or the name or folder of one. By default a JPEG, PNG or TIFF file arrives as
#'   (channels, height, width), with 8 or 16 bits scaled to run from 0 to 1.
#' @param na_values,as_is As in [icon_fit()], for the outcome.
#' @return An `icon_erasure_test`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `layer`: The layer's name.
#' - `removed`, `kept`: The eraser's concepts.
#' - `output_sd`: The untouched output's standard deviation, averaged over its columns.
#' - `nobs`, `n_fitted`: The rows, and how many of them were recognised as rows that the eraser was
#'   fitted on.
#' - `n_random`: The sets of random directions.
#' - `seed`: Passing it to [icon_erasure_test()] repeats the result.
#' - `notes`: Every remark and warning about the data.
#' @export
icon_erasure_test <- function(eraser, model, data, outcome = NULL, ..., metric = NULL,
                              classes = NULL, positive = NULL, cluster = NULL, n_random = 20,
                              seed = NULL, preprocess = NULL, na_values = NULL, as_is = NULL) {
  run_erasure_test(invocation("erasure_test"))
}

#' @title Run a model with and without an edit of its inputs, and measure what changes
#' @description Run a model with and without an edit of its inputs, and measure what changes.
#' @param model A function from the data to the model's output, such as `function(x) predict(fitted,
#'   x, type = "response")`.
#' @param data The model's inputs: a data frame, a matrix, an array or a vector.
#' @param edit A function that returns the edited data, the edited data themselves, or a named list
#'   of either. Every row must keep its place.
#' @param outcome Each row's true value or class.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param metrics As in [icon_subgroups()]. By default the MAE and bias, or the AUC, error rate,
#'   sensitivity and specificity.
#' @param threshold Where a single output, or the positive class's probability, becomes a decision.
#'   By default a classifier's own rule, the likeliest class, 0.5 for a probability or 0 for a
#'   logit.
#' @param cluster Each row's repeated unit, such as the person, for the intervals.
#' @param classes The class of each column of the output, unless the outcome counts them from 0.
#' @param positive One class to measure against the rest, or the class that a single output stands
#'   for.
#' @param ids One id for each row, or the column that holds them.
#' @param na_values,as_is As in [icon_fit()], for the outcome.
#' @return An `icon_intervention`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `output_sd`: The untouched output's standard deviation, averaged over its columns.
#' - `nobs`: The rows.
#' - `notes`: Every remark and warning about the data.
#' - `finding`: A sentence for each edit: the output, the decisions and the first metric.
#' @export
icon_intervene <- function(model, data, edit, outcome = NULL, ..., metrics = NULL, threshold = NULL,
                           cluster = NULL, classes = NULL, positive = NULL, ids = NULL,
                           na_values = NULL, as_is = NULL) {
  run_intervene(invocation("intervene"))
}

#' @title Name the people, and the near-duplicate rows, that are in both training and test data
#' @description Name the people, and the near-duplicate rows, that are in both training and test
#'   data.
#' @param train,test The same layer for each set of rows, in any form that [icon_fit()] takes. The
#'   embedding of a general image model works best.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param cluster The person, lesion or slide of each training row, and of each test row. They come
#'   as a list of two vectors, without names.
#' @param id,na_values,as_is As in [icon_fit()], for layers that are tables.
#' @return An `icon_leaks`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `shared`: The people on both sides, if people were given.
#' - `n_train`, `n_test`, `n_named`: The rows, and the test rows that are named.
#' - `n_shared`, `n_shared_rows`: The people on both sides, and their test rows.
#' - `cutoff`: The ratio below which a pair is named.
#' - `notes`: Every remark and warning about the data.
#' - `finding`: The result in words, without any id.
#' @export
icon_find_leaks <- function(train, test, ..., cluster = NULL, id = NULL, na_values = NULL,
                            as_is = NULL) {
  run_plain(invocation("find_leaks"))
}

#' @title A pattern's share, or a concept's unique share, at each position of a spatial layer
#' @description A pattern's share, or a concept's unique share, at each position of a spatial layer.
#'
#' It is the mean over the axis `channels` of a row. By default that is the first, but the last for
#'   colour images, and `NULL`, which keeps every axis, for a row of only two.
#' @param x A result of [icon_explore()].
#' @param name A pattern or a concept.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param channels The axis of a row to average over, counting from 1.
#' @export
icon_map <- function(x, name, ..., channels = "auto") {
  run_method(invocation("map"))
}

#' @title The part of an audit of several labels that concerns one of them
#' @description The part of an audit of several labels that concerns one of them.
#' @param x A result of [icon_audit()] with several labels.
#' @param label One of them.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @export
icon_of_label <- function(x, label, ...) {
  run_method(invocation("of_label"))
}

#' @title Average the fits of several folds or seeds, and compare models
#' @description Average the fits of several folds or seeds, and compare models.
#'
#' Runs count equally. Those on the same rows are paired, and need the same `seed`; those on
#'   different rows are independent. Runs that share only some rows are refused.
#' @param results With the same concepts and options. Intervals need the same `n_boot` in all.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @return An `icon_combined`: a list of plain R data, with the methods in [icon_results],
#'   [icon_tidiers] and [icon_plots].
#' - `direct`: The mean of the runs' direct shares.
#' - `importance`: The mean of the runs' shares.
#' - `marginal`: The mean of what each concept explains alone.
#' - `models`: The models' names. `NULL` were given if it is empty.
#' - `n_boot`: The number of bootstrap replicates that every run has.
#' - `outcome`: The name of the concept that is the outcome.
#' - `runs`: Each run's `model`, `nobs` and `rows`, which is equal for the same rows.
#' - `unexplained`: The mean share of each layer that no concept explains.
#' - `unique`: The mean of what each concept explains beyond the others.
#' - `notes`.
#' @export
icon_combine <- function(results, ...) {
  run_plain(invocation("combine"))
}

#' @title Open a result that a result's `save` wrote, in this or any earlier release
#' @description Open a result that a result's `save` wrote, in this or any earlier release.
#' @param path A file.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @export
icon_load <- function(path, ...) {
  run_plain(invocation("load"))
}

#' @title Read a table of concepts or features as icon_fit() would read it
#' @description Read a table of concepts or features as [icon_fit()] would read it.
#'
#' The delimiter, encoding, header row and column types are found from the file. Blank cells, `n/a`,
#'   `NA` and `NaN` are missing. Nothing else is recoded on a guess: a doubtful value gets a
#'   warning, and a file that can be read in two ways is refused.
#' @param path A CSV or TSV file, plain or gzipped, or an xlsx, Parquet, Feather, SPSS, Stata or SAS
#'   file; or a folder of Parquet files.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param columns Read only these columns, and `id`.
#' @param decimal One of `"."`, `","`. The decimal mark, where a value such as `1,234` is ambiguous.
#' @param sheet The sheet of a workbook. By default, the first that holds a table.
#' @param encoding The encoding of a text file that is neither Unicode nor Windows-1252, such as
#'   `"cp1250"`.
#' @param sep The character between the cells of a text file.
#' @param label_rows How many rows of labels or units stand under the header. They are skipped. By
#'   default none is, and such rows get a warning, which `0` turns off.
#' @param id The column that identifies a row. It is kept as text, and must be complete and unique.
#'   Inputs are joined on it; without it, labelled ones are joined on their labels and others by
#'   position.
#' @param categorical Columns whose numbers are codes for levels.
#' @param na_values Further values that mean missing, such as -9999, everywhere or by column.
#' @param date_format The format of dates held as text, such as `%d/%m/%Y`, where it is ambiguous.
#' @param as_is Columns or layers whose suspect values are real, and so are not refused. `TRUE`
#'   means all.
#' @export
icon_read_table <- function(path, ..., columns = NULL, decimal = NULL, sheet = NULL,
                            encoding = NULL, sep = NULL, label_rows = NULL, id = NULL,
                            categorical = NULL, na_values = NULL, date_format = NULL,
                            as_is = NULL) {
  run_plain(invocation("read_table"))
}

#' @title Open a store that `capture` or icon_read_nifti() wrote. Its values stay on disk
#' @description Open a store that `capture` or [icon_read_nifti()] wrote. Its values stay on disk.
#' @param path The folder of a store.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @export
icon_open_store <- function(path, ...) {
  run_plain(invocation("open_store"))
}

#' @title Read a cohort's images, which share a grid, into a store with one row an image
#' @description Read a cohort's images, which share a grid, into a store with one row an image.
#'
#' Images whose axes are ordered or directed differently are turned to match the first. Nothing is
#'   resampled: another grid is an error.
#' @param images A list of files or nibabel images, a pattern such as `"scans/**/*_T1w.nii.gz"`, a
#'   folder (plain or BIDS), one 4D image, or a named list of id to file.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param mask Keep the voxels where it is not zero. `"finite"` keeps those that are finite in every
#'   image, and reads the images twice.
#' @param atlas Whole-number labels, 0 for none. The layer then holds each region's mean.
#' @param ids One for each row. By default they come from the file names: `sub-01` in BIDS,
#'   otherwise the name without its extension. The volumes of a 4D image have none.
#' @param out The folder to write. The default is deleted when R ends.
#' @param as_is The layers (`"voxels"`, whose sform is then trusted) or the `"mask"` (of
#'   probabilities) that are meant as they are, and so are not refused. `TRUE` means all.
#' @export
icon_read_nifti <- function(images, ..., mask = NULL, atlas = NULL, ids = NULL, out = NULL,
                            as_is = NULL) {
  run_read_nifti(invocation("read_nifti"))
}

#' @title Write a file that icon_load() opens in this and every later release
#' @description Write a file that [icon_load()] opens in this and every later release.
#' @param fit A result.
#' @param path A file.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param rows Include the ids and values of single rows. Share such a file as you would the table.
#'   An exploration keeps them by default.
#' @export
icon_save <- function(fit, path, ..., rows = FALSE) {
  run_writer(invocation("save"))
}

#' @title Write the whole audit as one self-contained HTML file
#' @description Write the whole audit as one self-contained HTML file.
#' @param fit A result of [icon_audit()] or [icon_fit()].
#' @param path A file.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param title,description A heading, and a paragraph on the model and the data.
#' @param images For an audit: an array of images, their paths, or their folder. The page then
#'   shows, and so holds, the most extreme images of each pattern that repeats.
#' @param repair An `icon_eraser`, the test of one, or the `icon_audit` of a repaired model.
#' @param intervention,transfer,leaks What [icon_intervene()], [icon_transfer()] and
#'   [icon_find_leaks()] return. An edit that is named after a concept is set beside that concept's
#'   verdict.
#' @param categories Colours the bars by groups of concepts, as in `plots.shares`.
#' @param comparison A result of [icon_compare()].
#' @param rows Name rows by their ids. By default the page holds no id and no row's values.
#' @param layer The layer that the findings speak of. By default the last.
#' @param checks A result of [icon_validate()], [icon_ood_test()] or [icon_partial_r2_test()], or a
#'   list of them.
#' @param alpha 0.05 gives 95% intervals.
#' @export
icon_report <- function(fit, path, ..., title = NULL, description = NULL, images = NULL,
                        repair = NULL, intervention = NULL, transfer = NULL, leaks = NULL,
                        categories = NULL, comparison = NULL, rows = FALSE, layer = NULL,
                        checks = NULL, alpha = 0.05) {
  run_writer(invocation("report"))
}

#' @title The layer without the removed concepts, in its own shape and units
#' @description The layer without the removed concepts, in its own shape and units.
#' @param object A result of [icon_erase()].
#' @param newdata Any rows of the layer. Named columns may come in any order.
#' @param concepts The removed concepts for every row, read and joined as in [icon_erase()]. Their
#'   fitted effect is then subtracted. Where they are lacking, they are read from the layer itself.
#' @param ... Not used. The arguments after it need their full names, and a misspelt one is an
#'   error. `NULL` means the default.
#' @param id The column that identifies these rows, if it is not the one that [icon_erase()] was
#'   given.
#' @param out A folder for the result as a store.
#' @export
predict.icon_eraser <- function(object, newdata, concepts = NULL, ..., id = NULL, out = NULL) {
  run_transform(invocation("transform"))
}
