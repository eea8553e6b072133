"""From a file's flags, and from its name, to labels."""

import re
from collections.abc import Callable
from functools import cache

from roadsentry.reading.labels import class_name
from roadsentry.reading.recordings import NORMAL, Recording
from roadsentry.reading.sources import Source

# Turns the text of a label field into a label, or raises ValueError with the problem.
Labeller = Callable[[str], str | None]

ATTACK_FLAGS = ("t", "1", "true", "yes")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_AFTER_FRAME = re.compile(r"\w#\S*(?:\s+[RT]\b)?(.*)")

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


def read_label(cell: str, labeller: Labeller) -> tuple[str | None, str | None]:
    """The label, and the problem if the cell cannot be one."""
    try:
        return labeller(cell), None
    except ValueError as error:
        return None, str(error)


def unquoted(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == '"' else cell


def attack_in_name(source: Source) -> str:
    """The class that a file's name gives, or else its archive's. Folders have no say."""
    archives = [
        above.name for above in source.path.parents if above.name.lower().endswith(_ARCHIVES)
    ]
    for name in [source.path.name, *archives]:
        words = re.sub("[^a-z]+", " ", name.lower())
        for pattern, label in CLASSES.items():
            if re.search(pattern, words):
                return label
    return "attack"


def flag_or_class(recording: Recording) -> Labeller:
    flags: dict[str, str | None] = {"r": NORMAL}
    flags |= dict.fromkeys(ATTACK_FLAGS, attack_in_name(recording.source))
    flags |= dict.fromkeys(("rx", "tx"))  # directions, which say nothing of attacks

    def label(text: str) -> str | None:
        name = class_name(text)
        return flags.get(name.lower(), name) if name else None

    return label


def flag(normal: str, attack: str, recording: Recording) -> Labeller:
    """Reads a field that must be one of two flags."""
    labels = {normal: NORMAL, attack: attack_in_name(recording.source)}

    def label(text: str) -> str:
        word = re.sub("[.,]0$", "", text).upper()
        if word not in labels:
            raise ValueError(f"the flag is neither {normal} nor {attack}")
        return labels[word]

    return label


def after_frame(recording: Recording) -> Labeller:
    """What follows a frame in a candump log is a flag, a class, or a note that someone typed."""
    named = flag_or_class(recording)

    @cache
    def has_classes() -> bool:
        if recording.options.fixed or recording.injected:
            return True
        ends = map(_AFTER_FRAME.search, recording.source.head_lines)
        words = {(end[1].split() or [""])[0] for end in ends if end}
        return all(words) or NORMAL in map(class_name, words)

    def label(text: str) -> str | None:
        if text in ("", "R", "T"):  # received or transmitted, which says nothing of attacks
            return None
        if re.search(r"\(\d+[.,]\d|\w#[\dA-F]", text):
            raise ValueError("two lines run together")
        if flags := re.match(r"(?i)(0|1|false|true)(\s+[01ft][a-z]*)?$", text):
            return named(flags[1])  # CrySyS adds a second flag
        if has_classes() and not text.startswith(("#", "//")):
            return named(text)
        recording.warn(
            f"{recording.name} has words after some frames. They are taken as notes and not as "
            f"labels. To label a log, write `{NORMAL}` after its normal frames."
        )
        return None

    return label
