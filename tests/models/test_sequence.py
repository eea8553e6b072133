import numpy as np
import pytest

from roadsentry.components import pack, unpack
from roadsentry.errors import SettingsError
from roadsentry.models.sequence import Cnn, CnnLstm, Lstm

QUICK = {"epochs": 4, "epoch_rows": 4096, "batch_rows": 64, "learning_rate": 0.01}


def windows(seed):
    """Noise that falls, stays or rises along the window, so that only the order tells."""
    rng = np.random.default_rng(seed)
    labels, steps = rng.integers(3, size=700), rng.normal(0, 0.2, (700, 10, 2))
    steps[:, :, 0] += np.outer(labels - 1, np.linspace(-1, 1, 10))
    return steps.reshape(700, 20).astype(np.float32), labels


@pytest.mark.parametrize("network", [Cnn, Lstm, CnnLstm])
def test_a_network_learns_order_and_runs_from_arrays(network):
    model = network(**QUICK).fit(*windows(0), validation=windows(1))
    features, labels = windows(2)
    assert model.score(features, labels) > 0.95
    arrays = {}
    scorer = unpack(pack(model.scorer_, arrays), arrays)
    assert np.array_equal(scorer.probabilities(features), model.predict_proba(features))
    assert np.allclose(
        scorer.probabilities(features[-1:]), model.predict_proba(features)[-1], atol=1e-5
    )
    assert scorer.probabilities(features[:0]).shape == (0, 3)


def test_convolutions_must_fit_the_window():
    with pytest.raises(SettingsError, match="smaller `kernel`"):
        Cnn(kernel=6).fit(*windows(0))
