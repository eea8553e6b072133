"""One data set's model in MLflow, in step with the workspace's archive and decisions."""

from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from roadsentry.detection.bundle import load_bundle
from roadsentry.detection.detector import Detector
from roadsentry.pipeline.dataset import DataSet
from roadsentry.pipeline.processed import load_facts, load_processed
from roadsentry.progress import say
from roadsentry.registry import archive, store
from roadsentry.registry.decisions import (
    MLFLOW,
    PROMOTED,
    Decision,
    deciding,
    last_holder,
    new_decision,
    read_decisions,
    record_decision,
)
from roadsentry.registry.lookup import fetch_bundle
from roadsentry.storage.layout import Workspace


class Registry:
    """Whatever moves an alias, or acts on the champion, opens one of these.

    Opening gives MLflow back what it has lost, and records the moves that were made on its page.
    MLflow keeps no history of an alias, so unless it was `watched`, only its last move shows.
    """

    def __init__(self, workspace: Workspace, name: str, *, watched: bool = False) -> None:
        self.workspace, self.name = workspace, name
        self.client = store.connect(workspace)
        with deciding(workspace):
            self._restore()
            self.moves_in_mlflow = self._record_moves(watched)

    def aliases(self) -> dict[str, str]:
        return store.aliases(self.client, self.name)

    def versions(self) -> list[ModelVersion]:
        return store.versions_of(self.client, self.name)

    def versions_by_bundle(self) -> dict[str, ModelVersion]:
        return store.versions_by_bundle(self.client, self.name)

    def holder(self, alias: str) -> ModelVersion | None:
        number = self.aliases().get(alias)
        return self.client.get_model_version(self.name, number) if number else None

    def decisions(self) -> list[Decision]:
        return read_decisions(self.workspace, self.name)

    def record(self, decision: Decision) -> Decision:
        """One that promotes also moves its alias."""
        if decision["promoted"]:
            self._set_alias(decision["alias"], decision["version"])
        record_decision(self.workspace, self.name, decision)
        return decision

    def bundle(self, version: ModelVersion) -> Path:
        return fetch_bundle(self.workspace, version)

    def detector(self, version: ModelVersion) -> Detector:
        return load_bundle(self.bundle(version))

    def data(self, version: ModelVersion) -> DataSet | None:
        """The data set that a version was made from, unless that was in another workspace."""
        data_hash = version.tags["data_hash"]
        archived = archive.archived_data(self.workspace, self.name, data_hash)
        for folder in archived, self.workspace.processed(self.name):
            if folder.exists() and load_facts(folder)["hash"] == data_hash:
                return load_processed(folder)
        return None

    def _restore(self) -> None:
        """An archive that was deleted, versions that were, and aliases that were taken away."""
        archive.check_out(self.workspace, self.name)
        held, decisions = self.aliases(), self.decisions()
        if decisions and not held:
            say(f"Rebuilding the registry of {self.name}")
            archive.register_archived(self.client, self.workspace, self.name)
        versions = self.versions_by_bundle()
        for alias in {decision["alias"] for decision in decisions} - held.keys():
            if (bundle := last_holder(decisions, alias)) in versions:
                self._set_alias(alias, versions[bundle].version)

    def _record_moves(self, watched: bool) -> list[Decision]:
        decisions = self.decisions()
        versions = {str(version.version): version for version in self.versions()}
        moves = []
        for alias, number in self.aliases().items():
            recorded = last_holder(decisions, alias)
            if number in versions and versions[number].tags["bundle"] != recorded:
                move = new_decision(
                    alias,
                    versions[number],
                    holder=recorded,
                    by=MLFLOW,
                    outcome=PROMOTED,
                    reason="the alias was moved in MLflow",
                )
                moves.append(move | {"watched": watched})
                record_decision(self.workspace, self.name, moves[-1])
        return moves

    def _set_alias(self, alias: str, number: int | str) -> None:
        self.client.set_registered_model_alias(self.name, alias, str(number))


def reconcile(workspace: Workspace, name: str) -> None:
    """Bring MLflow, the archive and the decisions in step, which opening the registry does."""
    Registry(workspace, name)
