"""Structural models whose products have holes."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import mlmissing as mm
from mlmissing.cli import cli
from tests.calibration.calibrate_compatible import normal
from tests.calibration.calibrate_products import BOTH, FIRST, INDICATORS, paths, with_errors
from tests.calibration.coverage import delete

COLUMN = FIRST.replace("x:z", "xz")


def sample(n=200, holes="xz", driver="m", second=0.0):
    rng = np.random.default_rng(3)
    whole = paths(normal, second)(n, rng)[list("xzwmy")]
    drive = 1.5 * whole[driver] / whole[driver].std()
    return whole, whole.assign(**{name: delete(whole[name], 0.3, drive, rng) for name in holes})


WHOLE, HOLED = sample()


def test_the_likelihood_is_biased_and_the_suited_imputation_is_not():
    whole, holed = sample(6000, second=0.3)
    truth, effects = mm.estimate(whole, model=BOTH), ["product", "second", "index", "indirect"]

    def distance(**options):
        fit = mm.estimate(holed, model=BOTH, **options)
        return ((fit.params - truth.params) / fit.bse)[effects].abs().max()

    assert distance(m=3, seed=1) < 2.5 < 4 < distance(force=True)


@pytest.mark.parametrize("method", ["fiml", "multigroup", "em"])
def test_a_product_with_holes_is_refused_and_each_remedy_works(method):
    with pytest.raises(mm.ModelError, match="'x:z' has holes") as refusal:
        mm.estimate(HOLED, method, model=FIRST)
    impute, force = refusal.value.remedies
    assert (impute, force) == ({"m": 40}, {"force": True})
    assert mm.estimate(HOLED.head(80), method, model="m ~ x + x:z", m=2, seed=1).m == 2
    assert mm.estimate(HOLED, method, model=FIRST, **force).params["index"] > 0


def test_a_square():
    assert mm.estimate(HOLED, model="m ~ x + x:x; y ~ m", m=2, seed=1).bse["m~x:x"] > 0


def test_holes_elsewhere_and_deleted_rows_are_no_obstacle():
    assert mm.estimate(sample(holes="my", driver="x")[1], model=FIRST).nobs == 200
    assert mm.estimate(HOLED, "listwise", model=FIRST).nobs == len(HOLED.dropna())


@pytest.mark.parametrize(
    "product", ["x * z", "(x - 2) * (z + 30) / 7", "floor(1000 * x * z + 0.5) / 1000", "x * x"]
)
def test_a_product_that_the_user_calculated_is_found_and_kept(product):
    data = HOLED.eval(f"xz = {product}")
    with pytest.raises(mm.ModelError, match="'xz', of x and"):
        mm.estimate(data, model=COLUMN)
    for table in mm.impute(data, "emcov", model=COLUMN, m=2, seed=1):
        np.testing.assert_allclose(table["xz"], table.eval(product), atol=2e-3)
    with pytest.raises(mm.PoolingError, match="imputed as if it were not"):
        mm.estimate(mm.impute(data, "emcov", m=2, seed=1), model=COLUMN)


@pytest.mark.parametrize("coding", [[0, 1], [-1, 1], ["no", "yes"]])
def test_a_product_with_a_column_of_two_values(coding):
    z = pd.Series(np.array(coding)[1 * (WHOLE["z"] > 0)])
    number = 1.0 * (z == "yes") if coding[1] == "yes" else z
    data = HOLED.assign(z=z, xz=HOLED["x"] * number)
    written, calculated = (mm.estimate(data, model=m, m=2, seed=1) for m in (FIRST, COLUMN))
    assert abs(written.params["index"] - calculated.params["index"]) < written.bse["index"]


def test_a_calculated_product_is_found_whichever_regressions_its_factors_are_in():
    with pytest.raises(mm.ModelError, match="'xz', of x and z"):
        mm.estimate(HOLED.eval("xz = x * z"), model="m ~ x + xz; y ~ m + z")


def test_calculated_products_as_indicators_are_imputed_as_written_ones_are():
    whole = with_errors(3000, rng := np.random.default_rng(1))
    holed = whole.assign(
        **{name: delete(whole[name], 0.3, whole["m"], rng) for name in ("x", "z2")}
    )
    calculated = INDICATORS.replace("x:z", "p").replace("x2:z2", "q")
    data = holed.eval("p = x * z").eval("q = x2 * z2")
    with pytest.raises(mm.ModelError, match="has holes"):
        mm.estimate(data, model=calculated)
    found, truth = (
        mm.estimate(data, model=calculated, m=3, seed=1),
        mm.estimate(whole, model=INDICATORS),
    )
    assert found.params["am"] == pytest.approx(truth.params["am"], abs=1.5 * truth.bse["am"])


def test_a_calculated_product_is_found_in_partitions_too():
    parts = pytest.importorskip("dask.dataframe").from_pandas(HOLED.eval("xz = x * z"), 2)
    with pytest.raises(mm.ModelError, match="'xz', of x and z"):
        mm.estimate(parts, model=COLUMN)


def test_a_column_that_only_resembles_a_product_is_left_alone():
    noise = np.random.default_rng(1).normal(size=200)
    assert mm.estimate(HOLED.assign(xz=HOLED.eval("x * z") + 0.2 * noise), model=COLUMN).nobs == 200


def test_imputations_are_checked_against_the_model_also_from_a_file(tmp_path):
    suited = mm.impute(HOLED, "emcov", model=BOTH, m=2, seed=1)
    mm.write(suited.to_long(), tmp_path / "long.csv")
    again = mm.from_long(mm.read(tmp_path / "long.csv"))
    assert again.record.mediators == ["m"]
    assert mm.estimate(again, model=FIRST).m == 2
    for other in ["y ~ x + w + x:w", "w ~ x + z + x:z", "m ~ x + w + m:w"]:
        with pytest.raises(mm.PoolingError, match="give it the same model="):
            mm.estimate(again, model=other)


def test_centring_afterwards_and_a_product_with_the_groups_are_supported():
    suited = mm.impute(HOLED, "emcov", model="m ~ x + z + x:z", m=2, seed=1)
    centred = mm.estimate(suited.assign(c="x - 3"), model="m ~ c + z + c:z")
    plain = mm.estimate(suited, model="m ~ x + z + x:z")
    assert centred.params["m~c:z"] == pytest.approx(plain.params["m~x:z"], rel=1e-4)
    apart = mm.impute(HOLED.assign(g=[0, 1] * 100), "emcov", by="g", m=2, seed=1)
    assert mm.estimate(apart, model="m ~ x + g + x:g").m == 2


def test_scores_that_no_row_observes_whole_are_no_obstacle():
    forms = np.arange(200)[:, None] % 3 == np.arange(3)
    data = WHOLE[["x", "z", "w"]].mask(forms).assign(y=WHOLE["y"])
    scored = mm.impute(data, "emcov", m=2, seed=1).assign(s="x + z + w")
    assert mm.estimate(scored, model="y ~ s").params["y~s"] > 0


def test_a_formula_suits_only_the_product_in_its_own_regression():
    imputations = mm.impute(HOLED, "emcov", formula="y ~ x*z + m + w", m=2, seed=1)
    assert mm.estimate(imputations, model="y ~ x + z + x:z").m == 2
    with pytest.raises(mm.PoolingError, match="'x:z'"):
        mm.estimate(imputations, model=FIRST)


def test_a_mediator_that_is_a_total_is_not_explained_by_its_own_items():
    whole, holed = sample(12_000)
    item = whole["m"] / 2 + np.random.default_rng(0).normal(size=len(whole))
    data = holed.assign(i1=item, i2=whole["m"] - item)
    imputations = mm.impute(data, "emcov", model=FIRST, m=3, seed=1)
    truth = mm.estimate(whole, model=FIRST)
    found = mm.estimate(imputations, model=FIRST).params["product"]
    # Chance moves the slope by about 0.012, and an imputation that ignores the product by 0.18.
    assert found == pytest.approx(truth.params["product"], abs=0.04)


def test_groups_auxiliaries_and_the_seed():
    data = HOLED.assign(g=["a", "b", "a", "b", None] * 40, extra=WHOLE["x"] + WHOLE["y"] ** 2)
    options = {"group": "g", "auxiliary": "extra", "m": 2, "seed": 5}
    first, second = (mm.estimate(data, model="m ~ x + z + x:z", **options) for _ in range(2))
    pd.testing.assert_series_equal(first.params, second.params)
    assert (first.nobs, "m~x:z.g2" in first.params) == (160, True)


@pytest.mark.parametrize(
    ("call", "options", "words"),
    [
        (mm.estimate, {"m": 2}, "to suit a model="),
        (mm.impute, {"model": FIRST, "formula": "y ~ x"}, "not both"),
        (mm.impute, {"model": "m ~ x + x:y; y ~ m"}, "its own factors"),
    ],
)
def test_what_cannot_be_suited(call, options, words):
    with pytest.raises(mm.MlmissingError, match=words):
        call(HOLED, **options)


def test_on_the_command_line(tmp_path):
    mm.write(HOLED, data := str(tmp_path / "data.csv"))

    def run(*words):
        return CliRunner().invoke(cli, [*words, "--model", "m ~ x + z + x:z"])

    assert "Use -m 40" in " ".join(run("estimate", data).output.split())
    saved = str(tmp_path / "long.csv")
    assert run("impute", data, "-m", "2", "-o", saved).exit_code == 0
    for words in (["estimate", data, "-m", "2"], ["pool", data, "-m", "2"], ["pool", saved]):
        assert "Pooled model" in run(*words).output
