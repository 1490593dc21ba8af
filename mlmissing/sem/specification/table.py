"""The parameter table: every parameter of a model, in every group and level, fixed or free."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from mlmissing.arrays import Bools, Floats, Ints
from mlmissing.sem.specification.roles import Roles
from mlmissing.sem.syntax.parser import Definition


class Parameter(NamedTuple):
    """One row. `free` numbers those that are not fixed, and is shared by rows that are equal."""

    lhs: str
    op: str
    rhs: str
    group: int = 0
    level: int = 0
    fixed: float | None = None
    start: float | None = None
    label: str = ""
    free: int = -1

    @property
    def relation(self) -> str:
        return f"{self.lhs}{self.op}{self.rhs}"

    @property
    def name(self) -> str:
        """As lavaan writes it: `y~x`, or `y~x.g2` in the second group and `y~x.l2` at level two."""
        group, level = f".g{self.group + 1}", f".l{self.level + 1}"
        return self.relation + group * bool(self.group) + level * bool(self.level)

    @property
    def block(self) -> tuple[int, int]:
        return self.group, self.level

    @property
    def ends(self) -> tuple[str, str]:
        """The variable pointed at, and the source; an intercept's source is ''."""
        return (self.rhs, self.lhs) if self.op == "=~" else (self.lhs, self.rhs)


class Cells(NamedTuple):
    """Where parameters sit in a path diagram. Intercepts are arrows from a last, constant node."""

    arrow: Bools
    target: Ints
    source: Ints

    def take(self, chosen: slice) -> "Cells":
        return Cells(self.arrow[chosen], self.target[chosen], self.source[chosen])


class Block(NamedTuple):
    """The part of a model for one group at one level: a path diagram with its own variables."""

    group: int
    level: int
    rows: slice
    roles: Roles
    observes: Bools
    """Which of the model's observed variables the block has."""
    split: frozenset[str]
    """Those of them that a higher level has too. Their means belong to that level."""


class ParameterMapping(Protocol):
    """Constraints, as a smooth function from fewer free parameters to the table's values.

    The values are those of the table's `first_rows`, in the user's units.
    """

    @property
    def n_free(self) -> int: ...

    def values(self, free: Floats) -> tuple[Floats, Floats]:
        """The values, and their Jacobian: values × free parameters."""

    def start(self, values: Floats) -> Floats:
        """Free parameters that come near these values, which need not meet the constraints."""


@dataclass(frozen=True)
class ParameterTable:
    """The rows come block by block: group after group, and within each, level after level.

    `roles` has the variables of all the blocks. With no `mapping`, each distinct value that is
    not fixed is a free parameter.
    """

    rows: tuple[Parameter, ...]
    roles: Roles
    groups: Sequence[Sequence[Block]]
    definitions: tuple[Definition, ...] = ()
    mapping: ParameterMapping | None = None
    absent: Sequence[Collection[str]] = ()
    """For each group, the variables that it never observes; empty if there are none."""

    @cached_property
    def blocks(self) -> list[Block]:
        return [block for levels in self.groups for block in levels]

    def fixing(self, free: int, value: float) -> "ParameterTable":
        """The same table, with the rows that share this free parameter fixed at `value`."""
        rows = (
            row._replace(fixed=value, free=-1)
            if row.free == free
            else row._replace(free=row.free - (row.free > free))
            for row in self.rows
        )
        return replace(self, rows=tuple(rows))

    @property
    def has_levels(self) -> bool:
        return len(self.groups[0]) > 1

    @cached_property
    def left_out(self) -> list[Ints]:
        """For each group, the positions of the observed variables that none of its blocks has."""
        return [np.flatnonzero(~np.any([b.observes for b in own], axis=0)) for own in self.groups]

    @property
    def n_free(self) -> int:
        return self.mapping.n_free if self.mapping else len(self.first_rows)

    @cached_property
    def free(self) -> Ints:
        return np.array([row.free for row in self.rows])

    @cached_property
    def fixed(self) -> Floats:
        """Each row's fixed value, and zero where it is free."""
        return np.array([row.fixed or 0.0 for row in self.rows])

    @cached_property
    def first_rows(self) -> Ints:
        """The first row of each distinct value that is not fixed."""
        numbers, rows = np.unique(self.free, return_index=True)
        return rows[numbers >= 0]

    @cached_property
    def cells(self) -> Cells:
        position = {name: j for j, name in enumerate((*self.roles.variables, ""))}
        ends = np.array([[position[name] for name in row.ends] for row in self.rows])
        return Cells(np.array([row.op != "~~" for row in self.rows]), ends[:, 0], ends[:, 1])

    @property
    def is_intercept(self) -> Bools:
        return np.equal(self.cells.source, len(self.roles.variables))

    @property
    def is_variance(self) -> Bools:
        return np.equal(self.cells.target, self.cells.source)

    @cached_property
    def is_residual(self) -> Bools:
        """Whether each row is the variance of a variable that an arrow points at in its block."""
        dependent = [r.lhs in self.groups[r.group][r.level].roles.dependent for r in self.rows]
        return np.logical_and(self.is_variance, dependent)

    @property
    def names(self) -> list[str]:
        """The rows' names, then those of the defined parameters."""
        return [row.name for row in self.rows] + [each.name for each in self.definitions]
