source("harness.R")
suppressMessages(library(lavaan))
# No baseline model: the job is the estimates, their clustered errors and the scaled chi-square.
run <- timed(function() {
  sem(extra[1], data, missing = "ml", cluster = "school", estimator = "MLR", baseline = FALSE)
})
table <- parameterEstimates(run$value)
table <- table[table$op == "=~", ]
report(seconds = run$seconds, loadings = table$est, se = table$se,
       chisq = tail(lavInspect(run$value, "test"), 1)[[1]]$stat)
