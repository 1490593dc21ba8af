"""`mm.mcar_test`."""

from collections.abc import Hashable
from typing import Any

from mlmissing.api.advice import advising
from mlmissing.api.inputs import Request, run_on
from mlmissing.data.design import DesignNames
from mlmissing.data.frames import Names
from mlmissing.options import check_options, options_of
from mlmissing.parallel import single_threaded_blas, threads
from mlmissing.registry import get_mcar_test
from mlmissing.results.tests import McarResult


def mcar_test(
    data: Any,
    method: str = "little",
    *,
    weights: Hashable = None,
    cluster: Hashable = None,
    strata: Hashable = None,
    columns: Names = None,
    exclude: Names = None,
    na_values: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> McarResult:
    """Test whether values are missing completely at random (MCAR).

    Parameters
    ----------
    data
        A table, or a list of `Moments`.
    method
        A test that `mm.available()` lists.
    weights, cluster, strata
        The columns that hold the sampling design, as for `mm.estimate`.
    columns, exclude
        The columns to use, and those to leave out. By default all that can be modelled are used.
    na_values
        Further codes for missing: one, a list, or a dict of them by column.
    n_jobs
        The most threads to use. The default is one for each core.
    **options
        The test's own options, which `mm.get_mcar_test(method).options` lists.

    Returns
    -------
    McarResult
        Its `pvalue` is the one to report. A small one is evidence against MCAR.

    Examples
    --------
    >>> import mlmissing as mm
    >>> mm.mcar_test(mm.example("airquality")).pvalue < 0.05
    True
    """
    test, own = get_mcar_test(method), tuple(options_of(mcar_test))
    check_options(method, test.run, options, own)
    request = Request(design=DesignNames(weights, cluster, strata))
    with threads(n_jobs), single_threaded_blas(), advising(own, test, options, data, exclude):
        result: McarResult = run_on(
            test,
            lambda rows, _: test.run(rows, **options),
            data,
            request,
            columns,
            exclude,
            na_values,
        )
    return result
