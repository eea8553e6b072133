import io

import polars as pl
import pytest

from roadsentry.domains.can.reader.formats import FORMATS
from roadsentry.domains.can.reader.frames import FRAME
from roadsentry.reading.options import ReadOptions
from roadsentry.reading.recordings import Recording
from roadsentry.reading.sources import Source, find_sources


class Trickle(Source):
    """Gives its lines one at a time, as a live source does."""

    live = True

    def pieces(self):
        with self.open() as stream:
            yield from stream


class Read:
    """What the format that is named, or the first that recognises a source, makes of it."""

    def __init__(self, source, **given):
        options = ReadOptions(**given)
        name = options.format
        format = next(
            (f for f in FORMATS if (f.name == name if name else f.recognises(source))), None
        )
        self.format = format and format.name
        if format:
            recording = Recording(source.name, "can", format, [source], options)
            self.frames = pl.concat([pl.DataFrame(schema=FRAME), *recording.chunks()])
            self.warnings = recording.warnings

    def __getitem__(self, column):
        return self.frames[column].to_list()

    @property
    def sound(self):
        """The time, id and bytes in hex of each frame that has no problem."""
        rows = self.frames.filter(pl.col("problem").is_null())
        rows = rows.select("time", "id", "data", "length", "tail").rows()
        return [(t, i, (d.to_bytes(8)[:n] + (tail or b"")).hex()) for t, i, d, n, tail in rows]

    @property
    def bad_lines(self):
        return self.frames.filter(pl.col("problem").is_not_null())["line"].to_list()


@pytest.fixture(scope="session")
def read():
    def read(content, name="log.txt", live=False, **options):
        content = content.encode() if isinstance(content, str) else content
        return Read((Trickle if live else Source)(name, lambda: io.BytesIO(content)), **options)

    return read


@pytest.fixture(scope="session")
def read_file():
    return lambda path: Read(find_sources([path])[0])
