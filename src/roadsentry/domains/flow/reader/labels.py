"""Label columns, and the families of their classes."""

import re
from collections.abc import Callable, Collection

import polars as pl

from roadsentry.domains.flow.columns import ASIDE, listed
from roadsentry.reading.columns import plain_name, translate
from roadsentry.reading.labels import class_name, is_kind_column, join_labels, kind_and_flag
from roadsentry.reading.recordings import NORMAL

LABEL_COLUMN = re.compile(
    r"(.*_)?labels?(_.*)?|class(_?name)?|(is_?)?(attack|malicious|anomaly|intrusion)"
    r"|attack_?(cat|category|type|name|class|family|group|subtype)|attempted_category"
    r"|ground_?truth|(detailed|attack|class|sub|multi|binary)label"
)
# These name a label in some tables and a feature in others, so their values decide.
MAYBE_LABEL_COLUMN = re.compile(r"type|(sub_?)?category|target|y|outcome|result|verdict|family")
GUESSED_CLASSES = 25
BLANK = ("", "-", "(empty)")
BACKGROUND = (
    "Background flows have no label, since nobody checked them. "
    "To count them as normal, give --normal empty."
)

# KDD Cup 1999's four categories. Authors differ on where `worm` and `httptunnel` belong.
_NSL_KDD = {
    "DoS": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "Probe": "ipsweep mscan nmap portsweep saint satan",
    "R2L": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "U2R": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_CICIDS = {
    "DoS": r"dos_(attacks?_)?(hulk|goldeneye|slowloris|slowhttptest)|ddos_(attacks?_)?[lh]oic.*"
    r"|ddos|heartbleed",
    "PortScan": r"port_?scan",
    "Brute Force": r"(ftp|ssh)_(patator|bruteforce)",
    "Web Attack": r"web_attack.*|brute_force_(web|xss)|sql_injection",
    "Botnet": r"bot|botnet",
    "Infiltration": r"infilte?ration.*",
}
_FAMILIES = [(name, attacks.replace(" ", "|")) for name, attacks in _NSL_KDD.items()]
_FAMILIES += _CICIDS.items()


class Labeller:
    """Finds the labels of a table like `sample`. Of two equal candidates, it uses neither."""

    def __init__(
        self,
        sample: pl.DataFrame,
        chosen: str | None,
        usual: str | None,
        warn: Callable[[str, str], None],
    ) -> None:
        if not chosen and f"{ASIDE}{usual}" in sample.columns:
            chosen = f"{ASIDE}{usual}"
        names = [chosen] if chosen else _candidates(sample)
        columns = {name.removeprefix(ASIDE): name for name in names}
        kind, flag = kind_and_flag(list(columns)) or ("", None)
        if not chosen and kind == "attack" and {"category", "subcategory"} <= {*sample.columns}:
            kind, flag = "category", "attack"  # as in Bot-IoT
            columns["category"] = "category"
        self.column = columns.get(kind)
        self.flag = columns.get(flag or "")
        self.warn = warn
        if flag:
            message = f"The classes come from {kind}, and {flag} says which rows are normal."
            warn("label", f"{message} To use one column alone, give --label.")
        elif len(names) > 1:
            warn("label", ambiguous_labels("The table", names))
        # A column that names attacks leaves normal rows empty, unless it has a word for them.
        self.blank_is_normal = is_kind_column(flag or kind) and (
            NORMAL not in class_names(sample[columns[flag or kind]])
        )

    def labels(self, rows: pl.DataFrame) -> pl.Series:
        if not self.column:
            return pl.Series("label", dtype=pl.String).clear(len(rows))
        labels = translate(rows[self.flag or self.column], self._meaning, pl.String).alias("label")
        return join_labels(class_names(rows[self.column]), labels) if self.flag else labels

    def _meaning(self, text: str) -> str | None:
        if ctu := re.match(r"(?i)flow=.*?(botnet|normal|background)", text):
            if ctu[1].lower() == "background":
                self.warn("background", BACKGROUND)
            return {"botnet": "Botnet", "normal": NORMAL}.get(ctu[1].lower())
        word = text.strip().lower()
        if word == "none" or (self.blank_is_normal and word in BLANK):
            self.warn(word or "blank", f"The label {text!r} is taken to mean normal traffic.")
            return NORMAL
        return class_name(text)


def _candidates(sample: pl.DataFrame) -> list[str]:
    """The columns whose names say that they are labels, or else those whose values do."""
    return label_columns(sample.columns) or [
        name
        for name in filter(MAYBE_LABEL_COLUMN.fullmatch, sample.columns)
        if NORMAL in class_names(sample[name]) and sample[name].n_unique() <= GUESSED_CLASSES
    ]


def label_columns(names: Collection[str]) -> list[str]:
    labels = [name for name in names if name[0] == ASIDE and LABEL_COLUMN.fullmatch(name[1:])]
    return [name for name in labels if name != f"{ASIDE}attempted_category"]


def ambiguous_labels(name: str, candidates: list[str]) -> str:
    return (
        f"{name} has several columns that may be the label: {listed(candidates)}. "
        "Choose one with --label."
    )


def class_names(column: pl.Series) -> pl.Series:
    return translate(column, class_name, pl.String)


def family(label: str) -> str:
    # In lower case it is ToN-IoT's, whose ten types are families already.
    if label == "ddos":
        return label
    name = plain_name(label).removesuffix("_attempted")
    return next((group for group, pattern in _FAMILIES if re.fullmatch(pattern, name)), label)
