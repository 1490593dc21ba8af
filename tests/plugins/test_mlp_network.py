"""The network's arithmetic, against finite differences and plain NumPy."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.stats import skew

from mlmissing.plugin import normal
from mlmissing_plugins.mlp import classic
from mlmissing_plugins.mlp.baseline import Baseline, Straightener
from mlmissing_plugins.mlp.network import Examples, Network
from mlmissing_plugins.mlp.training import Descent, Trainer


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def random_network(sizes, tanh, rng):
    network = Network.random(sizes, rng, tanh=tanh)
    return network._replace(weights=rng.normal(0, 0.4, len(network.weights)))


def differences(function, at):
    """Central differences: the mean of a forward and a backward one."""
    flat = lambda x: function(x.reshape(at.shape))  # noqa: E731
    slopes = approx_fprime(at.ravel(), flat, 1e-6) + approx_fprime(at.ravel(), flat, -1e-6)
    return slopes.reshape(at.shape) / 2


@pytest.mark.parametrize(
    ("sizes", "tanh"),
    [([3, 5, 3], True), ([4, 6, 3], False), ([4, 6, 6], False)],
    ids=["classic", "rectified", "with variances"],
)
def test_gradients_match_finite_differences(sizes, tanh, rng):
    network = random_network(sizes, tanh, rng)
    importance = rng.random((7, 3)) * (rng.random((7, 3)) < 0.7)
    examples = Examples(rng.normal(size=(7, sizes[0])), rng.normal(size=(7, 3)), importance)

    def loss(weights=network.weights, inputs=examples.inputs):
        found = network._replace(weights=weights).gradients(examples._replace(inputs=inputs))
        return found.losses.sum()

    found = network.gradients(examples)
    np.testing.assert_allclose(found.of_weights, differences(loss, network.weights), atol=1e-7)
    of_inputs = differences(lambda inputs: loss(inputs=inputs), examples.inputs)
    np.testing.assert_allclose(found.of_inputs, of_inputs, atol=1e-7)


def test_the_default_depth_in_single_precision_has_the_gradients_of_plain_numpy(rng):
    network = random_network([4, 5, 5, 6], False, rng)
    inputs, targets = rng.normal(size=(7, 4)), rng.normal(size=(7, 3))

    def loss(weights, inputs):
        w1, b1, w2, b2, w3, b3 = np.split(weights, np.cumsum([20, 5, 25, 5, 30]))
        hidden = ((inputs @ w1.reshape(4, 5) + b1).clip(0) @ w2.reshape(5, 5) + b2).clip(0)
        means, logs = np.hsplit(hidden @ w3.reshape(5, 6) + b3, 2)
        return np.sum((means - targets) ** 2 / np.exp(logs) + logs) / 2

    single = network._replace(weights=network.weights.astype("f"))
    found = single.gradients(
        Examples(inputs.astype("f"), targets.astype("f"), np.ones((7, 3), "f"))
    )
    of_weights = differences(lambda weights: loss(weights, inputs), network.weights)
    np.testing.assert_allclose(found.of_weights, of_weights, atol=1e-4)
    of_inputs = differences(lambda inputs: loss(network.weights, inputs), inputs)
    np.testing.assert_allclose(found.of_inputs, of_inputs, atol=1e-4)


def test_plain_descent_is_textbook_back_propagation(rng):
    network, rows = Network.random([3, 4, 3], rng, tanh=True), rng.uniform(-1, 1, (20, 3))
    w1, b1, w2, b2 = np.split(network.weights.astype(float), [12, 16, 28])
    w1, w2 = w1.reshape(3, 4), w2.reshape(4, 3)
    for row in rows:
        hidden = np.tanh(row @ w1 + b1)
        output = np.tanh(hidden @ w2 + b2)
        outer = (output - row) * (1 - output**2)
        inner = w2 @ outer * (1 - hidden**2)
        w2, b2 = w2 - 0.1 * np.outer(hidden, outer), b2 - 0.1 * outer
        w1, b1 = w1 - 0.1 * np.outer(row, inner), b1 - 0.1 * inner
    rows = rows.astype("f")
    Trainer(network, Descent(0.1, 1)).train(Examples(rows, rows, np.ones_like(rows)), np.arange(20))
    np.testing.assert_allclose(network.weights, np.r_[w1.ravel(), b1, w2.ravel(), b2], atol=1e-6)


def test_the_reconstruction_error_has_the_gradient_of_finite_differences(rng):
    network, rows = random_network([3, 5, 3], True, rng), rng.uniform(-1, 1, (4, 3))
    expected = differences(lambda x: np.sum((network.outputs(x) - x) ** 2) / 2, rows)
    np.testing.assert_allclose(classic.reconstruction(network, rows)[1], expected, atol=1e-7)


def test_the_search_finds_what_a_general_optimiser_does(rng):
    network, rows = random_network([4, 5, 4], True, rng), rng.uniform(-0.9, 0.9, (12, 4))
    free = rng.random(rows.shape) < 0.5
    found = classic.search(network, rows, free)
    for row, own, ours in zip(rows, free, found, strict=True):
        bounds = np.where(own[:, None], [-1, 1], row[:, None])
        error = lambda x: np.sum((network.outputs(np.array([x])) - x) ** 2)  # noqa: E731
        np.testing.assert_allclose(
            ours, minimize(error, row, bounds=bounds, tol=1e-13).x, atol=1e-4
        )
    np.testing.assert_array_equal(found[~free], rows[~free])


def test_the_baseline_gives_the_conditional_normal(rng):
    mean, cov = rng.normal(size=5), np.cov(rng.normal(size=(5, 12)))
    rows = np.where(rng.random((30, 5)) < 0.5, np.nan, rng.normal(size=(30, 5)))
    guess = Baseline(normal(mean, cov), None, None).guess(rows)
    for row, means, sds in zip(rows, guess.means, guess.sds, strict=True):
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(cov[seen][:, seen], cov[seen]).T
        np.testing.assert_allclose(means, mean + slopes @ (row - mean)[seen])
        np.testing.assert_allclose(sds**2, np.diag(cov - slopes @ cov[seen]), atol=1e-12)


def test_only_skewed_variables_are_straightened(rng):
    columns = rng.normal(size=(3, 2000))
    columns[1:] = np.exp(0.7 * columns[1:]) * [[1], [-1]]
    straight = Straightener.of(list(columns)).apply(columns.T)
    np.testing.assert_array_equal(straight[:, 0], columns[0])
    assert np.abs(skew(straight)).max() < 0.2
