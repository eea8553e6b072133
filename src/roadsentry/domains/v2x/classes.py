"""VeReMi Extension's twenty classes (Kamel et al. 2020), and the spellings that files use."""

from roadsentry.reading.columns import plain_name
from roadsentry.reading.labels import class_name
from roadsentry.reading.recordings import NORMAL, UNKNOWN

# A class's index is its number in the data set: A0 to A19.
CLASSES = (
    NORMAL,
    "ConstPos",
    "ConstPosOffset",
    "RandomPos",
    "RandomPosOffset",
    "ConstSpeed",
    "ConstSpeedOffset",
    "RandomSpeed",
    "RandomSpeedOffset",
    "EventualStop",
    "Disruptive",
    "DataReplay",
    "StaleMessages",
    "DoS",
    "DoSRandom",
    "DoSDisruptive",
    "GridSybil",
    "DataReplaySybil",
    "DoSRandomSybil",
    "DoSDisruptiveSybil",
)
MISBEHAVIOURS = CLASSES[1:]
FAULTS = (*CLASSES[1:9], "StaleMessages")
SYBILS = CLASSES[16:]
# The first VeReMi (van der Heijden et al. 2018) has five of them, under other numbers.
CLASSES_2018 = {
    "0": NORMAL,
    "1": "ConstPos",
    "2": "ConstPosOffset",
    "4": "RandomPos",
    "8": "RandomPosOffset",
    "16": "EventualStop",
}

_SPELLINGS = {
    spelling: name
    for number, name in enumerate(CLASSES)
    for spelling in (name.casefold(), str(number), f"a{number}")
} | {"genuine": NORMAL, "delayedmessages": "StaleMessages"}


def class_named(text: str) -> str | None:
    """The class that a label means: `13`, `13.0`, `A13` and `dos` are all DoS.

    Other words are the user's own classes. Other numbers, such as -1, mean "not known".
    """
    text = text.strip().removesuffix(".0")
    plain = plain_name(text).replace("_", "")
    if not plain or text.startswith("-"):
        return None
    return _SPELLINGS.get(plain, None if plain.isdigit() else class_name(text))


def family(label: str) -> str:
    if label in (NORMAL, UNKNOWN, "fault"):
        return label
    return "fault" if label in FAULTS else "attack"
