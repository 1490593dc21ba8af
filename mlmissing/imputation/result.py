"""The result of `mm.impute`."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
import pandas as pd

from mlmissing.arrays import Bools
from mlmissing.data.design import DesignNames, SamplingDesign
from mlmissing.data.filling import Filled, as_read, completed_frame, detached
from mlmissing.data.frames import Names, find_column, find_columns, select
from mlmissing.data.long import RECORD, to_long
from mlmissing.display.summary import Summarised, Summary
from mlmissing.errors import DataError, ModelError, OptionError, counted, listing, located
from mlmissing.imputation import checks, overview, sampled, saving
from mlmissing.imputation.assigning import calculate, in_original_columns, is_modelled
from mlmissing.imputation.origin import Origin
from mlmissing.imputation.record import ADDED, Record, Role
from mlmissing.inference import pooling
from mlmissing.inference.pooling.provenance import CHECK
from mlmissing.inference.pooling.rules import require_several
from mlmissing.notes import option
from mlmissing.options import Seed
from mlmissing.parallel import single_threaded_blas
from mlmissing.regression.expressions import read_expression
from mlmissing.regression.families import chosen_family
from mlmissing.regression.formula import read_formula

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Prepared(NamedTuple):
    """What one analysis needs: its tables, their designs, and what its summary should add."""

    frames: Sequence[pd.DataFrame]
    designs: list[SamplingDesign]
    facts: dict[str, object]
    notes: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Imputations(Summarised, Sequence[pd.DataFrame]):
    """A sequence of completed tables, stored as the data once and the imputed cells.

    `imputations[i]` builds a new DataFrame, so changing that one changes nothing here.

    Attributes
    ----------
    m : int
        How many tables there are.
    origin : Origin or None
        The models that drew them, unless they were read from a file.

    Examples
    --------
    >>> import mlmissing as mm
    >>> imputations = mm.impute(mm.example("airquality"), m=3, seed=1)
    >>> int(imputations.imputed["Ozone"].sum()), imputations.to_long().shape
    (37, (612, 8))
    """

    _frame: pd.DataFrame
    _filled: Sequence[Filled]
    m: int
    origin: Origin | None = None
    _record: Record | None = None
    _kept: Bools | None = None
    """Imputations × rows: those that a query left. The others stay, for the sake of the design."""

    def __len__(self) -> int:
        return self.m

    @overload
    def __getitem__(self, index: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, index: slice) -> list[pd.DataFrame]: ...
    def __getitem__(self, index: int | slice) -> pd.DataFrame | list[pd.DataFrame]:
        if isinstance(index, slice):
            return [self[i] for i in range(self.m)[index]]
        if not -self.m <= index < self.m:
            raise IndexError(f"There are {self.m} imputations, numbered from 0; not {index}.")
        table = completed_frame(self._frame, self._filled, index)
        for name in self.record.assigned:  # statsmodels cannot use pandas' nullable booleans.
            if name in table and table[name].dtype == "boolean" and not table[name].hasnans:
                table[name] = table[name].astype(bool)
        table.attrs = self._labels | {CHECK: self._result_check}
        return table if self._kept is None else table[self._kept[index]].copy()

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (self[i] for i in range(self.m))

    @property
    def data(self) -> pd.DataFrame:
        """The incomplete table."""
        return detached(self._in_subset(self._frame))

    @cached_property
    def record(self) -> Record:
        """How they were made, as plain data. It is saved with them, and checks every analysis."""
        if self._record:
            return self._record
        if not self.origin:
            return Record(self.m, columns={str(name): Role("") for name in self._frame})
        imputed = {filled.column.name for filled in self._filled if not filled.is_empty}
        return self.origin.record(self._frame.columns.tolist(), imputed)

    @property
    def imputed(self) -> pd.DataFrame:
        """True at each cell that is filled in some imputation."""
        mask = np.zeros(self._frame.shape, np.bool_)
        for filled in self._filled:
            place = self._frame.columns.get_loc(filled.column.name)
            mask[filled.rows, place] = ~np.isnan(filled.values).all(axis=0)
        return self._in_subset(pd.DataFrame(mask, self._frame.index, self._frame.columns))

    @property
    def treatments(self) -> pd.DataFrame:
        """For each column: missing and filled cells, its treatment, and the values it can take."""
        return overview.treatments(self._in_subset(self._frame), self.imputed, self.record)

    @property
    def unmodelled(self) -> list[Hashable]:
        """The columns that took no part in the imputation, as far as is known."""
        names = list(self._frame) if self.record.method else []
        return [name for name in names if not is_modelled(self.record, name)]

    @property
    def settings(self) -> dict[str, object]:
        """The method, the seed, and what the method chose, such as the ridge."""
        return overview.settings(self.record, self.origin)

    @property
    def diagnostics(self) -> dict[str, pd.DataFrame]:
        """The method's own tables. With `by=`, each has an outer index level for the group."""
        return {name: detached(table) for name, table in self._diagnostics.items()}

    def summary(self) -> Summary:
        notes = overview.notes(self.origin.fitted_to, self.origin) if self.origin else []
        notes += checks.notes(self.record)
        return Summary("Imputations", self.settings, {"Columns": self.treatments}, notes)

    def plot_distributions(self, columns: Names = None) -> "Figure":
        """Each filled column's imputed values, over all imputations, beside its observed ones."""
        from mlmissing.display.plots.distributions import Cells, distributions

        data = self.data
        cells = {
            f.column.name: Cells(data[f.column.name], f.values, f.column.levels)
            for f in self._filled
            if not f.is_empty
        }
        names = find_columns(self._frame, columns, option("columns")) or list(cells)
        if not names or not set(names) <= set(cells):
            raise OptionError(f"Only imputed columns can be drawn: {listing(cells) or 'none is'}.")
        return distributions({name: cells[name] for name in names})

    def plot_traces(self, functions: Sequence[str] | str | int = 6) -> "Figure":
        """The chains' paths, for the functions named or for so many of the worst mixed."""
        from mlmissing.display.plots import convergence

        return convergence.traces(self._diagnostics, functions)

    def plot_autocorrelation(self, functions: Sequence[str] | str | int = 6) -> "Figure":
        """How fast the chains forget, for the same functions as `plot_traces`."""
        from mlmissing.display.plots import convergence

        return convergence.autocorrelation(self._diagnostics, functions)

    def plot_training(self) -> "Figure":
        """A network imputer's loss by epoch."""
        from mlmissing.display.plots import convergence

        return convergence.training(self._diagnostics)

    def to_long(self) -> pd.DataFrame:
        """mice's long layout: `.imp` 0 is the incomplete data, and `.id` names the row.

        Its `attrs` hold the record, which `mm.write` saves and `mm.from_long` reads.
        """
        whole = replace(self, _record=self.record, _kept=None)
        long = to_long(as_read(self._frame, self._filled), whole)
        if self._kept is not None:
            long = long[np.append(self._kept.any(axis=0), self._kept)].reset_index(drop=True)
        return self.with_record(long)

    def with_record(self, table: pd.DataFrame) -> pd.DataFrame:
        """The long table, or the only completed one, with the record of it in its `attrs`."""
        table.attrs = self._labels
        if self.record.method or self.record.queries:
            saved = saving.describe_table(self.record, table)
            saved = replace(saved, sampled=sampled.sampled(self.record, self._frame))
            table.attrs[RECORD] = replace(self.record, table=saved).to_json()
        return table

    def assign(self, /, **expressions: str) -> "Imputations":
        """New imputations with columns calculated in every table. Analyses are still checked.

        Parameters
        ----------
        **expressions : str
            Each column's expression, which may use the columns before it. One that has the name
            of a column replaces it. Where a cell that it needs is unfilled, so is the result.

        Examples
        --------
        >>> import mlmissing as mm
        >>> imputations = mm.impute(mm.example("airquality"), m=3, seed=1)
        >>> imputations.assign(ppm="Ozone / 1000", high="ppm > 0.07")[0].columns[-2:].tolist()
        ['ppm', 'high']
        """
        result = self
        for name, text in expressions.items():
            with located(f"In the expression for {name!r}: "):
                result = result._assigned(name, text)
        return result

    def query(self, condition: str) -> "Imputations":
        """New imputations of the rows that meet a condition. Analyses are still checked.

        Parameters
        ----------
        condition : str
            Such as `"age >= 18"`. If it uses an imputed column, the tables differ in their rows.

        Examples
        --------
        >>> import mlmissing as mm
        >>> imputations = mm.impute(mm.example("airquality"), m=3, seed=1)
        >>> [len(table) for table in imputations.query("Month in [7, 8]")]
        [62, 62, 62]
        """
        values, text = self._calculated(condition)
        if not all(each.dropna().isin([0, 1]).all() for each in values):
            raise ModelError(f"{condition!r} is not true or false in each row, as 'age >= 18' is.")
        kept = np.array([each.astype("boolean").to_numpy(bool, na_value=False) for each in values])
        kept &= True if self._kept is None else self._kept
        if not (sizes := kept.sum(axis=1)).all():
            where = f" in imputation {sizes.argmin() + 1}" * bool(sizes.any())
            raise DataError(f"No row meets the condition {condition!r}{where}.")
        before = len(self._frame) if self._kept is None else self._kept.sum(axis=1)
        share = self.record.kept * float((sizes / before).min())
        record = replace(self.record, queries=[*self.record.queries, text], kept=share)
        filled = [each.only_in(kept) for each in self._filled]
        return replace(self, _filled=filled, _record=record, _kept=kept)

    def transform(self, new_rows: Any, *, seed: Seed = None) -> "Imputations":
        """Fill other rows from the fitted draws. Nothing is learnt from the new rows.

        Parameters
        ----------
        new_rows : DataFrame or 2-D array
            A modelled column that they lack, such as the outcome, is added and filled.
        seed : int, optional
            By default it follows from the seed of these imputations.

        Examples
        --------
        >>> import mlmissing as mm
        >>> data = mm.example("airquality")
        >>> filled = mm.impute(data.head(120), m=2, seed=1).transform(data.tail(33))
        >>> bool(filled[0].notna().all(axis=None))
        True
        """
        if self.origin is None or not self.origin.new_rows:
            who = f"The imputer {self.origin.method!r}" if self.origin else "A file of imputations"
            raise OptionError(f"{who} cannot fill new rows. Impute the old and new rows together.")
        with single_threaded_blas():
            frame, filled = self.origin.fill(new_rows, seed)
        return Imputations(frame, filled, self.m, self.origin)

    def fit(
        self,
        formula: str,
        family: Any = None,
        *,
        link: str | None = None,
        se: str = "information",
        weights: Hashable = None,
        cluster: Hashable = None,
        strata: Hashable = None,
        force: bool = False,
    ) -> pooling.PooledRegression:
        """Fit a regression, Cox or mixed model to each imputation, and pool the fits.

        Parameters
        ----------
        formula : str
            Such as `"y ~ x + C(group)"`, `"Surv(time, event) ~ x"` or `"y ~ x + (1 | school)"`.
        family : str or statsmodels family, optional
            "binomial", "poisson" or another that the manual lists. By default the formula decides.
        link : str, optional
            The link function, if it is not the family's usual one.
        se : {"information", "robust"}
            The model's own errors, or the sandwich. A design always gets the sandwich.
        weights, cluster, strata : name or False, optional
            The columns of the sampling design. Each is the imputation's own unless it is given,
            and False turns it off.
        force : bool
            Fit an analysis that the imputation cannot support, which is otherwise refused.

        Examples
        --------
        >>> import mlmissing as mm
        >>> pooled = mm.impute(mm.example("airquality"), seed=1).fit("Ozone ~ Wind")
        >>> bool(pooled.pvalues["Wind"] < 0.001)
        True
        """
        given = DesignNames(weights, cluster, strata)
        frames, designs, facts, notes = self._for_formulas([formula], family, link, given, force)
        pooled = pooling.fit_formula(frames, formula, family, link=link, se=se, design=designs)
        return replace(pooled, imputations=self).annotated(facts=facts, notes=notes)

    def compare(
        self,
        full: str,
        reduced: str,
        family: Any = None,
        *,
        link: str | None = None,
        method: str | None = None,
        se: str = "information",
        weights: Hashable = None,
        cluster: Hashable = None,
        strata: Hashable = None,
        force: bool = False,
    ) -> pooling.JointTest:
        """Test a formula against one nested in it, across the imputations.

        Parameters
        ----------
        full, reduced : str
            The two formulas.
        family, link, se, weights, cluster, strata, force
            As for `fit`.
        method : {"D4", "D1", "D2"}, optional
            The pooled likelihood ratio, the pooled Wald test, or the pooled chi-squares. The
            default is D4, or D1 with a design or robust errors.

        Examples
        --------
        >>> import mlmissing as mm
        >>> imputations = mm.impute(mm.example("airquality"), seed=1)
        >>> imputations.compare("Ozone ~ Wind + Temp", "Ozone ~ 1").df_num
        2
        """
        given = DesignNames(weights, cluster, strata)
        frames, designs, _, notes = self._for_formulas([full, reduced], family, link, given, force)
        test = pooling.compare_formulas(
            frames, full, reduced, family, link=link, method=method, se=se, design=designs
        )
        return replace(test, notes=(*test.notes, *notes))

    def describe(
        self,
        columns: Names = None,
        *,
        exclude: Names = None,
        by: Hashable = None,
        weights: Hashable = None,
        cluster: Hashable = None,
        strata: Hashable = None,
        force: bool = False,
    ) -> pooling.Descriptives:
        """Pooled means, SDs, quartiles, counts and shares. `table()` lays them out for a paper.

        Parameters
        ----------
        columns, exclude : name or list of names, optional
            The columns to describe, or to leave out. By default they are those that were
            modelled or calculated afterwards.
        by : name, optional
            A column whose groups are described too, and compared. It may itself be imputed.
        weights, cluster, strata, force
            As for `fit`.

        Examples
        --------
        >>> import mlmissing as mm
        >>> described = mm.impute(mm.example("airquality"), seed=1).describe("Ozone", by="Month")
        >>> list(described.groups), described.means.index.tolist()
        ([5, 6, 7, 8, 9], ['Ozone'])
        """
        record, by = self.record, find_column(self._frame, by, option("by"))
        groups, given = [] if by is None else [by], DesignNames(weights, cluster, strata)
        chosen: list[Hashable] = list(select(self._frame.iloc[:0], columns, exclude))
        if columns is None:
            # A column that was added by hand cannot be checked, which matters only within groups.
            added = [] if groups else [n for n in chosen if record.role(n).treatment == ADDED]
            left_out = {*self.unmodelled} - {*added} | {*self.design_columns(given)}
            chosen = [name for name in chosen if name not in left_out]
        prepared = self.prepare([*chosen, *groups], given, force)
        if not force:
            checks.require_groups(record, chosen, by)
        stepped = overview.discrete(record, prepared.frames[0][chosen])
        described = pooling.describe_frames(
            prepared.frames, chosen, by=by, categorical=stepped, designs=prepared.designs
        )
        notes = (*described.notes, *prepared.notes, *overview.assumed_means(record, chosen))
        counts = {
            name: int(n) for name, n in self.imputed[[*{*chosen, *groups}]].sum().items() if n
        }
        if by in counts:
            notes += (f"The group is itself imputed in {counted(counts.pop(by), 'row')}.",)
        facts = {**described.facts, **prepared.facts}
        return replace(described, imputed=counts, facts=facts, notes=notes)

    def design_columns(self, given: DesignNames) -> list[Hashable]:
        """The columns of the imputation's design and of this one, which are no measurements."""
        named = [name for name in given if name is not None and name is not False]
        own = sampled.recorded_design(self.record, self._frame).columns
        return [*own, *find_columns(self._frame, named, "The design")]

    def prepare(
        self,
        columns: Sequence[Hashable],
        given: DesignNames,
        force: bool,
        in_model: Sequence[Hashable] = (),
    ) -> Prepared:
        """For the library's own analyses: tables with `columns` completed, and a checked design."""
        checks.require_draws(self.record)
        require_several(self.m)
        names, notes = sampled.chosen_design(self.record, self._frame, given, in_model)
        if not force:
            checks.require_design(self.record, columns, names)
        designs = sampled.designs(self.record, self._frame, self._kept, names)
        notes += checks.notes(self.record)
        return Prepared(self._narrowed(columns), designs, overview.subset(self.record), notes)

    def _for_formulas(
        self, texts: list[str], family: Any, link: str | None, given: DesignNames, force: bool
    ) -> Prepared:
        formulas = [read_formula(text, self._frame.columns) for text in texts]
        used = list(dict.fromkeys(name for formula in formulas for name in formula.columns))
        if given.cluster is None and any(formula.random for formula in formulas):
            given = given._replace(cluster=False)
        terms = [name for formula in formulas for term in formula.terms for name in term.columns]
        prepared = self.prepare(used, given, force, in_model=terms)
        for formula in () if force else formulas:
            name = family and chosen_family(family, link, formula).name
            checks.require_formula(self.record, formula, name, link)
        return prepared

    def _calculated(self, text: str) -> tuple[list["pd.Series[Any]"], str]:
        """An expression's value in each whole table, and its text in the record's own columns."""
        expression = read_expression(text, self._frame.columns)
        tables = replace(self._narrowed(expression.columns), _kept=None)
        values = [calculate(expression, table) for table in tables]
        return values, in_original_columns(self.record, text, expression.columns)

    def _assigned(self, name: str, text: str) -> "Imputations":
        values, written = self._calculated(text)
        label = next((each for each in self._frame if str(each) == name), name)
        used = self._narrowed(read_expression(text, self._frame.columns).columns)._filled
        is_hole = np.zeros(len(self._frame), np.bool_)
        for each in used:
            is_hole[each.rows[~np.isnan(each.values).all(axis=0)]] = True
        rows, frame = np.flatnonzero(is_hole), detached(self._frame)
        frame[label] = values[0].mask(is_hole).array
        if described := frame.attrs.get("value_labels"):  # They were those of the old values.
            frame.attrs["value_labels"] = {k: v for k, v in described.items() if k != label}
        new = Filled.of(label, rows, [each.iloc[rows] for each in values])
        filled = [each for each in self._filled if each.column.name != label]
        filled += [] if new.is_empty else [new if self._kept is None else new.only_in(self._kept)]
        record = replace(self.record, assigned=self.record.assigned | {name: written})
        return replace(self, _frame=frame, _filled=filled, _record=record)

    def _narrowed(self, columns: Sequence[Hashable]) -> "Imputations":
        """Only the columns that an analysis uses need completing."""
        filled = [filled for filled in self._filled if filled.column.name in columns]
        return replace(self, _filled=filled, origin=None, _record=self.record)

    def _in_subset(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if self._kept is None else frame.iloc[np.flatnonzero(self._kept.any(axis=0))]

    @property
    def _labels(self) -> dict[Hashable, Any]:
        """The table's `attrs`, less what it may have brought from an earlier imputation."""
        stale = RECORD, CHECK
        return {key: value for key, value in self._frame.attrs.items() if key not in stale}

    @cached_property
    def _result_check(self) -> checks.ResultCheck:
        return checks.ResultCheck.of(self.record)

    @cached_property
    def _diagnostics(self) -> dict[str, pd.DataFrame]:
        return overview.diagnostics(self.origin.plan) if self.origin else {}
