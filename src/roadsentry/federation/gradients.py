"""A dense network's weights as one vector, and its gradients with each record's share clipped."""

from itertools import pairwise

import numpy as np

from roadsentry.detection.detector import Detector
from roadsentry.errors import BundleError
from roadsentry.scoring.contract import softmax
from roadsentry.scoring.network import Network

# Rows whose activations are held at once, so that memory does not grow with a site.
BATCH_ROWS = 4096


def new_network(widths: list[int], rng: np.random.Generator) -> Network:
    """He's initialisation, for layers of `widths` from the inputs to the classes."""
    weights = [
        rng.normal(0, np.sqrt(2 / inputs), (inputs, outputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]
    return Network(weights, [np.zeros(width, np.float32) for width in widths[1:]], sigmoid=False)


def network_of(detector: Detector) -> Network:
    if not isinstance(detector.scorer, Network):
        raise BundleError("The run's model is no dense network. Ask the coordinator for a new run.")
    return detector.scorer


def flatten(network: Network) -> np.ndarray:
    arrays = network.weights + network.biases
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float32)


def with_weights(network: Network, vector: np.ndarray) -> Network:
    arrays = network.weights + network.biases
    pieces = np.split(vector.astype(np.float32), np.cumsum([array.size for array in arrays])[:-1])
    arrays = [piece.reshape(array.shape) for piece, array in zip(pieces, arrays, strict=True)]
    return Network(arrays[: len(network.weights)], arrays[len(network.weights) :], sigmoid=False)


def gradient_sum(
    network: Network, features: np.ndarray, labels: np.ndarray, clip: float = np.inf
) -> np.ndarray:
    """The sum of the rows' cross-entropy gradients, each first cut to a length of `clip`.

    A label past the last class means an attack of some other class.
    """
    total = np.zeros(sum(array.size for array in network.weights + network.biases))
    for start in range(0, len(labels), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        with np.errstate(all="ignore"):
            layers = _backpropagate(network, features[rows], labels[rows])
            total += _clipped_sum(layers, clip)
    return total


def _backpropagate(
    network: Network, features: np.ndarray, labels: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each layer's inputs, and the loss's derivatives by its outputs."""
    inputs = [features]
    for weight, bias in zip(network.weights[:-1], network.biases, strict=False):
        inputs.append(np.maximum(inputs[-1] @ weight + bias, 0))
    logits = inputs[-1] @ network.weights[-1] + network.biases[-1]
    classes = logits.shape[1]
    wanted = np.eye(classes + 1, classes)[labels]
    wanted[labels == classes, 1:] = softmax(logits[labels == classes, 1:])
    deltas = [(softmax(logits) - wanted).astype(np.float32)]
    for weight, active in zip(network.weights[:0:-1], inputs[:0:-1], strict=True):
        deltas.insert(0, deltas[0] @ weight.T * (active > 0))
    return list(zip(inputs, deltas, strict=True))


def _clipped_sum(layers: list[tuple[np.ndarray, np.ndarray]], clip: float) -> np.ndarray:
    """A row's gradient in a layer is the outer product of its input (and a 1, for the bias) and
    its delta, so its length is the product of theirs (Goodfellow, 2015).
    """
    lengths = np.sqrt(sum((np.vecdot(x, x) + 1) * np.vecdot(d, d) for x, d in layers))
    # One NaN would pass through any noise, and show that its record was drawn.
    sound = np.isfinite(lengths)
    if not sound.all():
        layers, lengths = [(x[sound], d[sound]) for x, d in layers], lengths[sound]
    shares = np.minimum(1, clip / lengths)[:, None]
    layers = [(x, d * shares) for x, d in layers]
    return np.concatenate([(x.T @ d).ravel() for x, d in layers] + [d.sum(0) for _, d in layers])
