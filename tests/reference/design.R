# Fits weighted and clustered models with lavaan, and means with survey, into design.json.
# Run from this folder: Rscript design.R
suppressMessages({library(lavaan); library(survey); library(jsonlite)})

data(api)
api <- apiclus2[c("dnum", "pw", "api00", "api99", "meals", "ell", "enroll")]
write.csv(api, "data/api.csv", row.names = FALSE, quote = FALSE, na = "")

tables <- list(
  api = read.csv("data/api.csv"),
  brandsma = read.csv("data/brandsma.csv"),
  cholesterol = read.csv("../../mlmissing/data/examples/cholesterol.csv")
)
tables$brandsma <- transform(tables$brandsma, half = sch %% 2, w = 1 + (sch + seq_along(sch)) %% 5)
tables$cholesterol <- transform(tables$cholesterol, old = +(age == "60+"), black = +(race == "black"))
# lavaan stops short of the maximum unless the variances are near 1.
scores <- c("lpr", "lpo", "apr", "apo")
tables$brandsma[scores] <- tables$brandsma[scores] / 6
tables$api[-1] <- tables$api[-1] / 100

cases <- list()
fits <- list()
# The options are mlmissing's. lavaan has no strata, but it samples the clusters of each group
# apart, which is the same as having the groups for strata.
case <- function(name, data, model, ...) {
  message(name)
  options <- list(...)
  args <- list(model = model, data = tables[[data]], missing = "ml", fixed.x = FALSE,
               estimator = "MLR", em.h1.args = list(tol = 1e-10, max_iter = 1e5))
  args$sampling.weights <- options$weights
  if (!is.null(options$weights)) args$sampling.weights.normalization <- "total"
  if (!isFALSE(options$cluster)) args$cluster <- options$cluster
  args$group <- options$group
  args$group.equal <- unlist(options$equal)
  fit <- fits[[name]] <<- suppressWarnings(do.call(sem, args))
  stopifnot(lavInspect(fit, "converged"))
  table <- parameterEstimates(fit)
  group <- if (is.null(table$group)) 1 else table$group
  names <- paste0(table$lhs, table$op, table$rhs, ifelse(group > 1, paste0(".g", group), ""))
  standardised <- standardizedSolution(fit)
  wanted <- c("ntotal", "logl", "aic", "df", "chisq", "chisq.scaled", "chisq.scaling.factor",
              "baseline.chisq.scaled", "cfi.scaled", "rmsea.scaled", "srmr")
  cases[[name]] <<- list(
    data = data, model = model, options = options,
    parameters = list(name = names, estimate = table$est, se = table$se,
                      std = standardised$est.std, std_se = standardised$se),
    measures = as.list(unclass(fitMeasures(fit, wanted)))
  )
}

factors <- "before =~ lpr + apr + iqp; after =~ lpo + apo; after ~ before"
path <- "api00 ~ api99 + meals; api99 ~ meals + ell; enroll ~ meals"
case("clustered_regression", "brandsma", "lpo ~ iqv + ses + ssi", cluster = "sch")
case("clustered_factors", "brandsma", factors, cluster = "sch")
case("clustered_freer", "brandsma", paste(factors, "; lpr ~~ lpo"), cluster = "sch")
case("clustered_groups", "brandsma", factors, cluster = "sch", group = "half", strata = "half")
case("weighted_path", "api", path, weights = "pw", cluster = FALSE)
case("weighted_groups", "cholesterol", "high_cholesterol ~ old + black", cluster = FALSE,
     weights = "sampling_weight", group = "sex", equal = list("regressions"))
case("both_path", "api", "api00 ~ meals; meals ~ ell + enroll", weights = "pw", cluster = "dnum")
case("both_regression", "cholesterol", "high_cholesterol ~ old + black",
     weights = "sampling_weight", cluster = "psu")
case("both_groups", "brandsma", factors, weights = "w", cluster = "sch", group = "half",
     strata = "half")

test <- lavTestLRT(fits$clustered_freer, fits$clustered_factors)

# With strata, and a subpopulation that is marked by weights of zero.
design <- svydesign(~psu, strata = ~stratum, weights = ~sampling_weight, data = tables$cholesterol)
mean_of <- function(design) {
  found <- svymean(~high_cholesterol, design, na.rm = TRUE)
  list(mean = unname(coef(found)), se = as.vector(SE(found)), df = degf(design))
}
rows <- svydesign(~1, strata = ~stratum, weights = ~sampling_weight, data = tables$cholesterol)

write_json(
  list(
    versions = list(lavaan = format(packageVersion("lavaan")),
                    survey = format(packageVersion("survey"))),
    cases = cases,
    difference = list(statistic = test[2, "Chisq diff"], df = test[2, "Df diff"]),
    means = list(whole = mean_of(design), other = mean_of(subset(design, race == "other" & old)),
                 unclustered = mean_of(rows))
  ),
  "design.json", auto_unbox = TRUE, digits = I(11), null = "null", na = "null", pretty = 1
)
