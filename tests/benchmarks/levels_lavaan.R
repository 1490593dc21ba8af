source("harness.R")
suppressMessages(library(lavaan))
# No baseline model: the job is the estimates, their errors and the chi-square.
run <- timed(function() sem(extra[1], data, cluster = "school", missing = "ml", baseline = FALSE))
table <- parameterEstimates(run$value)
table <- table[table$op == "=~", ]
report(seconds = run$seconds, loadings = table$est, se = table$se,
       chisq = lavInspect(run$value, "test")$standard$stat)
