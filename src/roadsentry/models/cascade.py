"""CascadMLIDS: one network finds attacks, and a second one names them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import PositiveInt

from roadsentry.models.contract import checked
from roadsentry.models.network import NetworkModel, start_tensorflow
from roadsentry.preparation.sample import Sample
from roadsentry.scoring.composites import TwoStages
from roadsentry.scoring.contract import Scorer
from roadsentry.scoring.network import Network


@dataclass(kw_only=True, eq=False, repr=False)
class Cascade(NetworkModel):
    """One network tells attacks from normal traffic, and a second names the attack.

    Parameters
    ----------
    hidden
        The sizes of each network's hidden layers.
    single
        Train the paper's baseline instead, which is one network of the same shape.
    """

    hidden: tuple[PositiveInt, ...] = (50, 20, 10)
    single: bool = False

    def _fit(self, train: Sample, validation: Sample | None, rng: np.random.Generator) -> Scorer:
        start_tensorflow()
        if self.single or train.labels.max() == 1:
            return self._stage(train, validation, rng)
        detect = self._stage(
            _binary(train), _binary(validation) if validation else None, rng, title="stage 1 "
        )
        name = self._stage(
            _attacks(train), _attacks(validation) if validation else None, rng, title="stage 2 "
        )
        return TwoStages(detect, name)

    def _stage(
        self, train: Sample, validation: Sample | None, rng: np.random.Generator, title: str = ""
    ) -> Network:
        import keras
        import tensorflow as tf

        classes = int(train.labels.max()) + 1
        outputs = 1 if classes == 2 else classes

        def dense(width: int, activation: str | None) -> Any:
            seeded = keras.initializers.HeUniform(int(rng.integers(2**31)))
            return keras.layers.Dense(width, activation, kernel_initializer=seeded)

        def loss(labels: Any, logits: Any) -> Any:
            targets = tf.one_hot(labels, classes)[:, -outputs:]
            return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(targets, logits), axis=1)

        def trained(probe: np.ndarray) -> np.ndarray:
            logits = network(probe).numpy().astype(float)
            logits = np.c_[-logits, logits] if outputs == 1 else logits
            return tf.nn.softmax(tf.math.log_sigmoid(logits)).numpy()

        layers = [*(dense(width, "relu") for width in self.hidden), dense(outputs, None)]
        network = keras.Sequential([keras.Input(train.features.shape[1:]), *layers])
        self._train(network, loss, train, validation, rng, title=title)
        weights = network.get_weights()
        return checked(Network(weights[::2], weights[1::2], sigmoid=True), trained, train.features)


def _binary(sample: Sample) -> Sample:
    return replace(sample, labels=np.minimum(sample.labels, 1))


def _attacks(sample: Sample) -> Sample:
    attacks = sample.take(sample.labels > 0)
    return replace(attacks, labels=attacks.labels - 1)
