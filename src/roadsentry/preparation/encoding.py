"""Missing values and categories."""

from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

CATEGORIES = "categories"


def impute(strategy: Literal["median", "most_frequent", "lowest"] = "median") -> SimpleImputer:
    """Fills in missing values.

    Parameters
    ----------
    strategy
        What is filled in. `lowest` is below all other values, so that trees can tell that it was
        missing.
    """
    statistic = below_lowest if strategy == "lowest" else strategy
    return SimpleImputer(strategy=statistic, keep_empty_features=True)


def below_lowest(known: np.ndarray) -> float:
    return known.min() - 1 if len(known) else 0


def one_hot(most: PositiveInt = 70) -> ColumnTransformer:
    """Gives each category of a text column a column of its own.

    Parameters
    ----------
    most
        The most categories of one column. Rarer and unseen ones are all zeros.
    """
    encoder = OneHotEncoder(max_categories=most, handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([(CATEGORIES, encoder, text_columns)], remainder="passthrough")


def text_columns(table: Any) -> list[str]:
    is_frame = hasattr(table, "select_dtypes")
    return list(table.select_dtypes(exclude=["number", "bool"])) if is_frame else []


def is_one_hot(step: Any) -> bool:
    return isinstance(step, ColumnTransformer) and step.transformers[0][2] is text_columns


def one_hot_of_codes(
    step: ColumnTransformer, names: list[str], categories: dict[str, list[str]]
) -> tuple[ColumnTransformer, list[str]]:
    """`one_hot` for features that hold a category's rank by frequency, and the new names."""
    most = step.transformers[0][1].max_categories
    words = {i: categories[name][:most] for i, name in enumerate(names) if categories.get(name)}
    kept = [i for i in range(len(names)) if i not in words]
    codes = [np.arange(len(vocabulary)) for vocabulary in words.values()]
    encoder = OneHotEncoder(categories=codes, handle_unknown="ignore", sparse_output=False)
    return (
        ColumnTransformer([("kept", "passthrough", kept), (CATEGORIES, encoder, list(words))]),
        [names[i] for i in kept] + [f"{names[i]}={word}" for i in words for word in words[i]],
    )
