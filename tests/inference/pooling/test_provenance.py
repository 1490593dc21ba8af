"""`pool` checks other libraries' fits against the imputation that they were fitted to."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import mlmissing as mm

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, left_out = rng.normal(size=(3, 200))
    ward = np.tile(rng.normal(size=(2, 20)), 10)
    return pd.DataFrame({"x": np.where(rng.random(200) < 0.3, np.nan, x), "z": z}).assign(
        y=x + rng.normal(size=200) + ward[0] + ward[1] * x,
        left_out=left_out,
        days=rng.exponential(np.exp(-x)),
        died=rng.integers(2, size=200),
        ward=np.arange(200) % 20,
    )


@pytest.fixture(scope="module")
def imps(data):
    return mm.impute(data, "norm", m=2, seed=1, exclude=["left_out"], cluster=False)


def cox(frame):
    return smf.phreg("days ~ x + z", frame, status=frame.died.to_numpy()).fit()


def in_lifelines(frame):
    fitter = pytest.importorskip("lifelines").CoxPHFitter()
    return fitter.fit(frame[["days", "died", "x", "z"]], "days", "died")


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda d: smf.ols("left_out ~ x", d).fit(), "uses 'left_out'"),
        (lambda d: smf.ols("left_out ~ x.rank()", d).fit(), "uses 'left_out'"),
        (lambda d: sm.OLS(d.left_out, sm.add_constant(d[["x"]])).fit(), "uses 'left_out'"),
        (lambda d: smf.logit("died ~ x * z", d).fit(disp=False), "x:z.*family='binomial'"),
        (lambda d: smf.mixedlm("y ~ x", d, groups="ward").fit(), "clusters of 'ward'"),
        (lambda d: smf.gee("y ~ x", "ward", d).fit(), "clusters of 'ward'"),
        (
            lambda d: smf.ols("y ~ x", d).fit(cov_type="cluster", cov_kwds={"groups": d.ward}),
            "clusters of 'ward'",
        ),
        (
            lambda d: smf.poisson("died ~ x", d, exposure=d.days).fit(disp=False),
            r"offset\(log\(`days`\)\).* and family='poisson'",
        ),
        (cox, "not made for this Cox model"),
        (in_lifelines, "not made for this Cox model"),
    ],
)
def test_an_unsupported_fit_is_refused_unless_forced(imps, fit, message):
    fits = [fit(frame) for frame in imps]
    with pytest.raises(mm.PoolingError, match=message) as caught:
        mm.pool(fits)
    assert mm.pool(fits, **caught.value.remedies[-1]).m == 2


@pytest.mark.parametrize("fit", [cox, in_lifelines])
def test_a_cox_model_pools_once_the_imputation_is_made_for_it(data, fit):
    imps = mm.impute(data, m=2, seed=1, formula="Surv(days, died) ~ x + z", cluster=False)
    expected = imps.fit("Surv(days, died) ~ x + z").params
    np.testing.assert_allclose(mm.pool(map(fit, imps)).params, expected, atol=1e-3)


def test_a_random_slope_needs_more_than_clusters(data):
    imps = mm.impute(data, m=2, seed=1, cluster="ward")
    assert mm.pool(smf.mixedlm("y ~ x", d, groups="ward").fit() for d in imps).m == 2
    with pytest.raises(mm.PoolingError, match="random slope of x"):
        mm.pool(smf.mixedlm("y ~ x", d, "~x", groups="ward").fit() for d in imps)
