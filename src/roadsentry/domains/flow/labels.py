"""Label columns, the names of classes, and their families."""

import re
import unicodedata
from functools import lru_cache

import polars as pl

from roadsentry.domains.flow.columns import translate
from roadsentry.reading.delimited import plain_name
from roadsentry.reading.numerals import ABSENT
from roadsentry.reading.recordings import NORMAL

LABEL_COLUMN = re.compile(
    r"(.*_)?labels?(_.*)?|class(_?name)?|(is_?)?(attack|malicious|anomaly|intrusion)"
    r"|attack_?(cat|category|type|name|class|family|subtype)|attempted_category|ground_?truth"
)
# These name a label in some tables and a feature in others, so their values decide.
MAYBE_LABEL_COLUMN = re.compile(r"type|(sub_?)?category|target|y|outcome|result|verdict|family")

_NORMAL_WORDS = {
    *("normal", "benign", "benigntraffic", "benign_traffic", "normal_traffic", "legitimate"),
    *("legit", "clean", "attack_free", "no_attack", "non_attack", "0", "false", "no"),
}
# CICFlowMeter writes the last two where nobody has labelled its output.
_UNLABELLED = {*ABSENT, "unlabelled", "unlabeled", "no label", "needmanuallabel"}

# KDD Cup 1999's four categories. Authors differ on where `worm` and `httptunnel` belong.
_NSL_KDD = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_CICIDS = {
    "DoS": r"d?dos_.*(hulk|goldeneye|slowloris|slowhttptest|loic|hoic).*|ddos|heartbleed",
    "PortScan": r"port_?scan",
    "Brute Force": r"(ftp|ssh)_(patator|bruteforce)",
    "Web Attack": r"web_attack.*|brute_force_(web|xss)|sql_injection",
    "Botnet": r"bot|botnet",
    "Infiltration": r"infilte?ration.*",
}
_FAMILIES = [*((f, names.replace(" ", "|")) for f, names in _NSL_KDD.items()), *_CICIDS.items()]


@lru_cache(maxsize=1024)
def class_name(text: str) -> str | None:
    """NORMAL, None for no label, or the attack's name without the accidents of its spelling."""
    name = " ".join(unicodedata.normalize("NFC", text).split()).strip("'")
    if name.casefold() in _UNLABELLED:
        return None
    name = re.sub(r"(?<=\d)[.,]0+$|\.$", "", name)
    if plain_name(name) in _NORMAL_WORDS:
        return NORMAL
    # CICIDS2017's dash has been through every wrong encoding.
    return re.sub(r"(?i)^(web attack)[^a-z]+(?=[a-z])", r"\1 - ", name)


def class_names(column: pl.Series) -> pl.Series:
    return translate(column, class_name, pl.String)


def family(label: str) -> str:
    # In lower case it is ToN-IoT's, whose ten types are families already.
    if label == "ddos":
        return label
    name = plain_name(label).removesuffix("_attempted")
    return next((f for f, pattern in _FAMILIES if re.fullmatch(pattern, name)), label)
