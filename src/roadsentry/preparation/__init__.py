"""The steps between features and a model, by their names in `params.yaml`.

Each entry takes the step's settings, and gives a scikit-learn transformer or an imbalanced-learn
sampler.
"""

from collections.abc import Callable
from typing import Any

from roadsentry.preparation import balancing, encoding, scaling, selection

STEPS: dict[str, Callable[..., Any]] = {
    "impute": encoding.impute,
    "one_hot": encoding.one_hot,
    "min_max": scaling.min_max,
    "quantile": scaling.quantile,
    "pca": scaling.PrincipalComponents,
    "correlation": selection.Correlation,
    "information_gain": selection.InformationGain,
    "mutual_information": selection.MutualInformation,
    "class_weights": balancing.ClassWeights,
    "sample_weights": balancing.SampleWeights,
    "undersample": balancing.undersample,
    "oversample": balancing.oversample,
    "smote": balancing.Smote,
    "smote_undersample": balancing.SmoteUndersample,
}
