# Makes imputations with mice, and records how R fits and pools each family of regression.
# Run from the project's root: Rscript tests/reference/families.R
suppressMessages({
  library(mice)
  library(survival)
  library(survey)
  library(lme4)
  library(splines)
})
folder <- "tests/reference"
m <- 3

# The stored file is read back, so that both sides start from the same digits.
stored <- function(data, name) {
  path <- file.path(folder, "data", paste0(name, "_imputed.csv"))
  imputed <- mice(data, m = m, seed = 1, printFlag = FALSE)
  write.csv(complete(imputed, "long"), path, row.names = FALSE, quote = FALSE)
  long <- read.csv(path, stringsAsFactors = TRUE)
  unname(split(long, long$.imp))
}
liver <- pbc[c("time", "status", "age", "sex", "edema", "bili", "chol", "copper", "stage", "hepato")]
liver$age <- round(liver$age, 1)
pupils <- subset(brandsma, sch <= 50, c(sch, lpo, iqv, ses, ssi))
data(nhanes, package = "survey")
people <- transform(nhanes[seq(1, nrow(nhanes), 8), ], agecat = as.integer(agecat))
tables <- list(
  pbc = stored(liver, "pbc"),
  pupils = stored(round(pupils, 2), "pupils"),
  survey = stored(transform(people, WTMEC2YR = round(WTMEC2YR)), "survey")
)
# pbc has no design and few ties, so it is given both. test_families.py does the same.
tables$pbc <- lapply(tables$pbc, transform,
  years = ceiling(time / 365), w = 1 + .id %% 7 / 2, psu = .id %% 40, region = .id %% 4
)

# broom.mixed would give mice these two methods.
registerS3method("tidy", "lmerMod", envir = asNamespace("generics"), function(x, ...) {
  data.frame(term = names(fixef(x)), estimate = fixef(x), std.error = sqrt(diag(vcov(x))))
})
registerS3method("glance", "lmerMod", envir = asNamespace("generics"), function(x, ...) {
  data.frame(nobs = nobs(x), df.residual = df.residual(x))
})

tight <- list(epsilon = 1e-14, maxit = 200)
exact <- coxph.control(eps = 1e-11, iter.max = 100)
mixed <- function(formula, ...) {
  control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
  function(d) lmer(formula, d, control = control, ...)
}
cox <- function(formula) function(d) coxph(formula, d, control = exact, model = TRUE)
ordinal <- function(method, formula = factor(stage) ~ log(bili) + log(copper) + sex) {
  function(d) {
    steps <- rep(1e-5, 2 + ncol(model.matrix(formula, d)))
    MASS::polr(formula, d, Hess = TRUE, method = method, control = list(reltol = 1e-15, ndeps = steps))
  }
}
multinomial <- function(formula) {
  function(d) nnet::multinom(formula, d, Hess = TRUE, reltol = 1e-16, maxit = 1000, trace = FALSE)
}
counts <- function(formula) function(d) MASS::glm.nb(formula, d, control = list(epsilon = 1e-12, maxit = 200, trace = 0))
logistic <- function(d) glm(hepato ~ log(copper) * sex + age + I(age^2), binomial, d, control = tight)

models <- list(
  cox = list("pbc", cox(Surv(time, status == 2) ~ age + sex + log(bili) + log(copper) + chol)),
  cox_ties = list("pbc", cox(Surv(years, status == 2) ~ age + log(copper) + strata(stage, sex))),
  cox_entry = list("pbc", cox(Surv(age, age + years, status > 0) ~ log(copper) + offset(edema))),
  ordinal = list("pbc", ordinal("logistic")),
  probit = list("pbc", ordinal("probit")),
  cloglog = list("pbc", ordinal("cloglog")),
  multinomial = list("pbc", multinomial(factor(status) ~ log(bili) + log(copper) + sex)),
  negative_binomial = list("pbc", counts(copper ~ log(bili) + sex + offset(log(age)))),
  splines = list("pbc", function(d) lm(log(copper) ~ ns(age, df = 3) + cut(bili, c(0, 1, 3, 99)), d)),
  intercepts = list("pupils", mixed(lpo ~ iqv + ses + ssi + (1 | sch))),
  slopes = list("pupils", mixed(lpo ~ iqv + ses + (1 + iqv | sch))),
  uncorrelated = list("pupils", mixed(lpo ~ iqv + ses + (1 + iqv + ses || sch)))
)
fit_all <- function(name, fit) lapply(tables[[name]], fit)

pooled <- function(model) {
  fits <- fit_all(model[[1]], model[[2]])
  rules <- pool(as.mira(fits))$pooled
  result <- list(estimate = rules$estimate, se = sqrt(rules$t), df = rules$df, dfcom = rules$dfcom[1])
  if (inherits(fits[[1]], "negbin")) result$measures <- mean(sapply(fits, function(f) 1 / f$theta))
  if (inherits(fits[[1]], "merMod")) {
    result$measures <- rowMeans(sapply(fits, function(f) as.data.frame(VarCorr(f))$vcov))
  }
  result
}

# With a design: survey's fits, combined by mitools.
designed <- function(name, design, fit) {
  designs <- lapply(tables[[name]], design)
  fits <- lapply(designs, fit)
  df <- min(sapply(designs, degf))
  rules <- mitools::MIcombine(lapply(fits, coef), lapply(fits, vcov))
  # mitools leaves the factor 1 + 1/m out of Barnard and Rubin's formula, so the df are mice's.
  each_df <- sapply(seq_along(coef(rules)), function(k) {
    variances <- sapply(fits, function(fit) vcov(fit)[k, k])
    pool.scalar(sapply(fits, coef)[k, ], variances, n = df, k = 0)$df
  })
  list(estimate = unname(coef(rules)), se = unname(sqrt(diag(vcov(rules)))), df = each_df, dfcom = df)
}
national <- function(d) svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = d)
whole <- function(d) svydesign(~psu, strata = ~region, weights = ~w, data = d)
glm_of <- function(formula, family) {
  function(s) {
    rough <- svyglm(formula, s, family = family, control = tight)
    do.call(svyglm, list(formula, s, family = family, start = coef(rough), control = tight))
  }
}
high <- glm_of(HI_CHOL ~ agecat + factor(race) + RIAGENDR, quasibinomial())
linear <- glm_of(log(copper) ~ age + chol, gaussian())
hazard <- function(s) svycoxph(Surv(years, status == 2) ~ age + log(copper) + strata(sex), s, control = exact)
designs <- list(
  logistic = designed("survey", national, high),
  subset = designed("survey", function(d) subset(national(d), race == 3 & agecat > 1),
                    glm_of(HI_CHOL ~ agecat, gaussian())),
  weights = designed("pbc", function(d) svydesign(~1, weights = ~w, data = d), linear),
  strata = designed("pbc", function(d) svydesign(~1, strata = ~region, weights = ~w, data = d), linear),
  robust = designed("pbc", function(d) svydesign(~1, weights = ~ I(0 * w + 1), data = d), linear),
  gamma = designed("pbc", whole, glm_of(copper ~ age + log(chol), Gamma("log"))),
  cox = designed("pbc", whole, hazard),
  ordinal = designed("pbc", whole, function(s) {
    svyolr(factor(stage) ~ log(bili) + log(copper), s, control = list(reltol = 1e-15, ndeps = rep(1e-5, 5)))
  })
)

# Each table's likelihood ratio, and that of the stacked tables, which share no group or risk set.
ratios <- function(name, full, reduced) {
  stack <- do.call(rbind, tables[[name]])
  if (name == "pupils") stack$sch <- paste(stack$.imp, stack$sch)
  sapply(c(tables[[name]], list(stack)), function(d) 2 * c(logLik(full(d)) - logLik(reduced(d))))
}
likelihood_ratios <- list(
  cox = ratios("pbc", cox(Surv(years, status == 2) ~ chol + copper + strata(.imp)),
               cox(Surv(years, status == 2) ~ chol + strata(.imp))),
  ordinal = ratios("pbc", ordinal("logistic"), ordinal("logistic", factor(stage) ~ sex)),
  multinomial = ratios("pbc", models$multinomial[[2]], multinomial(factor(status) ~ sex)),
  negative_binomial = ratios("pbc", models$negative_binomial[[2]], counts(copper ~ offset(log(age)))),
  slopes = ratios("pupils", mixed(lpo ~ iqv + ses + (1 + iqv | sch), REML = FALSE),
                  mixed(lpo ~ iqv + (1 + iqv | sch), REML = FALSE))
)

# `each` gives one table's estimates and their variances, as two columns.
by_rubin <- function(name, fit, each) {
  parts <- simplify2array(lapply(tables[[name]], function(d) each(fit(d), d)))
  rules <- apply(parts, 1, function(part) pool.scalar(part[1, ], part[2, ]))
  list(estimate = unname(sapply(rules, `[[`, "qbar")), se = unname(sqrt(sapply(rules, `[[`, "t"))))
}
delta <- function(quantity, params, cov) {
  slopes <- numDeriv::jacobian(quantity, params)
  cbind(quantity(params), diag(slopes %*% cov %*% t(slopes)))
}
new <- data.frame(age = c(40, 65), sex = c("f", "m"), copper = c(30, 200), bili = c(1, 5), stage = 3:4)
x_of <- function(fit, d) model.matrix(delete.response(terms(fit)), d, xlev = fit$xlevels)
chances <- list(
  ordinal = function(b, x) t(apply(cbind(0, plogis(outer(-c(x[, -1] %*% b[1:3]), b[4:6], "+")), 1), 1, diff)),
  multinomial = function(b, x) proportions(exp(cbind(0, x %*% matrix(b, 4))), 1)
)
params_of <- function(fit) if (inherits(fit, "polr")) c(coef(fit), fit$zeta) else c(t(coef(fit)))
predictions <- list(
  logistic = by_rubin("pbc", logistic, function(fit, d) {
    with(predict(fit, new, se.fit = TRUE), cbind(fit, se.fit^2))
  }),
  cox_ties = by_rubin("pbc", models$cox_ties[[2]], function(fit, d) {
    curves <- summary(survfit(fit, new), times = c(4, 6), extend = TRUE)
    cbind(log(curves$cumhaz), (curves$std.chaz / curves$cumhaz)^2)
  })
)
# The effect of being male, and the slope by copper.
effects <- function(mean_of) {
  function(fit, d) {
    both <- function(b) {
      means <- function(rows) colMeans(mean_of(b, x_of(fit, rows)))
      slope <- (means(transform(d, copper = copper + 1e-3)) - means(transform(d, copper = copper - 1e-3))) / 2e-3
      c(rbind(slope, means(transform(d, sex = "m")) - means(transform(d, sex = "f"))))
    }
    delta(both, params_of(fit), vcov(fit))
  }
}
margins <- list(logistic = by_rubin("pbc", logistic, effects(function(b, x) plogis(x %*% b))))
for (name in names(chances)) {
  margins[[name]] <- by_rubin("pbc", models[[name]][[2]], effects(chances[[name]]))
  predictions[[name]] <- by_rubin("pbc", models[[name]][[2]], function(fit, d) {
    stopifnot(all.equal(c(chances[[name]](params_of(fit), x_of(fit, new))), c(predict(fit, new, "probs"))))
    delta(function(b) qlogis(c(t(chances[[name]](b, x_of(fit, new))))), params_of(fit), vcov(fit))
  })
}

packages <- c("mice", "survival", "MASS", "nnet", "lme4", "survey", "mitools")
jsonlite::write_json(
  list(
    versions = sapply(packages, function(p) format(packageVersion(p)), simplify = FALSE),
    pooled = lapply(models, pooled), designs = designs, likelihood_ratios = likelihood_ratios,
    predictions = predictions, margins = margins
  ),
  file.path(folder, "families.json"),
  auto_unbox = TRUE, digits = I(12), pretty = TRUE
)
