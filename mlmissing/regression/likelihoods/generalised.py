"""Generalised linear models, by Fisher scoring as in R, with statsmodels' links and variances."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import digamma, expit, gammaln, xlogy

from mlmissing.arrays import Floats
from mlmissing.regression.likelihoods.base import RIDGE, Likelihood, Point, Response


class Generalised(Likelihood):
    """Any of statsmodels' families. Its `loglik` is minus half the deviance."""

    def __init__(self, response: Response, glm: Any = None, has_dispersion: bool = False) -> None:
        super().__init__(response)
        self.glm, self.has_dispersion = glm, has_dispersion
        if glm is not None and has_dispersion:  # The information then has the outcome's units.
            self.ridge = RIDGE / 10 * float(glm.weights(np.abs(self.y).mean(keepdims=True))[0])

    def link(self, means: Floats) -> Floats:
        return np.asarray(self.glm.link(means))

    def inverse_link(self, index: Floats) -> tuple[Floats, Floats]:
        """The means, and their derivatives by the index."""
        return self.glm.link.inverse(index), self.glm.link.inverse_deriv(index)

    def start(self, x: Floats) -> Floats:
        """Least squares on the scale of the link, or only a constant if that is impossible."""
        mean = np.average(self.y, weights=self.weights, keepdims=True)
        for means in ((self.y + mean) / 2, mean):
            target = np.nan_to_num(self.link(means)) - self.offset
            params = np.asarray(np.linalg.lstsq(x.T @ x, x.T @ target)[0], float)
            index = x @ params + self.offset
            if np.isfinite(self.row_logliks(index[:, None], self.response, 1.0)).all():
                break
        return params

    def at(self, x: Floats, params: Floats) -> Point:
        index = x @ params + self.offset
        residuals, precisions, measures = self._working(index)
        logliks = self.row_logliks(index[:, None], self.response, measures.get("alpha", 1))
        dispersion, df = 1.0, len(x) - len(params)
        if self.has_dispersion:  # Only a draw can have no df, or no residuals.
            pearson = float(self.weights @ (residuals**2 / precisions))
            dispersion = max(pearson / (df if df > 0 else 4), 1e-300)
        return Point(
            params,
            float(self.weights @ logliks),
            (self.weights * residuals) @ x,
            (x.T * (self.weights * precisions)) @ x,
            dispersion,
            measures,
        )

    def scores(self, x: Floats, peak: Point) -> Floats:
        return x * self._working(x @ peak.params + self.offset)[0][:, None]

    def row_logliks(self, index: Floats, response: Response, extra: float) -> Floats:
        means = self._possible_means(index[..., 0])
        return np.asarray(self.glm.resid_dev(response.values, means) ** 2 / (-2 * extra))

    def means(self, x: Floats, offset: Floats, params: Floats) -> tuple[Floats, Floats]:
        means, slopes = self.inverse_link(x @ params + offset)
        return means[:, None], (x * slopes[:, None])[:, None]

    def maximise(self, x: Floats, near: Floats | None = None) -> Point:
        peak = super().maximise(x, near)
        if not self.has_dispersion:
            return peak
        means = self.inverse_link(x @ peak.params + self.offset)[0]
        return replace(
            peak, loglik=self.glm.loglike(self.y, means, scale=-2 * peak.loglik / len(x))
        )

    def _possible_means(self, index: Floats) -> Floats:
        """The means, with NaN where the link leaves the range that the family allows."""
        means, kind = self.glm.link.inverse(index), type(self.glm).__name__
        signed = index if type(self.glm.link).__name__ == "Sqrt" else means
        is_possible = (signed >= 0) & (means <= (1 if kind == "Binomial" else np.inf))
        return np.where(is_possible | (kind == "Gaussian" and self.y.min() < 0), means, np.nan)

    def _working(self, index: Floats) -> tuple[Floats, Floats, dict[str, float]]:
        """Each row's score and expected information for its index, and any other parameter."""
        means, slopes = self.inverse_link(index)
        ratio = slopes / self.glm.variance(means)
        return (self.y - means) * ratio, slopes * ratio, {}

    def _drawn_dispersion(self, peak: Point, df: int, rng: np.random.Generator) -> float:
        return peak.dispersion * df / rng.chisquare(df) if self.has_dispersion else 1.0


class Linear(Generalised):
    """Least squares."""

    ridge = RIDGE / 10

    def __init__(self, response: Response) -> None:
        super().__init__(response, has_dispersion=True)

    def link(self, means: Floats) -> Floats:
        return means

    def inverse_link(self, index: Floats) -> tuple[Floats, Floats]:
        return index, np.ones_like(index)

    def row_logliks(self, index: Floats, response: Response, extra: float) -> Floats:
        return (response.values - index[..., 0]) ** 2 / (-2 * extra)

    def maximise(self, x: Floats, near: Floats | None = None) -> Point:
        """By a QR factorisation, which keeps its digits when predictors are nearly collinear."""
        (rows, size), y = x.shape, self.y - self.offset
        has_ones = bool((x[:, 0] == 1).all())
        centre = np.average(y, weights=self.weights) * has_ones
        both = np.column_stack([x, y - centre]) * np.sqrt(self.weights)[:, None]
        triangle = np.asarray(np.linalg.qr(both, mode="r"))
        root, squares = triangle[:-1, :-1], triangle[-1, -1] ** 2
        inverse = np.linalg.inv(root)
        params = inverse @ triangle[:-1, -1]
        params[0] += centre
        # Dummies that add up to 1 are an intercept too, as statsmodels has it.
        ones = inverse.T @ (self.weights @ x)
        is_centred = has_ones or ones @ ones > (1 - 1e-12) * self.weights.sum()
        total = self.weights @ (y - np.average(y, weights=self.weights) * is_centred) ** 2
        with np.errstate(all="ignore"):
            loglik = -rows / 2 * (np.log(2 * np.pi * squares / rows) + 1)
            unexplained = squares / total
        measures = {
            "rsquared": 1 - unexplained,
            "rsquared_adj": 1 - unexplained * (rows - is_centred) / (rows - size),
        }
        peak = Point(params, loglik, 0 * params, root.T @ root, squares / (rows - size), measures)
        vars(peak)["inverse"] = inverse @ inverse.T  # Inverting the information would lose digits.
        return peak

    def _working(self, index: Floats) -> tuple[Floats, Floats, dict[str, float]]:
        return self.y - index, np.ones_like(index), {}


class Logistic(Generalised):
    """The commonest case, in a form that is quick and keeps its digits far out."""

    def link(self, means: Floats) -> Floats:
        return np.log(means / (1 - means))

    def inverse_link(self, index: Floats) -> tuple[Floats, Floats]:
        chances = expit(index)
        return chances, chances * expit(-index)

    def row_logliks(self, index: Floats, response: Response, extra: float) -> Floats:
        against = (1 - 2 * response.values) * index[..., 0]
        return -np.maximum(against, 0) - np.log1p(np.exp(-np.abs(against)))

    def _working(self, index: Floats) -> tuple[Floats, Floats, dict[str, float]]:
        chances, variances = self.inverse_link(index)
        return self.y - chances, variances, {}


class NegativeBinomial(Generalised):
    """Counts with the variance μ + α μ². `glm` is the Poisson family, for its link.

    α is at its best for each value of the slopes, and their errors take it as known, since the two
    are uncorrelated. MASS's `glm.nb` does the same, with θ = 1 / α.
    """

    def __init__(self, response: Response, glm: Any) -> None:
        super().__init__(response, glm)
        self.counts, which = np.unique(self.y, return_inverse=True)
        self.tallies = np.bincount(which, self.weights)
        # Below this, α adds under a ten-thousandth to the variance, and its score is rounding.
        self.least = 1e-4 / max(self.y.mean(), 1)
        self.last = 0.0  # The next search for log α begins where the last one ended.

    def row_logliks(self, index: Floats, response: Response, extra: float) -> Floats:
        means, y = self._possible_means(index[..., 0]), response.values
        if not extra:
            return np.asarray(xlogy(y, means) - means)
        constant = gammaln(y + 1 / extra) - gammaln(1 / extra) + y * np.log(extra)
        return np.asarray(constant + xlogy(y, means) - (y + 1 / extra) * np.log1p(extra * means))

    def _working(self, index: Floats) -> tuple[Floats, Floats, dict[str, float]]:
        from scipy.optimize import brentq

        means, slopes = self.inverse_link(index)
        score = cache(partial(self._alpha_score, means=means))
        low, high = self.last - 0.02, self.last + 0.02
        if not score(low) > 0 > score(high):
            low, high = np.log(self.least), 12.0
        alpha = 0.0
        if score(low) > 0:
            self.last = brentq(score, low, high, xtol=1e-10) if score(high) < 0 else high
            alpha = np.exp(self.last)
        ratio = slopes / (means + alpha * means**2)
        return (self.y - means) * ratio, slopes * ratio, {"alpha": alpha}

    def _alpha_score(self, log_alpha: float, means: Floats) -> float:
        """The derivative of the log-likelihood by log α."""
        theta = np.exp(-log_alpha)
        rows = np.log1p(means / theta) + (self.y - means) / (theta + means)
        counts = digamma(self.counts + theta) - digamma(theta)
        return float(theta * (self.weights @ rows - self.tallies @ counts))

    def _drawn_extra(self, x: Floats, drawn: Point, rng: np.random.Generator) -> float:
        if not (alpha := drawn.measures["alpha"]):
            return 0.0
        means = np.abs(self.inverse_link(x @ drawn.params + self.offset)[0])
        below, above = (self._alpha_score(np.log(alpha) + step, means) for step in (-0.1, 0.1))
        return float(alpha * np.exp(rng.normal() / np.sqrt(max((below - above) / 0.2, 1))))
