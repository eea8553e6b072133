"""Label columns, and the families of their classes."""

import re

import polars as pl

from roadsentry.domains.flow.columns import translate
from roadsentry.reading.delimited import plain_name
from roadsentry.reading.labels import class_name

LABEL_COLUMN = re.compile(
    r"(.*_)?labels?(_.*)?|class(_?name)?|(is_?)?(attack|malicious|anomaly|intrusion)"
    r"|attack_?(cat|category|type|name|class|family|subtype)|attempted_category|ground_?truth"
)
# These name a label in some tables and a feature in others, so their values decide.
MAYBE_LABEL_COLUMN = re.compile(r"type|(sub_?)?category|target|y|outcome|result|verdict|family")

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


def class_names(column: pl.Series) -> pl.Series:
    return translate(column, class_name, pl.String)


def family(label: str) -> str:
    # In lower case it is ToN-IoT's, whose ten types are families already.
    if label == "ddos":
        return label
    name = plain_name(label).removesuffix("_attempted")
    return next((f for f, pattern in _FAMILIES if re.fullmatch(pattern, name)), label)
