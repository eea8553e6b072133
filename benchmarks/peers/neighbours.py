"""The usual ways to find outliers, with scikit-learn. Each gives a function from rows to scores."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

ROWS = 12_000
Score = Callable[[pd.DataFrame], np.ndarray]


def _prepared(normal: pd.DataFrame, *last):
    logs = FunctionTransformer(lambda x: np.sign(x) * np.log1p(np.abs(x)))
    texts = OneHotEncoder(max_categories=70, handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), logs, StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (texts, make_column_selector(dtype_exclude="number")),
    )
    steps = make_pipeline(columns, *last)
    return steps, steps.fit_transform(normal.sample(min(ROWS, len(normal)), random_state=0))


def isolation_forest(normal: pd.DataFrame) -> Score:
    steps, rows = _prepared(normal)
    forest = IsolationForest(random_state=0).fit(rows)
    return lambda table: -forest.score_samples(steps.transform(table))


def _nearest(normal: pd.DataFrame, count: int, *last) -> Score:
    steps, rows = _prepared(normal, *last)
    search = NearestNeighbors(n_neighbors=count).fit(rows)
    return lambda table: search.kneighbors(steps.transform(table))[0].mean(axis=1)


def three_nearest(normal: pd.DataFrame) -> Score:
    return _nearest(normal, 3)


def two_nearest_whitened(normal: pd.DataFrame) -> Score:
    return _nearest(normal, 2, PCA(1 - 1e-6, whiten=True))


PEERS = {
    "Isolation forest": isolation_forest,
    "Three nearest neighbours": three_nearest,
    "Two nearest, after whitening": two_nearest_whitened,
}
