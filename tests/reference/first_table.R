# Descriptives of imputations, plain and under a design, for test_first_table.py.
# Run from the project's root: Rscript tests/reference/first_table.R
suppressMessages({
  library(mice)
  library(survey)
  library(mitools)
  library(lavaan)
})

data(api)
schools <- apistrat[c("stype", "dnum", "pw", "api00", "meals", "ell", "awards", "acs.46")]
imputed <- mice(schools, m = 4, seed = 1, printFlag = FALSE)
long <- complete(imputed, "long", include = TRUE)
write.csv(long, "tests/reference/data/apistrat_imputed.csv", row.names = FALSE, quote = FALSE)
tables <- lapply(complete(imputed, "all"), transform, large = acs.46 > 28)
average <- function(f) Reduce(`+`, lapply(tables, f)) / length(tables)

# Without a design: each figure is averaged over the imputations, and the SD on the scale of variance.
plain <- function(rows) {
  of <- function(f) average(function(d) f(d[rows(d), ]))
  measure <- function(name) {
    quartiles <- of(function(d) quantile(d[[name]], c(0.5, 0.25, 0.75), names = FALSE))
    c(of(function(d) mean(d[[name]])), sqrt(of(function(d) var(d[[name]]))), quartiles)
  }
  list(
    n = of(nrow), api00 = measure("api00"), acs.46 = measure("acs.46"),
    counts = of(function(d) c(table(d$stype))),
    stype = of(function(d) c(proportions(table(d$stype)))),
    awards = of(function(d) mean(d$awards == "Yes"))
  )
}
by_size <- lapply(c(FALSE, TRUE), function(k) plain(function(d) d$large == k))
by_type <- lapply(c("E", "H", "M"), function(k) plain(function(d) d$stype == k))

# Austin's standardised differences, and Yang and Dalton's for more than two levels.
of_means <- function(a, b) abs(a[1] - b[1]) / sqrt((a[2]^2 + b[2]^2) / 2)
of_shares <- function(a, b) {
  spread <- function(p) diag(p, length(p)) - outer(p, p)
  sqrt(mahalanobis(a, b, (spread(a) + spread(b)) / 2))
}
differences <- list(
  api00 = of_means(by_size[[1]]$api00, by_size[[2]]$api00),
  awards = of_shares(by_size[[1]]$awards, by_size[[2]]$awards),
  stype = of_shares(by_size[[1]]$stype[-1], by_size[[2]]$stype[-1]),
  three_groups = mean(combn(by_type, 2, function(pair) of_means(pair[[1]]$acs.46, pair[[2]]$acs.46)))
)

surveyed <- function(design, large) {
  designs <- lapply(design$designs, function(each) if (large) subset(each, acs.46 > 28) else each)
  pooled <- MIcombine(lapply(designs, function(each) svymean(~ api00 + acs.46 + awards, each)))
  slope <- MIcombine(lapply(designs, function(each) svyglm(api00 ~ acs.46, each)))
  mean_of <- function(f) rowMeans(rbind(sapply(designs, function(each) unname(c(coef(f(each)))))))
  list(
    mean = unname(coef(pooled)), se = unname(SE(pooled)), df = min(sapply(designs, degf)),
    sd = sqrt(mean_of(function(each) svyvar(~api00, each))),
    quartiles = mean_of(function(each) svyquantile(~api00, each, c(0.5, 0.25, 0.75), ci = FALSE)),
    slope = unname(c(coef(slope)[2], SE(slope)[2]))
  )
}
stacked <- imputationList(tables)
designs <- list(
  weights = svydesign(~1, weights = ~pw, data = stacked),
  strata = svydesign(~1, strata = ~stype, weights = ~pw, data = stacked),
  clusters = svydesign(~dnum, strata = ~stype, weights = ~pw, nest = TRUE, data = stacked)
)

paths <- lapply(tables, function(d) {
  sem("api00 ~ meals + acs.46; meals ~ ell", transform(d, api00 = api00 / 10),
    cluster = "dnum", sampling.weights = "pw", information = "observed", fixed.x = FALSE
  )
})
paths <- MIcombine(lapply(paths, function(fit) c(coef(fit))), lapply(paths, function(fit) vcov(fit)[, ]))

jsonlite::write_json(
  list(
    all = plain(function(d) TRUE), by_size = by_size, differences = differences,
    whole = lapply(designs, surveyed, FALSE), large = lapply(designs, surveyed, TRUE),
    paths = list(estimate = unname(coef(paths)[1:3]), se = unname(SE(paths)[1:3]))
  ),
  "tests/reference/first_table.json",
  digits = 12, auto_unbox = TRUE, pretty = TRUE
)
