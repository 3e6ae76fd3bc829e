patients <- clinic()
patients$seen <- as.Date("2020-01-01") + seq_len(nrow(patients))
patients$stay <- as.difftime(seq_len(nrow(patients)) %% 7, units = "days")
patients$basis <- poly(patients$age, 2)
fitted <- glm(ill ~ site + basis + seen + stay, binomial, patients)
risk <- function(x) predict(fitted, x, type = "response")
move <- function(x) `[<-`(x, TRUE, "site", x$site[1])
change <- function(result) stats::setNames(tidy(result)$estimate, tidy(result)$term)

test_that("the changes are those of R's own predictions, and the table is Python's", {
  result <- icon_intervene(risk, patients, move, patients$ill, threshold = 0.4)
  before <- unname(risk(patients))
  after <- unname(risk(move(patients)))
  auc <- function(score) survival::concordance(patients$ill ~ score)$concordance
  expect_equal(change(result)[c("output", "flips", "auc")], c(
    output = mean(abs(after - before)), flips = mean((after >= 0.4) != (before >= 0.4)),
    auc = auc(after) - auc(before)
  ), tolerance = 1e-10)
  np <- function(x) reticulate::np_array(x)
  direct <- reticulate::import("icon_stats", convert = FALSE)$intervene(
    reticulate::import("numpy", convert = FALSE)$asarray, np(before), np(after), np(patients$ill),
    threshold = 0.4
  )
  expect_equal(as.data.frame(result), from_python(direct$to_frame()), tolerance = 1e-10)
  given <- icon_intervene(risk, patients, move(patients), patients$ill, threshold = 0.4)
  expect_identical(tidy(given), tidy(result))
})

test_that("each edit has its own rows, and one that the model ignores changes nothing", {
  edits <- list(unused = function(x) `$<-`(x, "risk", 0), moved = move)
  rows <- tidy(icon_intervene(risk, patients, edits))
  moved <- mean(abs(risk(move(patients)) - risk(patients)))
  expect_equal(rows$estimate[rows$term == "output"], c(0, moved))
  expect_identical(unique(rows$edit), names(edits))
  inputs <- matrix(1:200, 100)
  expect_equal(change(icon_intervene(rowSums, inputs, function(x) x + 1))[["output"]], 2)
  expect_equal(change(icon_intervene(abs, 1:100 / 2, function(x) x + 3))[["output"]], 3)
})

test_that("a column for each class is read by its name, and repeated people are clusters", {
  flowers <- transform(iris, Species = factor(Species, rev(levels(Species))))
  model <- nnet::multinom(Species ~ Sepal.Length, flowers, trace = FALSE)
  run <- function(x) predict(model, x, type = "probs")
  longer <- function(x) transform(x, Sepal.Length = Sepal.Length + 0.5)
  wrong <- function(x) mean(predict(model, x) != x$Species)
  result <- icon_intervene(run, flowers, longer, flowers$Species, metrics = "error")
  expect_equal(change(result)[["error"]], wrong(longer(flowers)) - wrong(flowers))
  people <- rep(1:50, each = 3)
  named <- icon_intervene(run, cbind(flowers, patient_id = people), longer)
  expect_equal(tidy(named), tidy(icon_intervene(run, flowers, longer, cluster = people)))
})

test_that("an edit that would mislead is refused", {
  refused <- function(edit, cause, model = risk) {
    expect_error(icon_intervene(model, patients, edit), cause, class = "icon_input_error")
  }
  refused(identity, "leaves the data as they were")
  refused(function(x) x[-1, ], "must keep every row")
  refused(function(x) x[order(x$age), ], "another order")
  refused(function(x) x$age, "all the edited data")
  refused(list(move, move), "name of its own")
  refused(move, "function of the data", fitted)
})
