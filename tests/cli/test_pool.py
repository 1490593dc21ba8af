"""`mlmissing pool` with a formula, on incomplete data and on saved imputations."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mlmissing as mm
from tests.calibration.calibrate_compatible import MAIN
from tests.cli.test_commands import run

COX = MAIN["Cox"].formula
QUICK = "-m", 3, "--seed", 1


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    design, rng = MAIN["Cox"], np.random.default_rng(1)
    data = design.with_holes(design.complete(200, rng), rng).assign(batch=np.arange(200) % 40)
    data.to_stata("trial.dta", write_index=False)
    return mm.read("trial.dta")


def test_incomplete_data_gives_hazard_ratios_with_the_options_of_fit(trial):
    flags = "--cluster", "batch", "--se", "robust", "--set", "chains=2", "-o", "table.csv"
    assert "Hazard ratios" in run("pool", "trial.dta", "--formula", COX, *QUICK, *flags).stdout
    expected = mm.fit(trial, COX, m=3, seed=1, cluster="batch", se="robust", chains=2).to_frame()
    assert_allclose(pd.read_csv("table.csv")[["ratio", "se"]], expected[["ratio", "se"]])


def test_a_saved_file_is_refused_unless_it_was_made_for_the_model(trial):
    run("impute", "trial.dta", *QUICK, "-o", "plain.csv")
    refusal = run("pool", "plain.csv", "--formula", COX, status=2).stderr
    assert "--formula" in refusal
    assert "--force" in refusal
    run("pool", "plain.csv", "--formula", COX, "--force")
    run("impute", "trial.dta", *QUICK, "--formula", COX, "-o", "suited.dta")
    run("pool", "suited.dta", "--formula", COX, "-o", "table.csv")
    assert_allclose(pd.read_csv("table.csv")["estimate"], mm.fit(trial, COX, m=3, seed=1).params)


def test_predictions_and_margins(trial):
    new = pd.DataFrame({"x": [0, 1], "z": 0, "w": 0})
    new.to_csv("new.csv", index=False)
    flags = "--predict", "new.csv", "--times", "0.2,0.5", "-o", "survival.csv"
    run("pool", "trial.dta", "--formula", COX, *QUICK, *flags)
    table, expected = pd.read_csv("survival.csv"), mm.fit(trial, COX, m=3, seed=1)
    assert table[["x", "time"]].to_numpy().tolist() == [[0, 0.2], [0, 0.5], [1, 0.2], [1, 0.5]]
    assert_allclose(table["estimate"], expected.predict(new, times=[0.2, 0.5])["estimate"])

    logistic = "pool", "trial.dta", "--formula", "y ~ x", "--family", "binomial", *QUICK
    assert "x" in run(*logistic, "--predict", "new.csv").stdout
    run(*logistic, "--margins", "-o", "margins.csv")
    margins = mm.fit(trial, "y ~ x", "binomial", m=3, seed=1).margins()
    assert_allclose(pd.read_csv("margins.csv")["estimate"], margins.params)


def test_an_assigned_column_and_a_subset_of_incomplete_data(trial):
    flags = "--assign", "high=x > 0", "--query", "w > -1", "--json"
    result = run("pool", "trial.dta", "--formula", "Surv(time, y) ~ high", *QUICK, *flags)
    assert json.loads(result.stdout)["rows"] == (trial["w"] > -1).sum()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--margins"], "--margins needs --formula"),
        (["--family", "binomial"], "--family needs --formula"),
        (["--formula", "y ~ x", "--times", "1"], "--times needs --predict"),
        (["--formula", "y ~ x", "--margins", "--against", "y ~ 1"], "one of"),
    ],
)
def test_flags_that_do_not_go_together(trial, flags, message):
    assert message in run("pool", "trial.dta", *flags, status=2).stderr
