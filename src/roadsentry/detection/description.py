"""What a detector has learned, and what it watches and does not."""

from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain
from roadsentry.domains.evidence import Description
from roadsentry.reading.recordings import caveat


def describe(detector: Detector) -> Description:
    facts, sentences, tables = detector.profile.describe()
    noun, about = get_domain(detector.domain).noun, detector.about
    own = {
        "model": detector.identity,
        "domain": detector.domain,
        "recipe": about.get("recipe"),
        "classes": detector.classes,
        "threshold": detector.threshold,
        "simulated": bool(about.get("simulated")),
        "injected": bool(about.get("injected")),
        "mutes": detector.mutes,
        "rules": about.get("rules", {}),
    }
    said = [f"Its model flags a {noun} from a score of {detector.threshold:.3g}."]
    if attacks := ", ".join(detector.classes[1:]):
        origin = f" ({origin})" if (origin := caveat(about)) else ""
        said.append(f"The classes that it learned{origin} are: {attacks}.")
    if not detector.model_alerts:
        said.append("Only the checks raise incidents.")
    muted = [f"These are muted, and raise nothing: {', '.join(detector.mutes)}."]
    return Description(
        own | facts, [*sentences, " ".join(said), *muted * bool(detector.mutes)], tables
    )
