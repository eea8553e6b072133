"""A bundle as an MLflow model. MLflow keeps this file with each version, in place of a pickle."""

from pathlib import Path

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.tables import score_table
from roadsentry.errors import DataError


class BundleModel(PythonModel):
    """Scores a table of raw records. No context is kept from one call to the next."""

    def load_context(self, context):  # type: ignore[no-untyped-def]
        self.detector = load_bundle(Path(context.artifacts["bundle"]))

    # MLflow would take annotations here for the model's signature.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        try:
            return score_table(self.detector, pd.DataFrame(model_input))
        except DataError as error:
            # MLflow's server answers any other error with a traceback.
            raise MlflowException.invalid_parameter_value(str(error)) from error


set_model(BundleModel())
