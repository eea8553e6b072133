"""A fitted scikit-learn, LightGBM or XGBoost classifier in other runtimes.

`compile_*` writes a file once, and `load_*` gives a function from float32 rows to probabilities.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Predict = Callable[[np.ndarray], np.ndarray]


def compile_native(model: Any, rows: np.ndarray, path: Path) -> None:
    path.write_bytes(pickle.dumps(model))


def load_native(path: Path, threads: int) -> Predict:
    import sklearn

    sklearn.set_config(assume_finite=True)
    model = pickle.loads(path.read_bytes()).set_params(n_jobs=threads)
    if hasattr(model, "booster_"):
        return lambda rows: model.booster_.predict(rows, num_threads=threads)
    return (
        model.get_booster().inplace_predict
        if hasattr(model, "get_booster")
        else model.predict_proba
    )


def compile_onnx(model: Any, rows: np.ndarray, path: Path) -> None:
    import onnxmltools
    import skl2onnx
    from onnxmltools.convert.common.data_types import FloatTensorType

    types = [("X", FloatTensorType([None, rows.shape[1]]))]
    if hasattr(model, "booster_"):
        graph = onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    elif hasattr(model, "get_booster"):
        graph = onnxmltools.convert_xgboost(model, initial_types=types)
    else:
        graph = skl2onnx.to_onnx(model, rows[:1], options={"zipmap": False})
    path.write_bytes(graph.SerializeToString())


def load_onnx(path: Path, threads: int) -> Predict:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path.read_bytes(), options)
    return lambda rows: session.run(["probabilities"], {"X": rows})[0]


def compile_tl2cgen(model: Any, rows: np.ndarray, path: Path) -> None:
    """With integer thresholds, and branches annotated from the training rows, as its docs say."""
    import tl2cgen
    import treelite

    if hasattr(model, "booster_"):
        trees = treelite.frontend.from_lightgbm(model.booster_)
    elif hasattr(model, "get_booster"):
        trees = treelite.frontend.from_xgboost(model.get_booster())
    else:
        trees = treelite.sklearn.import_model(model)
    hints = path.with_suffix(".json")
    tl2cgen.annotate_branch(trees, tl2cgen.DMatrix(rows[:5000]), hints)
    settings = {"parallel_comp": 8, "quantize": 1, "annotate_in": str(hints)}
    tl2cgen.export_lib(trees, "gcc", path, settings, options=["-march=native"])


def load_tl2cgen(path: Path, threads: int) -> Predict:
    import tl2cgen

    predictor = tl2cgen.Predictor(path, nthread=threads)
    kind = predictor.threshold_type
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows.astype(kind, copy=False)))[:, 0]


RUNTIMES = {
    "its own library": (".pickle", compile_native, load_native),
    "ONNX Runtime": (".onnx", compile_onnx, load_onnx),
    "TL2cgen": (".so", compile_tl2cgen, load_tl2cgen),
}


def prepare(runtime: str, model: Any, rows: np.ndarray, stem: Path, threads: int = 1) -> Predict:
    suffix, compile_to, _ = RUNTIMES[runtime]
    if not stem.with_suffix(suffix).exists():
        stem.parent.mkdir(parents=True, exist_ok=True)
        compile_to(model, rows, stem.with_suffix(suffix))
    return load(runtime, stem, threads)


def load(runtime: str, stem: Path, threads: int) -> Predict:
    suffix, _, load_from = RUNTIMES[runtime]
    return load_from(stem.with_suffix(suffix), threads)
