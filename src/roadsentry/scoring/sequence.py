"""The forward pass of networks over windows: convolutions, an LSTM, or both."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from roadsentry.scoring.contract import Scorer, sigmoid
from roadsentry.scoring.network import MULTIPLY_ADDS_PER_NS, Network

# So many windows are scored at once, since the values of all their steps fit the processor's cache.
BATCH_WINDOWS = 512


def as_windows(features: np.ndarray, steps: int) -> np.ndarray:
    """Flat rows as (row, step, channel). Zeros in front make up a width that does not divide."""
    if lacking := -features.shape[1] % steps:
        features = np.pad(features, ((0, 0), (lacking, 0)))
    return features.reshape(len(features), steps, features.shape[1] // steps)


@dataclass
class SequenceNetwork(Scorer, kind="sequence_network"):
    """Weights are laid out as Keras has them.

    Each of `convolutions` is a kernel and a bias, followed by ReLU. `lstm` is empty, or a kernel,
    a recurrent kernel and a bias. `head` reads the LSTM's last state, or else every step.
    """

    steps: int
    convolutions: list[list[np.ndarray]]
    lstm: list[np.ndarray]
    head: Network

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        windows = as_windows(features, self.steps)
        starts = range(0, max(len(windows), 1), BATCH_WINDOWS)
        summaries = [self._summarise(windows[i : i + BATCH_WINDOWS]) for i in starts]
        return self.head.probabilities(np.concatenate(summaries))

    @property
    def work(self) -> float:
        kernels = [kernel for kernel, _ in self.convolutions] + self.lstm[:2]
        per_step = sum(kernel.size / MULTIPLY_ADDS_PER_NS + kernel.shape[-1] for kernel in kernels)
        return self.steps * per_step + self.head.work

    def _summarise(self, windows: np.ndarray) -> np.ndarray:
        for kernel, bias in self.convolutions:
            spans = sliding_window_view(windows, len(kernel), axis=1)
            windows = np.maximum(np.tensordot(spans, kernel, ([3, 2], [0, 1])) + bias, 0)
        if self.lstm:
            return _last_state(windows, *self.lstm)
        return windows.reshape(len(windows), windows.shape[1] * windows.shape[2])


def _last_state(
    windows: np.ndarray, kernel: np.ndarray, recurrent: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    # Units run down the rows, which makes each gate one block of memory.
    state = cell = np.zeros((len(recurrent), len(windows)), np.float32)
    for step in windows.transpose(1, 2, 0):
        gates = kernel.T @ step + recurrent.T @ state + bias[:, None]
        input_gate, forget_gate, candidate, output_gate = gates.reshape(4, *state.shape)
        cell = sigmoid(forget_gate) * cell + sigmoid(input_gate) * np.tanh(candidate)
        state = sigmoid(output_gate) * np.tanh(cell)
    return state.T
