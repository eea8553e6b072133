"""Labels as files spell them, for every domain."""

import re
import unicodedata
from functools import lru_cache

from roadsentry.reading.delimited import plain_name
from roadsentry.reading.numerals import ABSENT
from roadsentry.reading.recordings import NORMAL

_NORMAL_WORDS = {
    *("normal", "benign", "benigntraffic", "benign_traffic", "normal_traffic", "legitimate"),
    *("legit", "clean", "attack_free", "no_attack", "non_attack", "0", "false", "no"),
}
# CICFlowMeter writes the last two where nobody has labelled its output.
_UNLABELLED = {*ABSENT, "unlabelled", "unlabeled", "no label", "needmanuallabel"}


@lru_cache(maxsize=1024)
def class_name(text: str) -> str | None:
    """NORMAL, None for no label, or the attack's name without the accidents of its spelling."""
    name = re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFC", text)).strip().strip("'")
    if name.casefold() in _UNLABELLED:
        return None
    name = re.sub(r"(?<=\d)[.,]0+$|\.$", "", name)
    if plain_name(name) in _NORMAL_WORDS:
        return NORMAL
    # CICIDS2017's dash has been through every wrong encoding.
    return re.sub(r"(?i)^(web attack)[^a-z]+(?=[a-z])", r"\1 - ", name) or None
