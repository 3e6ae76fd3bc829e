# Simulates cohort.csv, and writes what riskRegression, survival and metafor find in it to r.csv.
# Run it in this folder, then make.py.
suppressMessages({
  library(survival)
  library(riskRegression)
  library(metafor)
})
set.seed(1)
n <- 900
horizon <- 4
site <- rep(letters[1:6], length.out = n)
marker <- rnorm(n)
strength <- seq(0.2, 1.7, length.out = 6)[factor(site)]
times <- cbind(
  runif(n, 0, 14),
  rexp(n, exp(strength * marker - 2.3)),
  rexp(n, 0.06)
)
d <- data.frame(
  site = site,
  # Tenths of a year give ties between events and censored times. None lies on the horizon.
  time = round(apply(times, 1, min), 1) + 0.05,
  status = apply(times, 1, which.min) - 1,
  risk = round(0.01 + 0.98 * (1 - exp(-horizon * exp(0.8 * marker - 2.5))), 3),
  dice = round(plogis(1.5 + strength / 4 + rnorm(n)), 3)
)
d$any <- 1 * (d$status > 0)
write.csv(d, "cohort.csv", row.names = FALSE, quote = FALSE)

found <- NULL
record <- function(case, level, ...) {
  values <- c(...)
  found <<- rbind(found, data.frame(case, level, name = names(values), value = unname(values)))
}
for (event in c("any", "status")) {
  for (level in c("(all)", "b", "f")) {
    own <- d[level == "(all)" | d$site == level, ]
    own$state <- own[[event]]
    scored <- Score(
      list(own$risk), Hist(time, state) ~ 1, own,
      times = horizon, cause = 1, null.model = FALSE
    )
    curve <- summary(survfit(Surv(time, factor(state)) ~ 1, own), times = horizon)
    # survival's redistribution to the right gives the weights for censoring.
    own$weight <- rttright(Surv(time, factor(state)) ~ 1, own, times = horizon, renorm = FALSE)
    own$case <- own$state == 1 & own$time <= horizon
    called <- own$risk > 0.3
    share <- function(part, whole) sum(own$weight[part & whole]) / sum(own$weight[whole])
    logistic <- function(formula) {
      coef(glm(formula, quasibinomial, own, weights = weight, control = list(epsilon = 1e-14)))
    }
    record(
      event, level,
      auc = scored$AUC$score$AUC, auc_se = scored$AUC$score$se,
      brier = scored$Brier$score$Brier, brier_se = scored$Brier$score$se,
      observed_expected = curve$pstate[[2]] / mean(own$risk),
      sensitivity = share(called, own$case), specificity = share(!called, !own$case),
      ppv = share(own$case, called), npv = share(!own$case, !called),
      net_benefit = share(called & own$case, TRUE) - share(called & !own$case, TRUE) * 3 / 7,
      calibration_intercept = logistic(case ~ offset(qlogis(risk)))[[1]],
      calibration_slope = logistic(case ~ qlogis(risk))[[2]],
      concordance = concordance(Surv(time, state == 1) ~ risk, own, reverse = TRUE)$concordance
    )
  }
}

pool <- function(case, estimates, errors, back) {
  model <- rma(estimates, errors^2, method = "PM", test = "adhoc", control = list(tol = 1e-13))
  range <- predict(model, transf = back, pi.type = "Riley")
  record(
    case, "across",
    estimate = range$pred, lower = range$ci.lb, upper = range$ci.ub, tau = sqrt(model$tau2),
    i2 = 1 - (model$k - 1) / model$QE, new_lower = range$pi.lb, new_upper = range$pi.ub
  )
}
sites <- split(d, d$site)
pool(
  "mean", sapply(sites, function(s) mean(s$dice)),
  sapply(sites, function(s) sd(s$dice) / sqrt(nrow(s))), identity
)
aucs <- do.call(rbind, lapply(sites, function(s) {
  Score(list(s$risk), any ~ 1, s, metrics = "auc", null.model = FALSE)$AUC$score
}))
pool("auc", qlogis(aucs$AUC), aucs$se / (aucs$AUC * (1 - aucs$AUC)), plogis)
write.csv(found, "r.csv", row.names = FALSE, quote = FALSE)
