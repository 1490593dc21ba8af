import numpy as np
import pandas as pd
import pytest

import mlmissing as mm
from mlmissing.data.table import check_table, numbers_like
from mlmissing.errors import DataError

N = 120
RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"height": RNG.normal(size=N), "item10": RNG.normal(size=N)})
MEASURED = RNG.normal(20, 3, N).round(2).tolist()


def filled(cells):
    return pd.Series(np.resize(np.array(cells, dtype=object), N))


def refusal(frame, **options):
    with pytest.raises(DataError) as caught:
        check_table(frame, **options)
    return caught.value


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("other", ["NON SMOKER", "non smoker ", "nonsmoker."])
def test_levels_that_differ_in_case_are_listed(dtype, other):
    frame = BASE.assign(g=filled(["Smoker", "Non smoker", other]).astype(dtype))
    error = refusal(frame)
    assert repr(other) in str(error)
    assert "'Non smoker'" in str(error)
    assert [len(check_table(frame, **each).columns) for each in error.remedies] == [2]


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("other", ["Non smoker ", "Nonsmoker", "Non\u00a0smoker", "Non smoker."])
def test_spacing_and_a_full_stop_make_no_new_level(dtype, other):
    frame = BASE.assign(g=filled(["Smoker", "Non smoker", other, None]).astype(dtype))
    table = check_table(frame)
    assert table.columns[2].levels == ("Non smoker", "Smoker")
    np.testing.assert_array_equal(table.numbers[:4, 2], [1, 0, 0, np.nan])
    np.testing.assert_array_equal(numbers_like(frame, table.columns), table.numbers)


def test_observed_spellings_are_kept_and_get_no_coefficient():
    frame = BASE.assign(g=filled(["Male", "Female", "Male ", None]))
    imputations = mm.impute(frame, m=2, seed=1)
    assert imputations[0].g[:3].tolist() == ["Male", "Female", "Male "]
    with pytest.raises(mm.MlmissingError, match="'Male' and 'Male '"):
        imputations.fit("height ~ g")


@pytest.mark.parametrize(
    "levels",
    [["AA", "Aa", "aa"], ["K", "1", "2", "3"], ["<1", "1", "2", "3", "4", "5+"], ["<18", ">65"]],
)
def test_levels_that_only_look_like_faults(levels):
    assert set(check_table(BASE.assign(g=filled(levels))).columns[2].levels) == set(levels)


@pytest.mark.parametrize(
    ("name", "values", "is_identifier"),
    [
        ("seqn", RNG.choice(np.arange(31_000, 99_000), N, replace=False), True),
        ("Respondent no", RNG.choice(10**7, N, replace=False), True),
        ("z", 5_000 + RNG.choice(4 * N, N, replace=False), True),
        ("income", np.sort(RNG.choice(90_000, N, replace=False)), False),
        ("weight", RNG.integers(2_500, 3_000, N), False),
        ("case", np.arange(N) % 2, False),
    ],
)
def test_a_respondent_number_need_not_count_the_rows(name, values, is_identifier):
    frame = BASE.assign(**{name: values})
    assert check_table(frame).unmodelled == ({name: "an identifier"} if is_identifier else {})
    assert not check_table(frame, wanted=name).unmodelled


@pytest.mark.parametrize(
    ("cells", "is_censored"),
    [
        ([*MEASURED[1:], "<5"], True),
        ([*MEASURED[2:], "> 100", "≤0.5"], True),
        (["<5"] * 8 + [6, 7], True),
        ([*MEASURED[1:], "lost"], False),
        ([1, 2, 3, "Refused"], False),
        ([1, 2, 3, 4, 5] * 4 + ["x"], False),
    ],
)
def test_a_stray_word_is_never_a_level(cells, is_censored):
    error = refusal(BASE.assign(z=filled(cells)))
    assert "column 'z', data row" in str(error)
    assert ({"censored": ["z"]} in error.remedies) == is_censored


@pytest.mark.parametrize("mark", [".", " ? ", "N/A", "null"])
def test_a_file_mark_among_numbers_is_a_hole_but_among_levels_is_a_level(mark):
    marked = BASE.assign(z=filled([*MEASURED[1:], mark]), g=filled(["cat", "dog", mark]))
    clean = marked.assign(z=pd.to_numeric(marked["z"], errors="coerce"))
    assert check_table(marked).columns[-1].n_observed == N
    assert str(mm.describe(marked)) == str(mm.describe(clean))
    ours, theirs = (mm.impute(each, "em") for each in (marked, clean))
    pd.testing.assert_frame_equal(ours[0], theirs[0])
    pd.testing.assert_frame_equal(ours.transform(marked.tail(1))[0], theirs[0].tail(1))


@pytest.mark.parametrize("given", [None, ["?"]])
def test_one_remedy_covers_every_column_and_spares_real_levels(given):
    frame = BASE.assign(
        a=filled([*MEASURED[2:], "other", "?"]),
        b=filled([*MEASURED[1:], "*"]),
        g=filled(["Other", "cat", "dog"]),
    )
    codes, leaving_out, _ = refusal(frame, na_values=given).remedies
    assert [c.n_observed for c in check_table(frame, **codes).columns[2:]] == [N - 2, N - 1, N]
    assert leaving_out == {"exclude": ["a", "b"]}


def test_the_remedy_for_infinite_values_works():
    frame = BASE.assign(z=[np.inf, -np.inf, *MEASURED[2:]])
    (codes,) = refusal(frame).remedies
    assert check_table(frame, **codes).columns[2].n_observed == N - 2


def test_new_rows_may_lack_a_column():
    columns = check_table(BASE).columns
    numbers = numbers_like(BASE.rename(columns={"item10": "item11"}), columns)
    np.testing.assert_array_equal(numbers, BASE.assign(item10=np.nan))
    other = BASE.rename(columns={"height": "weight"})
    assert np.isnan(numbers_like(other, columns, known=["weight"])[:, 0]).all()
    with pytest.raises(DataError, match="none of the columns"):
        numbers_like(BASE.set_axis([0, 1], axis=1), columns)


@pytest.mark.parametrize("typed", ["Height", "heigth", "hight", "height "])
def test_a_misspelt_column_is_not_taken_for_an_absent_one(typed):
    with pytest.raises(DataError, match=f"no column 'height', but have {typed!r}"):
        numbers_like(BASE.rename(columns={"height": typed}), check_table(BASE).columns)
