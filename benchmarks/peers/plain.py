"""Each paper as a plain script on default library settings: five folds, then a last fit.

python -m benchmarks.peers.plain PAPER TRAIN.csv TEST.csv prints the macro F1 on the test file.
Networks stop early, which the paper's 300 epochs would not.
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.metrics import f1_score, recall_score
from sklearn.model_selection import StratifiedKFold, cross_validate, train_test_split
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer

Predict = Callable[[np.ndarray], np.ndarray]


def smote(y: np.ndarray, **settings: object) -> SMOTE:
    return SMOTE(k_neighbors=min(5, np.bincount(y).min() - 1), **settings)


def fscb(X: np.ndarray, y: np.ndarray) -> Predict:
    steps = (
        SimpleImputer(strategy="most_frequent"),
        smote(y),
        SelectKBest(mutual_info_classif, k=15),
    )
    return make_pipeline(*steps, MinMaxScaler(), RandomForestClassifier()).fit(X, y).predict


def cascade(X: np.ndarray, y: np.ndarray) -> Predict:
    import keras

    def network(rows: np.ndarray, targets: np.ndarray) -> keras.Model:
        hidden = [keras.layers.Dense(width, "relu") for width in (50, 20, 10)]
        model = keras.Sequential([*hidden, keras.layers.Dense(targets.shape[1], "sigmoid")])
        model.compile("adam", "binary_crossentropy")
        stop = keras.callbacks.EarlyStopping(patience=5, restore_best_weights=True)
        model.fit(rows, targets, epochs=300, validation_split=0.1, callbacks=[stop], verbose=0)
        return model

    def predict(rows: np.ndarray) -> np.ndarray:
        attack, kind = (stage.predict(prepare.transform(rows), verbose=0) for stage in stages)
        return (attack[:, 0] > 0.5) * (kind.argmax(axis=1) + 1)

    prepare = make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler(), PCA(40)).fit(X)
    X = prepare.transform(X)
    stages = network(X, (y > 0)[:, None]), network(X[y > 0], np.eye(y.max())[y[y > 0] - 1])
    return predict


def dfsenet(X: np.ndarray, y: np.ndarray) -> Predict:
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    def through(layer: list, rows: np.ndarray, outputs: list[np.ndarray]) -> list[np.ndarray]:
        inputs = np.hstack([rows, *outputs])
        return [
            np.mean([model.predict_proba(inputs) for model in folds], axis=0) for folds in layer
        ]

    def predict(rows: np.ndarray) -> np.ndarray:
        rows, outputs = prepare.transform(rows[:, kept]), []
        for layer in layers:
            outputs = through(layer, rows, outputs)
        return np.mean(outputs, axis=0).argmax(axis=1)

    kept = ~(np.triu(pd.DataFrame(X).corr().abs(), 1) > 0.95).any(axis=0)
    prepare = make_pipeline(SimpleImputer(strategy="median"), QuantileTransformer(), PCA(25))
    X, Xv, y, yv = train_test_split(prepare.fit_transform(X[:, kept]), y, test_size=0.2, stratify=y)
    largest = int(0.573 * (y == 0).sum())
    sizes = {label: max(n, int(0.064 * largest)) for label, n in enumerate(np.bincount(y))}
    over, under = (
        smote(y, sampling_strategy=sizes),
        RandomUnderSampler(sampling_strategy={0: largest}),
    )
    X, y = make_pipeline(over, under).fit_resample(X, y)
    # LightGBM diverges on rare classes without these two settings.
    boosting = LGBMClassifier(reg_lambda=1, min_child_weight=1, verbose=-1)
    learners = RandomForestClassifier(), ExtraTreesClassifier(), XGBClassifier(), boosting
    layers, outputs, checks, best = [], [], [], 0.0
    while True:
        inputs, outputs, layer = np.hstack([X, *outputs]), [], []
        for learner in learners:
            done = cross_validate(learner, inputs, y, return_estimator=True, return_indices=True)
            layer.append(done["estimator"])
            outputs.append(np.zeros((len(y), y.max() + 1)))
            for model, rows in zip(layer[-1], done["indices"]["test"], strict=True):
                outputs[-1][rows] = model.predict_proba(inputs[rows])
        checks = through(layer, Xv, checks)
        recall = recall_score(yv, np.mean(checks, axis=0).argmax(axis=1), average="macro")
        if recall <= best + 0.002:
            return predict
        layers, best = [*layers, layer], recall


if __name__ == "__main__":
    fit = {"cascade": cascade, "dfsenet": dfsenet, "fscb": fscb}[sys.argv[1]]
    train, test = (pd.read_csv(path).replace([np.inf, -np.inf], np.nan) for path in sys.argv[2:])
    classes = ["normal", *sorted(set(train["label"]) - {"normal"})]
    (X, y), (X_test, y_test) = (
        (table.drop(columns="label").to_numpy(), table["label"].map(classes.index).to_numpy())
        for table in (train, test)
    )
    for rows, held_out in StratifiedKFold(5, shuffle=True).split(X, y):
        print(
            f1_score(y[held_out], fit(X[rows], y[rows])(X[held_out]), average="macro"),
            file=sys.stderr,
        )
    print(f1_score(y_test, fit(X, y)(X_test), average="macro"))
