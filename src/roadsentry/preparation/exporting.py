"""A fitted transformer as arrays, which a bundle can hold and NumPy alone can run."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler

from roadsentry.errors import BundleError
from roadsentry.preparation.encoding import CATEGORIES
from roadsentry.preparation.sample import probe_rows
from roadsentry.preparation.scaling import PrincipalComponents
from roadsentry.scoring.stored import StoredTransformer
from roadsentry.scoring.transforms import (
    Fill,
    Indicators,
    Project,
    Ranks,
    Rescale,
    Take,
    Transform,
)


def export_step(step: Any, features: np.ndarray) -> Transform:
    """Arrays that were seen to agree with `step` on `features`, or else the step itself."""
    probe = probe_rows(features)
    expected = step.transform(probe.astype(float))
    if not (transform := _as_arrays(step)):
        return StoredTransformer(step, expected.shape[1])
    if not np.allclose(transform.apply(probe), expected, rtol=1e-3, atol=1e-3):
        raise BundleError(
            f"The exported {type(step).__name__} differs from the fitted one, so it is refused. "
            "Install the pinned versions of the libraries."
        )
    return transform


def _as_arrays(step: Any) -> Transform | None:
    """Classes are compared exactly, since a user's subclass may transform in its own way."""
    kind = type(step)
    if kind is SimpleImputer and _only_fills_gaps(step):
        return Fill(step.statistics_.astype(np.float32))
    if kind is ColumnTransformer and _is_one_hot_of_codes(step):
        (*_, kept), (_, encoder, columns) = step.transformers
        repeated = np.repeat(columns, [len(codes) for codes in encoder.categories]).astype(int)
        codes = np.concatenate([[], *encoder.categories], dtype=np.float32)
        return Indicators(np.array(kept, int), repeated, codes)
    if kind is MinMaxScaler and not step.clip:
        return _rescale(step.data_min_ - step.feature_range[0] / step.scale_, 1 / step.scale_)
    if kind is QuantileTransformer and step.output_distribution == "uniform":
        maps = [_ranks(quantiles, step.references_) for quantiles in step.quantiles_.T]
        knots, ranks = zip(*maps, strict=True)
        return Ranks(list(knots), list(ranks))
    if kind is StandardScaler and step.with_mean and step.with_std:
        return Project(step.mean_, np.diag(1 / step.scale_))
    if kind is PrincipalComponents or (kind is PCA and not step.whiten):
        return Project(step.mean_, np.ascontiguousarray(step.components_.T))
    if isinstance(step, SelectorMixin):
        return Take(step.get_support(indices=True))
    return None


def _only_fills_gaps(imputer: SimpleImputer) -> bool:
    drops_columns = np.isnan(imputer.statistics_.astype(float)).any()
    return imputer.missing_values is np.nan and not (imputer.add_indicator or drops_columns)


def _is_one_hot_of_codes(step: ColumnTransformer) -> bool:
    return [name for name, *_ in step.transformers] == ["kept", CATEGORIES]


def _rescale(low: np.ndarray, span: np.ndarray) -> Rescale:
    return Rescale(low.astype(np.float32), span.astype(np.float32))


def _ranks(quantiles: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A value that spans several levels gets the middle one, and its neighbours the outer ones."""
    values, first, counts = np.unique(quantiles, return_index=True, return_counts=True)
    low, high = levels[first], levels[first + counts - 1]
    middle = (low + high) / 2
    high[-1] = middle[-1] = 1
    low[0] = middle[0] = 0
    knots = np.c_[np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)]
    needed = np.c_[counts > 1, counts > 0, counts > 1]
    return knots[needed], np.c_[low, middle, high][needed]
