"""The steps between features and a model, by their names in `params.yaml`."""

from roadsentry.preparation import balancing, encoding, scaling, selection
from roadsentry.preparation.contract import Step

STEPS: dict[str, type[Step]] = {
    "impute": encoding.Impute,
    "one_hot": encoding.OneHot,
    "min_max": scaling.MinMax,
    "quantile": scaling.Quantile,
    "pca": scaling.PrincipalComponents,
    "correlation": selection.Correlation,
    "information_gain": selection.InformationGain,
    "mutual_information": selection.MutualInformation,
    "class_weights": balancing.ClassWeights,
    "sample_weights": balancing.SampleWeights,
    "undersample": balancing.Undersample,
    "oversample": balancing.Oversample,
    "smote": balancing.Smote,
    "smote_undersample": balancing.SmoteUndersample,
}
