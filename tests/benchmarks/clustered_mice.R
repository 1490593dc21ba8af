# One imputation by mice with 2l.pan: a random intercept, and the other items as fixed effects.
source("harness.R")
suppressMessages(library(mice))
predictors <- make.predictorMatrix(data)
predictors[, "school"] <- -2
predictors["school", ] <- 0
method <- ifelse(colSums(is.na(data)) > 0, "2l.pan", "")
run <- timed(function() {
  complete(mice(data, m = 1, method = method, predictorMatrix = predictors, printFlag = FALSE, seed = 1))
})
between <- sapply(run$value, function(cells) var(tapply(cells, data$school, mean)))
report(seconds = run$seconds, mean = colMeans(run$value), between = between)
