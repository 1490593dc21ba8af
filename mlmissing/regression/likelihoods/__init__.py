"""Each family's likelihood, written once for fitting an analysis and for imputing to suit it."""

from mlmissing.regression.likelihoods.base import Likelihood, Model, Point, Response

__all__ = ["Likelihood", "Model", "Point", "Response"]
