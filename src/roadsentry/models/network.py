"""Training of Keras networks, with a whole epoch in one graph call."""

import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from roadsentry.environment import TENSORFLOW
from roadsentry.models.contract import Model
from roadsentry.preparation.sample import Sample

# An epoch must lower the best loss by this share to count as progress.
PROGRESS = 0.005

_starting = threading.Lock()


def start_tensorflow() -> None:
    """Start it as a stage does, so that a Dask worker or a script learns the same weights.

    Its settings hold for a whole process, so one that has imported it already keeps its own.
    """
    with _starting:
        if "tensorflow" in sys.modules:
            return
        unset = {name: value for name, value in TENSORFLOW.items() if name not in os.environ}
        os.environ.update(unset)
        try:
            import tensorflow as tf

            # It reads some of the variables only when it first runs a graph.
            tf.function(lambda x: x @ x, autograph=False)(tf.eye(2))
        finally:
            for name in unset:
                del os.environ[name]


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkModel(Model):
    """A model made of Keras networks.

    Parameters
    ----------
    epochs
        The most epochs.
    epoch_rows
        The rows in an epoch. Large data is drawn from, and small data is repeated.
    patience
        Training stops after this many epochs without progress, and keeps the best weights.
    batch_rows
        The rows in a batch.
    learning_rate
        Adam's learning rate.
    """

    epochs: PositiveInt = 300
    epoch_rows: PositiveInt = 32_768
    patience: PositiveInt = 12
    batch_rows: PositiveInt = 512
    learning_rate: PositiveFloat = 0.001

    def _train(
        self,
        network: Any,
        loss: Callable[[Any, Any], Any],
        train: Sample,
        validation: Sample | None,
        rng: np.random.Generator,
        *,
        title: str = "",
    ) -> None:
        """Fit `network` with Adam. `loss(labels, outputs)` gives each row's loss.

        Seed the layers' initialisers from `rng`: global seeds are shared between threads.
        """
        import tensorflow as tf

        run_epoch = self._epoch_runner(network, loss, train)

        @tf.function(autograph=False)
        def measure(features: Any, labels: Any) -> Any:
            return tf.reduce_mean(loss(labels, network(features)))

        best, best_weights = np.inf, network.get_weights()
        waited = 0
        for _ in range(self.epochs):
            watched = run_epoch(rng)
            self.history_.setdefault(f"{title}training loss", []).append(watched)
            if validation:
                watched = float(measure(validation.features, validation.labels))
                self.history_.setdefault(f"{title}validation loss", []).append(watched)
            waited = 0 if watched < best * (1 - PROGRESS) - 1e-5 else waited + 1
            if watched < best:
                best, best_weights = watched, network.get_weights()
            if waited >= self.patience:
                break
        network.set_weights(best_weights)

    def _epoch_runner(
        self, network: Any, loss: Callable[[Any, Any], Any], train: Sample
    ) -> Callable[[np.random.Generator], float]:
        """A function that trains `network` on one epoch of random batches, and gives its loss."""
        import keras
        import tensorflow as tf

        steps = max(self.epoch_rows // self.batch_rows, 1)
        optimizer = keras.optimizers.Adam(self.learning_rate)
        optimizer.build(network.trainable_variables)
        weights = np.ones(len(train)) if train.weights is None else train.weights
        arrays = train.features, train.labels, weights.astype(np.float32)
        tensors = [tf.constant(array) for array in arrays]

        @tf.function(autograph=False)
        def run_batches(batches: Any, features: Any, labels: Any, weights: Any) -> Any:
            def step(total: Any, batch: Any) -> Any:
                with tf.GradientTape() as tape:
                    outputs = network(tf.gather(features, batch), training=True)
                    losses = loss(tf.gather(labels, batch), outputs) * tf.gather(weights, batch)
                    mean = tf.reduce_mean(losses)
                optimizer.apply(tape.gradient(mean, network.trainable_variables))
                return total + mean

            return tf.foldl(step, batches, 0.0, parallel_iterations=1) / steps

        def run_epoch(rng: np.random.Generator) -> float:
            batches = rng.integers(len(train), size=(steps, self.batch_rows))
            return float(run_batches(batches, *tensors))

        return run_epoch
