"""A first table, and saved imputations, by the command line."""

import json
import shlex

import pytest
from click.testing import CliRunner

import mlmissing as mm
from mlmissing.cli import cli


@pytest.fixture(autouse=True)
def air(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mm.write(mm.example("airquality"), "air.dta")


def run(line, code=0):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_from_a_stata_file_to_a_first_table():
    flags = "--assign 'high=Ozone > 60' --query 'Month != 5' --by high --columns Wind,Ozone"
    run(f"table air.dta -m 3 --seed 1 {flags} -o table.xlsx")
    imps = mm.impute(mm.read("air.dta"), m=3, seed=1).assign(high="Ozone > 60").query("Month != 5")
    expected = imps.describe(["Wind", "Ozone"], by="high")
    assert mm.read("table.xlsx")["high = True"].tolist() == expected.table()["high = True"].tolist()
    run("impute air.dta -m 3 --seed 1 -o imputed.dta")
    figures = json.loads(run(f"table imputed.dta {flags} --json").stdout)["figures"]
    assert figures["Wind"]["smd"] == pytest.approx(expected.differences["Wind"])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "txt", "xlsx", "parquet", "sav", "zsav", "dta"])
def test_a_saved_imputation_is_checked(suffix):
    run(f"impute air.dta --exclude Temp --method norm -m 2 -o out.{suffix}")
    assert "uses 'Temp'" in run(f"pool out.{suffix} --formula 'Temp ~ Ozone'", code=2).stderr


def test_a_column_that_is_assigned_to_incomplete_data_suits_the_formula():
    flags = "--assign 'p=Solar_R * Wind' --formula 'Temp ~ Wind + p' --query 'Month > 5'"
    assert "p" in json.loads(run(f"pool air.dta -m 2 {flags} --json").stdout)["estimates"]


def test_a_saved_single_imputation_is_not_taken_for_data():
    run("impute air.dta --method em -o filled.csv")
    assert "best predictions" in run("table filled.csv", code=2).stderr
    run("table filled.csv --record ignore -m 2")


def test_a_left_over_record_and_its_remedy():
    run("impute air.dta -m 2 --seed 1 -o out.csv")
    piped = run("impute air.dta -m 2 --seed 2")
    assert "no record" in piped.stderr
    with open("out.csv", "w") as file:  # noqa: PTH123
        file.write(piped.stdout)
    assert "--record ignore" in run("table out.csv", code=2).stderr
    assert "not checked" in run("table out.csv --record ignore").stderr


def test_the_design_goes_with_the_file():
    run("impute air.dta -m 2 --weights Temp --cluster Day -o out.csv")
    found = json.loads(run("table out.csv --json").stdout)
    assert (found["weights"], found["clusters"]) == ("Temp", "31 (Day)")
    assert "weights" not in json.loads(run("table out.csv --weights False --json").stdout)
