"""A small multilayer perceptron for two classes. scikit-learn trains it, and it is stored as plain arrays."""

import warnings

import numpy as np

from ..system.threads import in_chunks

Layers = list[np.ndarray]
"""The weights of the first layer, its biases, the weights of the second layer, and so on."""


def fit(
    table: np.ndarray, truth: np.ndarray, hidden: tuple[int, ...], *, epochs: int, decay: float
) -> Layers:
    """Trains on one row of features for each sample. The standardising is folded into the first layer."""
    from sklearn.exceptions import ConvergenceWarning  # It takes a second to load, and few runs need it.
    from sklearn.neural_network import MLPClassifier

    mean = table.mean(axis=0)
    spread = table.std(axis=0) + np.float32(0.05)
    classifier = MLPClassifier(
        hidden, alpha=decay, batch_size=min(400, len(table)), learning_rate_init=2e-3, max_iter=epochs,
        random_state=0,
    )  # fmt: skip
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural_network")
    classifier.fit((table - mean) / spread, truth)
    layers = [array for pair in zip(classifier.coefs_, classifier.intercepts_, strict=True) for array in pair]
    return [layers[0] / spread[:, None], layers[1] - (mean / spread) @ layers[0], *layers[2:]]


def log_odds(layers: Layers, table: np.ndarray) -> np.ndarray:
    """Returns the log-odds of the positive class for each row of features."""

    def through(start: int, stop: int) -> np.ndarray:
        rows = table[start:stop]
        for weights, biases in zip(layers[:-2:2], layers[1:-2:2], strict=True):
            rows = np.maximum(rows @ weights + biases, 0)
        return (rows @ layers[-2] + layers[-1])[:, 0]

    return np.concatenate(in_chunks(through, len(table), 20_000))
