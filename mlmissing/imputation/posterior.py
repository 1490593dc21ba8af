"""A regression drawn from its posterior, for the steps that fit one to a draft."""

import numpy as np

from mlmissing.arrays import Floats
from mlmissing.imputation.draft import Draft


class Regression:
    """A draw from the posterior of a linear regression, with a weak ridge."""

    def __init__(self, x: Floats, y: Floats, rng: np.random.Generator) -> None:
        x = np.asfortranarray(x)  # All that follows works column by column.
        origin, centre, (n, k) = x.mean(axis=0), y.mean(axis=0), x.shape
        x, y = x - origin, y - centre
        products = x.T @ x
        sd = np.sqrt(products.diagonal() / n)
        unit = np.where(sd > 1e-12 * np.abs(origin), sd, np.inf)[:, None]
        ridge = 0.01 + max(k + 5 - n, 0)
        root = np.linalg.cholesky(products / unit / unit.T + ridge * np.eye(k))
        scores = np.linalg.solve(root, x.T @ y / unit)
        squares = ((y - x @ (np.linalg.solve(root.T, scores) / unit)) ** 2).sum(axis=0)
        self.sd = np.sqrt((squares + ridge * 1e-3) / rng.chisquare(max(n - k - 1, 4), y.shape[1]))
        noise = self.sd * rng.normal(size=(k + 1, y.shape[1]))
        self.slopes: Floats = np.linalg.solve(root.T, scores + noise[:k]) / unit
        self.intercept: Floats = centre + noise[k] / np.sqrt(n) - origin @ self.slopes

    def predict(self, x: Floats) -> Floats:
        return x @ self.slopes + self.intercept


def other_variables(draft: Draft, c: int) -> Floats:
    """The table's standardised variables, less those of one column."""
    return np.delete(draft.completed, draft.data.coding.variables(c), axis=1)
