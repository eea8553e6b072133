"""From a file's flags, and from its name, to labels."""

import re

from roadsentry.domains.can.reader.frames import Labeller
from roadsentry.reading.labels import class_name
from roadsentry.reading.recordings import NORMAL, Recording
from roadsentry.reading.sources import Source

ATTACK_FLAGS = ("t", "1", "true", "yes")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")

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
    for name in [own, *(part for part in reversed(above) if part.lower().endswith(_ARCHIVES))]:
        words = re.sub("[^a-z]+", " ", name.lower())
        for pattern, label in CLASSES.items():
            if re.search(pattern, words):
                return label
    return "attack"


def flag_or_class(recording: Recording) -> Labeller:
    flags: dict[str, str | None] = {"r": NORMAL}
    flags |= dict.fromkeys(ATTACK_FLAGS, attack_in_name(recording.source))
    flags |= dict.fromkeys(("rx", "tx"))  # directions, which say nothing of attacks
    return lambda text: (name := class_name(text)) and flags.get(name.lower(), name)


def flag(normal: str, attack: str, recording: Recording) -> Labeller:
    """Reads a field that must be one of two flags."""
    labels = {normal: NORMAL, attack: attack_in_name(recording.source)}

    def label(text: str) -> str:
        if (found := labels.get(re.sub("[.,]0$", "", text).upper())) is None:
            raise ValueError(f"the flag is neither {normal} nor {attack}")
        return found

    return label


def after_frame(recording: Recording) -> Labeller:
    """What follows a frame in a candump log is a flag, a class, or a note that someone typed."""
    named, source = flag_or_class(recording), recording.source
    ends = (re.search(r"\w#\S*(?:\s+[RT]\b)?(.*)", line) for line in source.head_lines)
    first = [(end[1].split() or [""])[0] for end in ends if end]
    has_classes = recording.options.fixed or recording.injected or all(first)
    has_classes = has_classes or NORMAL in map(class_name, set(first))

    def label(text: str) -> str | None:
        if text in ("", "R", "T"):  # received or transmitted, which says nothing of attacks
            return None
        if re.search(r"\(\d+[.,]\d|\w#[\dA-F]", text):
            raise ValueError("two lines run together")
        if found := re.match(r"(?i)(0|1|false|true)(\s+[01ft][a-z]*)?$", text):
            return named(found[1])  # CrySyS adds a second flag
        if has_classes and not text.startswith(("#", "//")):
            return named(text)
        recording.warn(
            f"{recording.name} has words after some frames. They are taken as notes and not as "
            f"labels. To label a log, write `{NORMAL}` after its normal frames."
        )
        return None

    return label
