"""From a file's flags, and from its name, to labels."""

import re
from collections.abc import Callable

from roadsentry.reading.labels import class_name
from roadsentry.reading.recordings import NORMAL
from roadsentry.reading.sources import Source

ATTACK_FLAGS = ("t", "1", "true", "yes")

# Patterns for a file's name in lower case, with spaces for its punctuation. The first match wins.
CLASSES = {
    "masquerade|msg mod": "masquerade",
    "msg inj": "injection",
    "payload ?fuzz": "payload fuzzing",
    r"\bid ?fuzz": "id fuzzing",
    "single ?id ?replay": "single-id replay",
    "sequence ?replay": "sequence replay",
    r"\bdos(\b|attack|data)|denial ?of ?service|lowest ?id": "DoS",
    "fuzzy": "Fuzzy",
    "fuzz": "fuzzing",
    r"\bgear\b": "Gear",
    r"\brpm\b": "RPM",
    "flood": "Flooding",
    "malfunction": "Malfunction",
    "correlated ?signal": "correlated signal",
    "speedometer": "speedometer",
    "reverse ?light": "reverse light",
    "coolant": "coolant temperature",
    "replay": "replay",
    "spoof": "spoofing",
    "impersonation": "impersonation",
    "suspension": "suspension",
}


def attack_in_name(source: Source) -> str:
    """The class that a file's name gives, or else its archive's. Folders have no say."""
    *above, own = source.path.parts or ("",)
    for name in [own, *(part for part in reversed(above) if part.lower().endswith(".zip"))]:
        words = re.sub("[^a-z]+", " ", name.lower())
        for pattern, label in CLASSES.items():
            if re.search(pattern, words):
                return label
    return "attack"


def labeller(source: Source) -> Callable[[str], str | None]:
    """Reads a label field, which holds a flag or the name of a class."""
    flags = {"r": NORMAL} | dict.fromkeys(ATTACK_FLAGS, attack_in_name(source))
    return lambda text: (name := class_name(text)) and flags.get(name.lower(), name)
