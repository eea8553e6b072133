"""A reader at a terminal, who follows a tutorial and compares what appears with the page."""

import os
import pty
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from ruamel.yaml import YAML

from roadsentry.settings import merge, read_document
from tests.manual import exchanges

MOVES = {"\r": 0, "\n": 1, "\x1b[A": -1, "\x1b[1A": -1}
INCIDENT = r"\b[0-9a-f]{4}-[0-9a-f]{10}\b"
# What differs between runs: tables' widths, times, hashes and figures. A CAN id does not.
VARYING = rf"─+|\S+T\d\d:\S+|{INCIDENT}|\b[0-9a-f]{{12,}}\b|(?<!\w)(?!0x)\d+(?:[.,]\d+)*"


def shows(printed, expected):
    """Whether that is what was printed. `...` in `expected` stands for any text."""
    printed, expected = (" ".join(re.sub(VARYING, "#", t).split()) for t in (printed, expected))
    return bool(
        re.fullmatch(".*".join(re.escape(p.strip()) for p in expected.split("...")), printed)
    )


def on_screen(raw):
    """What remains once progress bars have erased themselves."""
    lines, row, column = defaultdict(str), 0, 0
    for piece in re.split(r"(\x1b\[[\d;?]*[A-Za-z]|\r|\n)", raw):
        if piece in MOVES:
            row, column = row + MOVES[piece], 0
        elif piece == "\x1b[2K":
            lines[row] = ""
        elif not piece.startswith("\x1b"):
            lines[row] = lines[row][:column] + piece + lines[row][column + len(piece) :]
            column += len(piece)
    return "\n".join(lines[row].rstrip() for row in sorted(lines)).strip("\n")


class Terminal(ExitStack):
    """`printed` has the output of each command. A server runs until the terminal is closed."""

    def __init__(self, folder, programs=Path(sys.executable).parent):
        super().__init__()
        self.folder, self.printed = folder, {}
        path = os.pathsep.join([str(programs), os.environ["PATH"]])
        self.environment = os.environ | {"PATH": path, "TERM": "xterm", "COLUMNS": "120"}

    def run(self, command, until=None):
        screen, device = pty.openpty()
        self.callback(os.close, screen)
        process = subprocess.Popen(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=device,
            stderr=device,
        )
        os.close(device)
        self.enter_context(process)
        self.callback(process.terminate)
        raw = b""
        with suppress(OSError):  # Linux's answer once the command has ended
            while not (until and until in raw) and (more := os.read(screen, 65536)):
                raw += more
        text = on_screen(raw.decode())
        assert (until and until in raw) or process.wait() == 0, f"{command}\n{text}"
        return text

    def follow(self, page, before=lambda command: command):
        """Merge `yaml` blocks into params.yaml, and run the commands of `console` blocks.

        `before` does what the page asks of the reader, and returns the command to run, if any.
        """
        ids = {}

        def real_id(written):
            return ids[written[0]]

        for kind, block in re.findall(r"```(console|yaml)\n(.*?)```", page.read_text(), re.DOTALL):
            if kind == "yaml":
                params = self.folder / "params.yaml"
                YAML().dump(merge(read_document(params), YAML().load(block)), params)
            for written, expected in exchanges(block):
                if not (command := before(re.sub(INCIDENT, real_id, written))):
                    continue
                text = self.run(command, b"stops it." if "roadsentry up" in command else None)
                assert shows(text, expected), f"{command} printed:\n{text}\nand not:\n{expected}"
                ids.update(zip(*(re.findall(INCIDENT, t) for t in (expected, text)), strict=False))
                self.printed[written] = text

    def output(self, start):
        """Of the last command that starts so."""
        return [text for command, text in self.printed.items() if command.startswith(start)][-1]
