"""What a detector has learned, and what it watches and does not."""

from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain
from roadsentry.domains.evidence import Description
from roadsentry.reading.recordings import caveat


def describe(detector: Detector) -> Description:
    facts, sentences, tables = detector.profile.describe()
    about = detector.about
    common_facts = {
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
    sentences = [*sentences, _about_the_model(detector)]
    if detector.mutes:
        sentences.append(f"These are muted, and raise nothing: {', '.join(detector.mutes)}.")
    return Description(common_facts | facts, sentences, tables)


def _about_the_model(detector: Detector) -> str:
    noun = get_domain(detector.domain).noun
    sentences = [f"Its model flags a {noun} from a score of {detector.threshold:.3g}."]
    if attacks := ", ".join(detector.classes[1:]):
        origin = caveat(detector.about)
        brackets = f" ({origin})" if origin else ""
        sentences.append(f"The classes that it learned{brackets} are: {attacks}.")
    if not detector.model_alerts:
        sentences.append("Only the checks raise incidents.")
    return " ".join(sentences)
