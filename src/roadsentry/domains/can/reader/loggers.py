"""The text logs of tools and data sets. A comment above each shows a line of it."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial

from roadsentry.domains.can.reader import labels
from roadsentry.domains.can.reader.fields import Spelling
from roadsentry.domains.can.reader.text_logs import GAP, LogFormat, header_says
from roadsentry.domains.can.reader.time_sanity import DAY, Clock
from roadsentry.errors import DataError
from roadsentry.reading.recordings import Recording

TIME = r"(?<time>-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
CLOCK = r"(?<time>\d+:\d+:\d+[:.][\d:]+)"
BUS = r"(?<bus>\d+)"
ID = r"(?<id>(?:0x)?[\da-f]{1,9}(?:\.0)?|\d(?:[.,]\d+)?e\+\d+)"
LENGTH = r"(?<length>\d\d?)(?:\.0)?"
BYTES = r"(?<bytes>(?: (?:0x)?[\da-f]{1,2}(?:\.0)?)*)"
PAIRS = r"(?<bytes>(?: [\da-f]{2})*)"
PADDED = Spelling(padded=True)
DAILY = Clock(wrap=DAY)

_CANDUMP_TIME = r"\(\s*(?<time>[\d-]+\s[\d:.]+|-?\d+(?:\.\d+)?)\)"
_SCREEN = rf"(?:{_CANDUMP_TIME} )?(?<bus>[^\s()]+) (?:[rt]x \S \S )?(?<id>[\da-f]{{1,8}})\s*"
_ASC = rf"{TIME} {BUS} "
# Without an x, a word such as ACC is too high for an id, and is a message's name.
_ASC_ID = r"(?<id>\d[\da-f]*|[a-f][\da-f]?\b|[\da-f]{7,8}|[\da-f]+\B)(?<extended>x)?"
_ASC_DATA = r" [rt]x d (?<length>[0-8])" + BYTES
_ASC_FD = rf"{TIME} canfd {BUS} [rt]x {_ASC_ID} (?:\w+ )??[01] [01] [\da-f]+ "
_ASC_EVENT = (
    r"(?:\d+\s+)?(?:stat|chip|start|can\s|sv:|log\s|trigger|j1939tp|li\s|l\d+\s)|.*\btxrq\b"
)
_TRC_COLUMNS = {"1.0": "NOIlD", "1.1": "NOdIlD", "1.3": "NOBdIRlD", "2.0": "", "2.1": ""}
_TRC_FIELDS = {
    "N": r"\d+\)?",
    "O": TIME,
    "T": "(?:dt|fd|fb|fe|bi|(?<remote>rr))",
    "B": BUS,
    "I": r"(?<id>(?<extended>[\da-f]{5,8})|[\da-f]{1,4})",
    "d": "[rt]x",
    "R": r"[-\d]+",
    "l": LENGTH,
    "L": LENGTH,
}
_TRC_DAYS_TO_1970 = 25_569  # PEAK counts days from 30 December 1899


def _separated(log: LogFormat, recording: Recording) -> LogFormat:
    """Gives the scanner the separator that the file has."""
    if recording.options.fixed:
        return log
    separators = Counter(re.findall(r"[,;\t|]", "".join(recording.source.head_lines[:20])))
    return replace(log, steps=log.steps.replace(",", max(",;\t|", key=separators.__getitem__)))


def _screen(log: LogFormat, recording: Recording) -> LogFormat:
    """Tells the scanner which of candump's columns the file has."""
    head = "" if recording.options.fixed else "\n".join(recording.source.head_lines[:20])
    time = "{skip}({time})" if head.count(")") >= head.count("\n") / 2 else ""
    flags = "{skip} {skip} {skip} " if re.search(r" [RT]X [B-] [E-] ", head) else ""
    return replace(log, steps=time + "{bus} " + flags + "{id}[{length}]{pairs} ")


def _in_decimal(log: LogFormat) -> LogFormat:
    frames = [
        pattern.replace("<bytes>", "<decimal>").replace("f]{1,2}", "f]{1,3}")
        for pattern in log.frames
    ]
    return replace(log, frames=frames, steps="", spelling=replace(log.spelling, id_base=10))


def _asc(log: LogFormat, recording: Recording) -> LogFormat:
    if header_says(recording.source, r"(base\s+\w+\s+)?timestamps\s+relative"):
        # Each event has a gap of its own, which counts towards the next frame's time.
        frames = [*log.frames, f"{TIME} (?<event>{_ASC_EVENT}).*"]
        log = replace(log, frames=frames, clock=Clock(gaps=True))
    else:
        log = replace(log, other=rf"{log.other}|-?[\d.]+\s+(?:{_ASC_EVENT})")
    return _in_decimal(log) if header_says(recording.source, r"base\s+dec") else log


def _busmaster(log: LogFormat, recording: Recording) -> LogFormat:
    if header_says(recording.source, r"\*+RELATIVE MODE"):
        log = replace(log, clock=Clock(gaps=True))
    return _in_decimal(log) if header_says(recording.source, r"\*+DEC\*") else log


def _trc_setting(recording: Recording, name: str) -> str:
    setting = header_says(recording.source, rf";\${name}=([\w.,]+)")
    return setting[1] if setting else ""


def _trc(log: LogFormat, recording: Recording) -> LogFormat:
    """From version 2, the header lists the columns, each by a letter."""
    version = _trc_setting(recording, "FILEVERSION")
    if (version or "1.0") not in _TRC_COLUMNS:
        raise DataError(
            f"{recording.name} is a PEAK trace of version {version}, which is not read. "
            "Convert it to version 2.1 with PEAK-Converter."
        )
    if not version and header_says(recording.source, r";[\s|]*\+?Type\b"):
        version = "1.1"  # as scripts write it, without saying so
    listed = _trc_setting(recording, "COLUMNS")
    columns = (_TRC_COLUMNS[version or "1.0"] or listed.replace(",", ""))[:-1]
    known = set(columns) <= set(_TRC_FIELDS) and len(set(columns)) == len(columns)
    if not (known and {*"OI"} < {*columns} and ("l" in columns) != ("L" in columns)):
        raise DataError(f"{recording.name} lacks a sound $COLUMNS line. Export it again.")
    frame = " ".join(_TRC_FIELDS[column] for column in columns)
    frames = [
        frame + BYTES,
        frame.replace("(?<remote>", "(?:") + " (?<remote>rtr)",
        *log.frames[1:],
    ]
    days = _trc_setting(recording, "STARTTIME")
    # Windows may write the start with a decimal comma.
    day = float(days.replace(",", ".")) if re.fullmatch(r"\d{1,6}([.,]\d+)?", days) else None
    start = 0 if day is None else round((day - _TRC_DAYS_TO_1970) * DAY, 6)
    return replace(log, frames=frames, clock=Clock(start=start))


_CAR_HACKING = LogFormat(
    [
        rf"{TIME} {ID} {LENGTH}{BYTES} (?<label>[rt])",
        rf"{TIME} {ID} {LENGTH}{BYTES}(?<label> \w+)?",
    ],
    "{time},{id},{length},{bytes},{label},",
    labeller=partial(labels.flag, "R", "T"),
    adapt=_separated,
    takes=("time_unit",),
)
_UNFLAGGED = LogFormat(
    [rf'{TIME}["\s]*[,;\t|]{GAP}*{ID} {LENGTH}{BYTES}'],
    "{time},{id},{length},{bytes},",
    clock=Clock(stated=False),
    adapt=_separated,
    takes=("time_unit", "id_base"),
    bare=True,
)

# Tried in order. The patterns' other groups are explained in `fields`.
LOGS = {
    # (1491763933.076066) can0 0D4#00E080005D000008 DoS
    "candump": LogFormat(
        [
            rf"{_CANDUMP_TIME} (?<bus>\S+) {ID}#(?:#[\da-f])?"
            r"(?<data>[^\s_]*)(?:_[9a-f])?(?<label>\s.*)?"
        ],
        "{skip}({time}){bus} {id}#{data} {label}\n",
        labeller=labels.after_frame,
        share=0.1,  # a serial console prints other things between frames
        takes=("time_unit",),
    ),
    # 1478198376.389427,0316,8,05,21,68,09,21,21,00,6f,R
    "car-hacking": _CAR_HACKING,
    # (1491763933.076066)  can0  0D4   [3]  00 E0 80
    "candump-screen": LogFormat(
        [
            rf"{_SCREEN}[\[{{]{LENGTH}[\]}}]"
            rf"(?:{PAIRS}(?: '.*'| errorframe|\\)?| (?<remote>remote) request)",
            rf"{_SCREEN}\{{[9a-f]\}}(?<bytes>(?: [\da-f]{{2}}){{8}})(?: '.*')?",
            rf"{_SCREEN}\[{LENGTH}\](?<bits>(?:\s+[01]{{8}})+)",
        ],
        other=r"[a-z]+(-[a-z]+)+(\{|\s*$)",  # what `candump -e` says of an error frame
        adapt=_screen,
        share=0.1,
        takes=("time_unit",),
    ),
    # Timestamp: 1479121434.850202    ID: 0350    000    DLC: 2    05 28
    "otids": LogFormat(
        [rf"timestamp:\s*{TIME} id:\s*{ID} (?:(?<remote>1)|0)\d* dlc:\s*{LENGTH}{PAIRS}"],
        "{skip}:{time} {skip}:{id} {remote} {skip}:{length} {pairs} ",
        takes=("time_unit",),
    ),
    # Timestamp: 12.510000    ID:      2b0    S Rx      DL:  3    0a 0b 0c     Channel: can0
    "python-can-text": LogFormat(
        [
            rf"timestamp:\s*{TIME} id: {ID} (?:s|(?<extended>x))(?: [rt]x)?(?: (?<error>e))?"
            rf"(?: (?<remote>r))?(?: f)?(?: bs)?(?: ei)? dlc?:\s*{LENGTH}{PAIRS}(?: '.*')?"
            r"(?: channel: (?<bus>\S.*?))?"
        ],
        other=r"connected\sto\s|can\slogger\s",
        spelling=PADDED,
    ),
    # 09:30:00.010 -> Standard ID: 0x2B0       DLC: 3  Data: 0x0A 0x0B 0x0C
    "arduino": LogFormat(
        [
            rf"(?:\[?{CLOCK}\]? (?:-> )?)?(?:standard |(?<extended>extended) )?id:\s*"
            rf"(?<id>0x[\da-f]+) (?:dlc|len|length):\s*{LENGTH} data:"
            r"(?:(?<bytes>(?: (?:0x)?[\da-f]{2})*)| (?<remote>remote) .*)"
        ],
        clock=DAILY,
    ),
    # 2.501000 1  1A0x  Rx  d 2 09 08  Length = 0 BitCount = 0 ID = 416x
    "asc": LogFormat(
        [
            rf"{_ASC}(?<id>\d[\da-f]*)(?<extended>x)?{_ASC_DATA}(?: [^\d\s].*)?",
            rf"{_ASC}[a-z_]\w*{_ASC_DATA} .*\bid = (?<number>\d+)(?<extended>x)?(?: .*)?",
            rf"{_ASC}{_ASC_ID}{_ASC_DATA}(?: [^\d\s].*)?",
            rf"{_ASC}{_ASC_ID} [rt]x d (?:[9a-f]|\d\d)(?<bytes>(?: [\da-f]{{1,2}}){{8}})(?: .*)?",
            rf"{_ASC}{_ASC_ID} [rt]x (?<remote>r)(?: .*)?",
            rf"{_ASC_FD}0 \d+ \d+ [\da-f]*(?<remote>[13579bdf])[\da-f](?: .*)?",
            rf"{_ASC_FD}{LENGTH}(?<bytes> .*)?",
            rf"{TIME} (?:canfd )?(?:{BUS} )?(?:\w+ )?(?<error>errorframe).*",
        ],
        steps="{time} {bus} {asc} {length} {pairs} {remark} ",
        banner=r"base\s+(hex|dec)\b",
        other=r"(date|(no\s)?internal|begin|end)\b|//",
        spelling=Spelling(padded=True, trailing=True),
        adapt=_asc,
    ),
    #      1)     17535  0100  2  09 08
    "trc": LogFormat(
        [
            rf"\d+\) {TIME} {ID} {LENGTH}{BYTES}",
            rf"\d+\)? {TIME} (?:\d+ |\w+ \d+ )?(?<error>error|er) .*",
        ],
        banner=r";\$FILEVERSION=|;-+\+-+\s+-+\+",
        other=r"^;|\d+\)?\s+[\d.,]+\s+((\d+\s+)?warng|st|ec|ev|ffffffff)\s",
        spelling=Spelling("ms", padded=True, bus="1"),
        adapt=_trc,
    ),
    # 26,641405  1  00000004  112  3  00 20 C1  00000000
    "canhacker": LogFormat(
        [
            rf"{TIME} {BUS} (?:[\da-f]{{4}}){{1,2}} {ID} {LENGTH}{PAIRS} [\da-f]{{8}}(?: .*)?",
            rf"(?<time>\d\d\.\d{{3}}) (?<id>[\da-f]{{3}}|[\da-f]{{8}}) {LENGTH}{PAIRS}",
        ],
        "{time}\t{bus}\t{skip}\t{id}\t{length}\t{data}\t{skip}\t{skip}\t",
        banner=r"@ TEXT @|time\s+id\s+dlc\s+data\s+comment",
        clock=Clock(wrap=60),
    ),
    # 09:30:00:0100 Rx 1 0x2B0 s 3 0A 0B 0C
    "busmaster": LogFormat(
        [
            rf"{CLOCK} [rt]x {BUS} {ID} (?:s|(?<extended>x))(?<remote>r)?(?:-?fd)? {LENGTH}{BYTES}",
            rf"{CLOCK} [rt]x {BUS} \w+ (?<error>err).*",
        ],
        banner=r"\*\*\*BUSMASTER",
        other=r"\*\*\*",
        spelling=PADDED,
        clock=DAILY,
        adapt=_busmaster,
    ),
    # 1700000000.510000 1R11 2B0 0a 0b 0c
    "crtd": LogFormat(
        [
            rf"{TIME} (?<bus>\d*)[rt](?:11|(?<extended>29)) {ID}{BYTES}",
            rf"{TIME} (?<bus>\d*)(?<error>cer)\b.*",
        ],
        banner=r"[\d.]+\s+\d*CXX\s",
        other=r"[\d.]+\s+\d*c(xx|ev|st|vr|bc|dp|dr|fc|fa)\b",
        spelling=PADDED,
        takes=("time_unit",),
    ),
    #  0    0CF00400 X       2  01  02      12.560000 R
    "kvaser": LogFormat(
        [
            rf"{BUS} (?<id>[\da-f]{{1,8}})(?: (?<extended>x)?(?<remote>r)?[fbe]*)? {LENGTH}{PAIRS}"
            r" (?<time>\d+\.\d+) [rt]",
            rf"{BUS} .*(?<error>errorframe) {TIME} [rt]",
        ],
        banner=r"chn\s+identifier\s+flg",
        other=r"logging\s",
        spelling=PADDED,
    ),
    # 12510;RX;0x2B0;3;0x0A;0x0B;0x0C;
    "microchip": LogFormat(
        [rf"{TIME} [rt]x (?<id>0x[\da-f]+)(?<extended>x)? {LENGTH}{BYTES}"],
        banner=r"microchip\stechnology",
        spelling=Spelling("ms", padded=True),
        takes=("time_unit",),
    ),
    # 12.510000,+10000us,On/Off,CAN (4a8),RX ch:1,Dlc:3,idx:,2b0,data:,0a,0b,0c,
    "vector-canlog": LogFormat(
        [rf"{TIME} .* [rt]x ch:{BUS} dlc:{LENGTH} idx: {ID} data:{BYTES}"],
        banner=r";?timestamp\s\[s\].timediff",
        other=r"[\d.]+.*\bbus\sinfo\b",
        spelling=PADDED,
    ),
    # 00001,="09:30:00.010",0x100064,ch1,Receive,0x02B0,Data,Standard,0x03,x| 0A 0B 0C
    "zlg": LogFormat(
        [
            rf'\d+ (?:="+)?{CLOCK} \S+ (?<bus>ch\d+) .*? (?<id>0x[\da-f]+) .* '
            rf"(?<length>0x[\da-f]+) x{PAIRS}"
        ],
        other=r"[^\d\s,;].*\bCAN.*ID",  # its header, in Chinese
        clock=DAILY,
    ),
    # 1  Receive  09:30:00:010  Data frame  Standard frame  000002b0  3  0a 0b 0c
    "usb-can": LogFormat(
        [
            rf"\d+ (?:receive|send) {CLOCK} (?:data|(?<remote>remote)) frame "
            rf"(?:standard|(?<extended>extend(?:ed)?)) frame {ID} {LENGTH}{PAIRS}"
        ],
        spelling=PADDED,
        clock=DAILY,
    ),
    # 2B0  00:00:12:510:000  CH#1  3  0A 0B 0C  RX
    "dearborn": LogFormat(
        [rf"{ID} {CLOCK} ch#{BUS} {LENGTH}{PAIRS} [rt]x"], banner=r"dearborn\sgroup", clock=DAILY
    ),
    # >  1  09:30:00.110:0.00  St  0x2B0  0  3  0A  0B  0C  p:1
    "pp2can": LogFormat(
        [
            rf"[<>] \d+ (?<time>\d+:\d+:\d+\.\d+)(?::[\d.]+)? (?:st|(?<extended>ext?)) "
            rf"(?<id>0x[\da-f]+) (?:0|(?<remote>1)) {LENGTH}{PAIRS} p:{BUS}"
        ],
        banner=r"can\sspeed\s\d.*id\sformat",
        spelling=PADDED,
        clock=DAILY,
    ),
    # 1700000000.510000,can0,2B0,3,000010100000101100001100
    "recan": LogFormat(
        [rf"{TIME} (?<bus>[a-z]*can\d+) {ID} {LENGTH}(?: (?<bits>(?:[01]{{8}})+))?"],
        takes=("time_unit",),
    ),
}
# Tried after the tables, since these have nothing but numbers.
BARE_LOGS = {
    # 1478198376.389427,0316,2,05,21
    "car-hacking-unlabelled": _UNFLAGGED,
    # 12510  2B0  3  A B C
    "serial": replace(
        _UNFLAGGED,
        frames=[f"{TIME} {ID} {LENGTH}{BYTES}"],
        steps="{time} {id} {length} {bytes} ",
        adapt=None,
    ),
    # 208,66,119,4,96,247,255,110,0,1.0
    "road-csv": LogFormat(
        [
            r"(?<id>\d{1,4})(?:\.0)?(?<decimal>(?: (?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.0)?){8})"
            r" (?<label>[01])(?:[.,]0)?"
        ],
        "{id}," + "{decimal}," * 8 + "{label},",
        spelling=Spelling(id_base=10, padded=True),
        labeller=partial(labels.flag, "0", "1"),
        adapt=_separated,
        bare=True,
    ),
}
