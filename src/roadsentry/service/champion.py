"""The detector in service, which follows its alias."""

from typing import NamedTuple

from roadsentry.detection.bundle import bundle_hash
from roadsentry.detection.detector import Detector
from roadsentry.detection.precompiling import warm_up
from roadsentry.errors import BundleError
from roadsentry.progress import say, say_warning
from roadsentry.registry.lookup import Located, find_bundle


class Loaded(NamedTuple):
    detector: Detector
    bundle: str


class Champion:
    """`current` is replaced in one step, and only by a detector that has loaded and scored."""

    def __init__(self, model: str) -> None:
        self.model = model
        self.current = _load(find_bundle(model))
        self.problem: str | None = None
        self.changes = 0

    def refresh(self) -> None:
        try:
            located = find_bundle(self.model)
            if bundle_hash(located.path) != self.current.bundle:
                self.current = _load(located, self.current.detector.domain)
                self.changes += 1
                say(f"{self.model} is now the bundle {self.current.bundle}.")
            self.problem = None
        except Exception as error:  # whatever the registry or a bundle raises, the service goes on
            if str(error) != self.problem:
                say_warning(f"the bundle {self.current.bundle} stays in service: {error}")
            self.problem = str(error)


def _load(located: Located, domain: str | None = None) -> Loaded:
    detector = located.load()
    if domain not in (None, detector.domain):
        raise BundleError(
            f"the new bundle is for {detector.domain} records, and callers send {domain} records. "
            "Start the service again if that is meant."
        )
    warm_up(detector)
    return Loaded(detector, str(detector.bundle))
