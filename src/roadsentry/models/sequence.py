"""The sequence paper's networks: a CNN, an LSTM and a CNN-LSTM over windows of records."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from roadsentry.errors import SettingsError
from roadsentry.models.contract import checked
from roadsentry.models.network import NetworkModel, start_tensorflow
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.network import Network
from roadsentry.scoring.sequence import SequenceNetwork, as_windows

# The records in a window of the `sequence` features.
STEPS = 10


@dataclass(kw_only=True, eq=False, repr=False)
class Cnn(NetworkModel):
    """Convolutions along a window of beacons, a dense layer and a softmax.

    A row is `STEPS` records. The paper gives the optimiser and the learning rate. The sizes of the
    layers are ours.

    Parameters
    ----------
    filters
        The number of filters in each convolution.
    kernel
        The number of beacons that a filter spans.
    lstm_units
        The size of the LSTM. 0 leaves it out.
    hidden
        The size of the dense layer.
    """

    filters: tuple[PositiveInt, ...] = (32, 32)
    kernel: PositiveInt = 3
    lstm_units: NonNegativeInt = 0
    hidden: PositiveInt = 64
    batch_rows: PositiveInt = 256
    learning_rate: PositiveFloat = 0.0003

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Scorer:
        start_tensorflow()
        import keras
        import tensorflow as tf

        if len(self.filters) * (self.kernel - 1) >= STEPS:
            raise SettingsError(
                f"{len(self.filters)} convolutions with a kernel of {self.kernel} leave nothing of "
                f"{STEPS} steps. Use fewer `filters` or a smaller `kernel`."
            )

        def trained(probe: np.ndarray) -> np.ndarray:
            return tf.nn.softmax(network(as_windows(probe, STEPS))).numpy()

        convolutions, summary, head = self._layers(int(train.labels.max()) + 1, rng)
        windows = _windowed(train)
        inputs = keras.Input(windows.features.shape[1:])
        network = keras.Sequential([inputs, *convolutions, summary, *head])
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits
        self._train(network, loss, windows, _windowed(validation) if validation else None, rng)

        weights, biases = zip(*(layer.get_weights() for layer in head), strict=True)
        scorer = SequenceNetwork(
            STEPS,
            [layer.get_weights() for layer in convolutions],
            summary.get_weights(),
            Network(list(weights), list(biases), sigmoid=False),
        )
        return checked(scorer, trained, train.features)

    def _layers(self, classes: int, rng: np.random.Generator) -> tuple[list[Any], Any, list[Any]]:
        """The convolutions, the layer that makes one row of all steps, and the dense layers."""
        import keras

        def seeded(initializer: Any = keras.initializers.GlorotUniform) -> Any:
            return initializer(seed=int(rng.integers(2**31)))

        layers = keras.layers
        convolutions = [
            layers.Conv1D(width, self.kernel, activation="relu", kernel_initializer=seeded())
            for width in self.filters
        ]
        summary = layers.Flatten()
        if self.lstm_units:
            summary = layers.LSTM(
                self.lstm_units,
                kernel_initializer=seeded(),
                recurrent_initializer=seeded(keras.initializers.Orthogonal),
                unroll=True,
            )
        head = [
            layers.Dense(self.hidden, "relu", kernel_initializer=seeded()),
            layers.Dense(classes, kernel_initializer=seeded()),
        ]
        return convolutions, summary, head


@dataclass(kw_only=True, eq=False, repr=False)
class Lstm(Cnn):
    """An LSTM in place of the convolutions."""

    filters: tuple[PositiveInt, ...] = ()
    lstm_units: NonNegativeInt = 32


@dataclass(kw_only=True, eq=False, repr=False)
class CnnLstm(Lstm):
    """An LSTM that reads the output of a convolution."""

    filters: tuple[PositiveInt, ...] = (32,)


def _windowed(sample: Sample) -> Sample:
    return replace(sample, features=as_windows(sample.features, STEPS))
