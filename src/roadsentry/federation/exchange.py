"""A run's files, as artifacts on an MLflow server or in a shared folder.

    RUN/bundle/...            the untrained detector, which says how records become features
    RUN/offer.json            the terms and the sites' names
    RUN/weights/7             the weights that round 7 starts from
    RUN/updates/7.north       what the site north made of them

Weights are little-endian float32 and nothing else. MLflow shows a file only once it is whole.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from pydantic import ValidationError

from roadsentry.detection.bundle import CHECKSUMS, MANIFEST, WEIGHTS, load_bundle, save_bundle
from roadsentry.detection.detector import Detector
from roadsentry.domains.options import Options
from roadsentry.errors import DataError, WorkspaceError
from roadsentry.federation.privacy import Terms
from roadsentry.settings import Name, check

FLOAT = np.dtype("<f4")
OFFER = "offer.json"
POLL_SECONDS = 0.2


class Offer(Options):
    terms: Terms
    sites: list[Name]


class Exchange:
    def __init__(self, server: str, run: str) -> None:
        # MLflow's seven retries would hide a wrong address for four minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
        self.server = server
        self.run = check(Name, run, "--run")
        if server.startswith(("http://", "https://")):
            root = f"{server.rstrip('/')}/api/2.0/mlflow-artifacts/artifacts/federation"
        elif Path(server).is_dir():
            root = Path(server).resolve().as_uri()
        else:
            raise WorkspaceError(
                f"--server is {server!r}, which is no folder and does not start with http:// or "
                "https://. Give an MLflow server's address, or a folder that all sites share."
            )
        self._artifacts = get_artifact_repository(f"{root}/{run}")

    def make_offer(self, offer: Offer, detector: Detector) -> None:
        with self._scratch() as scratch:
            save_bundle(detector, scratch / "bundle")
            self._artifacts.log_artifacts(str(scratch / "bundle"), "bundle")
        self._put("", OFFER, offer.model_dump_json().encode())

    def offer(self) -> Offer | None:
        if OFFER not in self._sizes(""):
            return None
        try:
            return Offer.model_validate_json(self._get(OFFER))
        except ValidationError as error:
            raise DataError(
                f"The offer of the run {self.run} is malformed, or from another version of "
                "Roadsentry. Ask the coordinator for a new run."
            ) from error

    def detector(self) -> Detector:
        with self._scratch() as scratch:
            for name in (MANIFEST, WEIGHTS, CHECKSUMS):
                (scratch / name).write_bytes(self._get(f"bundle/{name}"))
            return load_bundle(scratch)

    def open_round(self, number: int, weights: np.ndarray) -> None:
        self._put("weights", str(number), weights.astype(FLOAT).tobytes())

    def newest_round(self) -> int:
        """This is 0 before the first round. The round after the last holds the final weights."""
        return max((int(name) for name in self._sizes("weights") if name.isdecimal()), default=0)

    def weights(self, number: int, count: int) -> np.ndarray:
        return self._vector("weights", str(number), count)

    def send_update(self, number: int, site: str, weights: np.ndarray) -> None:
        self._put("updates", f"{number}.{site}", weights.astype(FLOAT).tobytes())

    def answered(self, sites: list[str]) -> dict[str, set[int]]:
        """The rounds for which each site has sent something."""
        rounds: dict[str, set[int]] = {site: set() for site in sites}
        for number, _, site in (name.partition(".") for name in self._sizes("updates")):
            if number.isdecimal() and site in rounds:
                rounds[site].add(int(number))
        return rounds

    def update(self, number: int, site: str, count: int) -> np.ndarray:
        return self._vector("updates", f"{number}.{site}", count)

    def _vector(self, folder: str, name: str, count: int) -> np.ndarray:
        """A file that is listed with the wrong size is not even fetched."""
        wanted = count * FLOAT.itemsize
        is_listed = self._sizes(folder).get(name) == wanted
        content = self._get(f"{folder}/{name}") if is_listed else b""
        if len(content) != wanted:
            raise DataError(f"{self.run}/{folder}/{name} is not a file of {wanted:,} bytes.")
        vector = np.frombuffer(content, FLOAT)
        if not np.isfinite(vector).all():
            raise DataError(f"{self.run}/{folder}/{name} holds weights that are not finite.")
        return vector

    def _sizes(self, folder: str) -> dict[str, int | None]:
        with self._reaching():
            files = self._artifacts.list_artifacts(folder or None)
        return {file.path.rpartition("/")[2]: file.file_size for file in files}

    def _get(self, path: str) -> bytes:
        with self._scratch() as scratch:
            return Path(self._artifacts.download_artifacts(path, str(scratch))).read_bytes()

    def _put(self, folder: str, name: str, content: bytes) -> None:
        with self._scratch() as scratch:
            (scratch / name).write_bytes(content)
            self._artifacts.log_artifact(str(scratch / name), folder or None)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with self._reaching(), TemporaryDirectory() as scratch:
            yield Path(scratch)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, OSError) as error:
            raise WorkspaceError(
                f"{self.server} failed ({error!s:.200}). See that it is up and serves artifacts, "
                "then repeat the command: the run goes on where it stopped."
            ) from error
