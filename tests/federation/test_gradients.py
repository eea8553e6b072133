import numpy as np
import pytest

from roadsentry.federation import gradients
from roadsentry.federation.gradients import flatten, gradient_sum, with_weights
from roadsentry.scoring.network import Network


def naive_gradient(network, row, label):
    """Central differences of one row's loss, through the bundle's own forward pass."""
    arrays = [array.astype(float) for array in network.weights + network.biases]
    exact = Network(arrays[:3], arrays[3:], sigmoid=False)

    def loss():
        probabilities = exact.probabilities(row[None])[0]
        return -np.log(probabilities[label] if label < 3 else probabilities[1:].sum())

    slopes = []
    for array in arrays:
        for place in np.ndindex(array.shape):
            array[place] += 1e-6
            above = loss()
            array[place] -= 2e-6
            slopes.append((above - loss()) / 2e-6)
            array[place] += 1e-6
    return np.array(slopes)


def test_each_record_is_clipped_on_its_own(network, monkeypatch):
    monkeypatch.setattr(gradients, "BATCH_ROWS", 7)
    rng = np.random.default_rng(1)
    network = with_weights(network, flatten(network) + rng.normal(0, 0.1, len(flatten(network))))
    rows, labels = rng.normal(size=(20, 6)).astype(np.float32), np.arange(20) % 4
    naive = np.array([naive_gradient(network, *pair) for pair in zip(rows, labels, strict=True)])
    lengths = np.linalg.norm(naive, axis=1, keepdims=True)
    clip = float(np.median(lengths))
    clipped = (naive * np.minimum(1, clip / lengths)).sum(axis=0)
    assert gradient_sum(network, rows, labels, clip) == pytest.approx(clipped, abs=1e-4)
    assert gradient_sum(network, rows, labels) == pytest.approx(naive.sum(axis=0), abs=1e-4)


@pytest.mark.parametrize("value", [0, 1e-30, 50, -1e6, 1e18, 3e38, np.inf, np.nan])
@pytest.mark.parametrize("label", range(4))
def test_no_record_moves_the_sum_by_more_than_the_clip(network, value, label):
    rows = np.random.default_rng(2).normal(size=(9, 6)).astype(np.float32)
    rows[-1], labels = value, np.full(9, label)
    without = gradient_sum(network, rows[:-1], labels[:-1], 1.0)
    assert np.linalg.norm(gradient_sum(network, rows, labels, 1.0) - without) <= 1 + 1e-5
