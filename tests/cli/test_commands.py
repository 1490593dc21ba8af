import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import mlmissing as mm
from mlmissing.cli import cli
from tests.tables import correlated, survey, with_holes


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "data.csv", index=False)
        return tmp_path / "data.csv"

    return save


def test_help_loads_no_heavy_library():
    code = "import sys, mlmissing.cli; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_describe():
    assert "Ozone; Solar.R" in run("describe", "--example", "airquality").stdout
    parsed = json.loads(run("describe", "--example", "airquality", "--json").stdout)
    assert (parsed["rows"], parsed["variables"]["Ozone"]["missing"]) == (153, 37)


def test_estimate_prints_and_writes(tmp_path):
    arguments = "estimate", "--example", "airquality", "--exclude", "Month,Day"
    assert "-2326.6974" in run(*arguments, "-o", tmp_path / "table.csv").stdout
    written = pd.read_csv(tmp_path / "table.csv", index_col="parameter")
    assert round(written.loc["Ozone~1", "estimate"], 4) == 41.8712
    parsed = json.loads(
        run(*arguments, "--json", "--set", "distribution=t", "--set", "df=4").stdout
    )
    assert parsed["df"] == 4


def test_notes_go_to_stderr(saved):
    result = run("estimate", saved(survey()))
    assert "Not modelled" in result.stderr
    assert "Not modelled" not in result.stdout


def test_one_imputation_is_the_file_with_its_holes_filled(saved):
    path = saved(survey())
    result = run("impute", path, "--method", "em")
    given, filled = (
        pd.read_csv(f, dtype={"code": str}) for f in (path, io.StringIO(result.stdout))
    )
    assert filled.drop(columns="comment").notna().all().all()
    pd.testing.assert_frame_equal(filled.mask(given.isna()), given, check_dtype=False)
    assert "best predictions" in result.stderr


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "sav", "dta"])
def test_impute_then_pool_is_the_librarys_result(saved, tmp_path, suffix):
    path, out, formula = (
        saved(survey(80)),
        tmp_path / f"imputed.{suffix}",
        "score ~ income + region",
    )
    run("impute", path, "-m", 3, "--seed", 4, "--set", "bounds.score=-4,4", "-o", out)
    parsed = json.loads(run("pool", out, "--formula", formula, "--json").stdout)
    expected = mm.impute(mm.read(path), m=3, seed=4, bounds={"score": (-4, 4)}).fit(formula)
    assert_allclose(pd.DataFrame(parsed["estimates"]).loc["se"], expected.bse)


def test_pool_imputes_incomplete_data_to_suit_the_analysis():
    common = "pool", "--example", "airquality", "--seed", 1, "-m", 5
    assert "Wind:Temp" in run(*common, "--formula", "Ozone ~ Wind * Temp").stdout
    assert "D4" in run(*common, "--formula", "Ozone ~ Wind", "--against", "Ozone ~ 1").stdout
    assert "Solar.R" in run(*common).stdout


def test_check():
    assert "Coverage" in run("check", "--example", "airquality", "--set", "rounds=1").stdout


def test_plugins_lists_methods_and_options():
    assert "ridge=auto" in run("plugins").stdout
    listed = {(row["kind"], row["name"]) for row in json.loads(run("plugins", "--json").stdout)}
    assert {("estimator", "em"), ("imputer", "em"), ("imputer", "norm")} <= listed


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (correlated().eval("e = a + b"), ["estimate", "--set", "distribution=t"], "--exclude e"),
        (with_holes(correlated(30, 20)), ["estimate"], "--set ridge=1"),
        (
            correlated().astype(object).assign(b=["<5"] + [1.5, 2] * 99 + [3]),
            ["impute"],
            "--na-values '<5'",
        ),
        (correlated(), ["estimate", "--method", "emm"], "Did you mean 'em'"),
        (correlated(), ["estimate", "--set", "ridge"], "name=value"),
        (correlated(), ["impute", "--method", "em", "-m", 5], "deterministic"),
        (correlated(), ["impute", "-o", "out.docx"], ".csv"),
        (correlated(), ["describe", "--example", "airquality"], "either a FILE or"),
    ],
)
def test_a_users_error_is_a_short_message_and_status_2(saved, table, arguments, message):
    result = run(*arguments, saved(table), status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_the_input_is_never_written_over(saved):
    path = saved(with_holes(correlated()))
    before = path.read_bytes()
    run("impute", path, "-o", path, status=2)
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_a_long_run_and_leaves_no_file(saved, tmp_path):
    path = saved(with_holes(correlated(3000, 20)))
    script = """if True:
        import os, signal, sys
        from mlmissing.cli import main
        from mlmissing_plugins.norm.chains import SingleLevelChains

        advance = SingleLevelChains._advance
        def interrupted(chains, chain, traces):
            if chain == 0:
                os.kill(os.getpid(), signal.SIGINT)
            return advance(chains, chain, traces)
        SingleLevelChains._advance = interrupted
        signal.signal(signal.SIGINT, signal.default_int_handler)
        main()
    """
    long_run = (
        "impute",
        path,
        "--method",
        "norm",
        "--set",
        "thin=200000",
        "-m",
        "4",
        "-o",
        tmp_path / "out.csv",
    )
    ended = subprocess.run(
        [sys.executable, "-c", script, *long_run], capture_output=True, timeout=600
    )
    assert b"Aborted" in ended.stderr
    assert b"Traceback" not in ended.stderr
    assert list(tmp_path.iterdir()) == [path]
