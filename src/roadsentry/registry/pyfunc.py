"""A bundle as an MLflow model. MLflow keeps this file with each version, in place of a pickle."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.tables import score_table
from roadsentry.errors import DataError


class BundleModel(PythonModel):
    """Scores a table of raw records. No context is kept from one call to the next."""

    def load_context(self, context: PythonModelContext) -> None:
        self.detector = load_bundle(Path(context.artifacts["bundle"]))

    def predict(
        self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        try:
            return score_table(self.detector, pd.DataFrame(model_input))
        except DataError as error:
            # MLflow's server answers any other error with a traceback.
            raise MlflowException.invalid_parameter_value(str(error)) from error


set_model(BundleModel())
