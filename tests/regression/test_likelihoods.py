"""The draws that compatible imputation takes from each family's likelihood."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from mlmissing.regression.families import Family
from mlmissing.regression.likelihoods import Response

RNG = np.random.default_rng(0)
N = 600
X = np.column_stack([np.ones(N), RNG.normal(size=(N, 2))])
INDEX, GROUPS = 0.6 * X[:, 1], np.arange(N) % 40
GRADES = Response(1.0 * np.digitize(INDEX + RNG.logistic(size=N), [-1, 1]))
COUNTS = Response(1.0 * RNG.poisson(np.exp(INDEX) * RNG.gamma(2, 0.5, N)), offset=X[:, 2] / 9)
RESPONSES = {
    ("gaussian", "identity"): Response(50 + 9 * (INDEX + RNG.normal(size=N))),
    ("binomial", "logit"): Response(1.0 * (RNG.logistic(size=N) < INDEX)),
    ("binomial", "probit"): Response(1.0 * (RNG.normal(size=N) < INDEX)),
    ("gamma", "log"): Response(np.exp(INDEX) * RNG.gamma(3, size=N)),
    ("negative_binomial", "log"): COUNTS,
    ("ordinal", "logit"): GRADES,
    ("multinomial", "logit"): GRADES,
    ("cox", "log"): Response(
        RNG.exponential(np.exp(-INDEX)), event=1.0 * (RNG.random(N) < 0.7), groups=GROUPS % 2
    ),
}


def set_up(kind):
    family = Family(*kind)
    return family.likelihood(RESPONSES[kind]), X[:, 1 - family.takes_intercept :]


@pytest.mark.parametrize("kind", RESPONSES, ids="-".join)
def test_draws_spread_around_the_maximum_as_its_errors_say(kind):
    (likelihood, x), rng = set_up(kind), np.random.default_rng(1)
    peak, model = likelihood.maximise(x), likelihood.draw(x, rng)
    draws = np.array([likelihood.draw(x, rng, model).slopes.T.ravel() for _ in range(500)])
    size = draws.shape[1]
    standard = (draws - peak.params[:size]) / np.sqrt(np.diag(peak.inverse) * peak.dispersion)[
        :size
    ]
    assert_allclose(standard.mean(axis=0), 0, atol=0.2)
    assert_allclose(standard.std(axis=0), 1, atol=0.12)


def textbook(kind, index, rows, extra):
    y, one = rows.values, index[..., 0]
    match kind:
        case "gaussian", _:
            return stats.norm.logpdf(y, one, np.sqrt(extra))
        case "binomial", link:
            return stats.bernoulli.logpmf(
                y, (stats.norm if link == "probit" else stats.logistic).cdf(one)
            )
        case "gamma", _:
            return stats.gamma.logpdf(y, 1 / extra, scale=np.exp(one) * extra)
        case "negative_binomial", _:
            return stats.nbinom.logpmf(y, 1 / extra, 1 / (1 + extra * np.exp(one + rows.offset)))
        case "ordinal", _:
            chances = np.diff(stats.logistic.cdf(extra - index), prepend=0, append=1)
        case _:
            chances = softmax(np.insert(index, 0, 0, axis=-1), axis=-1)
    return np.log(chances[:, np.arange(len(y)), y.astype(int)])


@pytest.mark.parametrize("kind", RESPONSES, ids="-".join)
def test_rows_have_the_familys_density_up_to_a_constant(kind):
    (likelihood, x), rng = set_up(kind), np.random.default_rng(1)
    model, whole = likelihood.draw(x, rng), RESPONSES[kind]
    rows, index = whole.take(slice(30)), rng.normal(size=(2, 30, model.slopes.shape[1]))
    if kind[0] == "cox":
        together = whole.groups[:, None] == whole.groups
        before = together & (whole.values <= whole.values[:, None])
        hazards = before @ (whole.event / (np.exp(x @ model.slopes[:, 0]) @ before))
        expected = rows.event * index[..., 0] - hazards[:30] * np.exp(index[..., 0])
    else:
        expected = textbook(kind, index, rows, model.extra)
    assert_allclose(
        np.diff(model.loglik(index, rows), axis=0), np.diff(expected, axis=0), atol=1e-9
    )


@pytest.mark.parametrize("kind", RESPONSES, ids="-".join)
def test_a_draw_survives_separation_and_collinear_columns(kind):
    (likelihood, x), response = set_up(kind), RESPONSES[kind]
    awkward = np.column_stack([x, x[:, -1], 0 * INDEX, response.values == response.values.max()])
    assert np.isfinite(likelihood.draw(awkward, np.random.default_rng(1)).slopes).all()


def test_draws_of_a_mixed_model_agree_with_its_fit():
    rng, z = np.random.default_rng(1), X[:, :2]
    y = INDEX + (z * rng.normal(0, [1, 0.5], (40, 2))[GROUPS]).sum(axis=1) + rng.normal(size=N)
    likelihood = Family("mixed", "identity").likelihood(Response(y, groups=GROUPS))
    peak, relative, _ = likelihood.estimate(X, z, None, correlated=True, reml=True)
    models = [likelihood.draw(X, rng, None, z, 45)]
    for _ in range(200):
        models.append(likelihood.draw(X, rng, models[-1], z))
    slopes = np.array([model.slopes[:, 0] for model in models])
    errors = np.sqrt(np.diag(peak.inverse) * peak.dispersion)
    assert_allclose((slopes.mean(axis=0) - peak.params) / errors, 0, atol=0.25)
    assert_allclose(slopes.std(axis=0), errors, rtol=0.2)
    variances = np.median([np.diag(model.cov) for model in models], axis=0)
    assert_allclose(variances, np.diag(relative) * peak.dispersion, rtol=0.15)
    assert models[0].effects.shape == (45, 2)
