"""Public data sets: downloaded by checksum where their terms allow it, and else pointed to."""

from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, urlsplit
from urllib.request import urlopen

from roadsentry.errors import DataError, SettingsError
from roadsentry.progress import Progress, say
from roadsentry.storage.layout import FILES, HELD_OUT, Workspace
from roadsentry.storage.manifest import sha256

PATIENCE_SECONDS = 60
CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Download:
    """`path` is under its data set's `root`. It is saved as `name`, which may give its class."""

    name: str
    path: str
    size: int
    sha256: str
    held_out: bool = False


@dataclass(frozen=True)
class PublicData:
    page: str
    terms: str
    commands: tuple[str, ...]
    root: str = ""
    downloads: tuple[Download, ...] = ()


def _volvo(name: str, path: str, size: int, sha256: str) -> Download:
    return Download(f"{name}_V40_03.can.zip", f"{path}V40_03.can.zip", size, sha256)


GITHUB = "https://raw.githubusercontent.com"
PUBLIC_DATA = {
    "nsl-kdd": PublicData(
        "https://www.unb.ca/cic/datasets/nsl.html",
        "It may be redistributed, citing Tavallaee et al. 2009.",
        ("roadsentry run", "roadsentry reproduce fscb data/raw/{name}"),
        f"{GITHUB}/jmnwong/NSL-KDD-Dataset/9d544d0eb9b87d7e2f43ff65733bdb644631d12f",
        (
            Download(
                "KDDTrain+.txt",
                "KDDTrain+.txt",
                19_109_424,
                "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95",
            ),
            Download(
                "KDDTest+.txt",
                "KDDTest+.txt",
                3_441_513,
                "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84",
                held_out=True,
            ),
        ),
    ),
    "volvo": PublicData(
        "https://github.com/SECloudUNIMORE/ACS",
        "MIT licence, from SECloud Lab, Modena. One real drive, with simulated attacks.",
        ("roadsentry run", "roadsentry reproduce cascade data/raw/{name}"),
        f"{GITHUB}/SECloudUNIMORE/ACS/fc8c385e5d5730a643e21bea54837b0e3d51530a/DAGA/dataset",
        (
            _volvo(
                "clean",
                "clean/",
                3_412_196,
                "346686d91c0ea07edb3f6f0a14d61292c4cbed855a5c616f04e7724e39f272c9",
            ),
            _volvo(
                "DoS_lowestID",
                "infected/DenialOfService/lowestID_",
                3_432_592,
                "2d71df118d3568952e65dbb7c57cee29b5b619365b29a9fa7b07a5e55e6eebe2",
            ),
            _volvo(
                "OrderedSequenceReplay_n_5",
                "infected/OrderedSequenceReplay/n_5_",
                3_454_470,
                "2268b46bc3938f6b0813c270295d4d907bd31a965c57a273ca995fe6d6e24e86",
            ),
            _volvo(
                "PayloadFuzzing_ID_1",
                "infected/PayloadFuzzing/ID_1_",
                3_438_397,
                "81e61ae69ada90f4eeb5c18514c42f2ed9112b7eeec90f83d7ccd13f87a6146a",
            ),
            _volvo(
                "SingleIDReplay_ID_2C5",
                "infected/SingleIDReplay/ID_2C5_",
                3_424_256,
                "4d59d65be42e6ee6914efa38a7790e82cf781e3707f92fe34713660a16346d6e",
            ),
        ),
    ),
    "car-hacking": PublicData(
        "https://ocslab.hksecurity.net/Datasets/car-hacking-dataset",
        "For academic use, from HCRL, Korea University.",
        ("roadsentry train FOLDER --name car-hacking", "roadsentry reproduce cascade FOLDER"),
    ),
    "cicids2017": PublicData(
        "https://www.unb.ca/cic/datasets/ids-2017.html",
        "Behind a form of the Canadian Institute for Cybersecurity. Cite Sharafaldin et al. 2018.",
        ("roadsentry train FOLDER --name cicids2017", "roadsentry reproduce forest FOLDER"),
    ),
    "ton-iot": PublicData(
        "https://research.unsw.edu.au/projects/toniot-datasets",
        "From UNSW Canberra. Commercial use needs permission.",
        (
            "roadsentry train train_test_network.csv --name ton-iot",
            "roadsentry reproduce fscb train_test_network.csv",
        ),
    ),
    "road": PublicData(
        "https://zenodo.org/records/10462796",
        "CC BY 4.0, from Oak Ridge National Laboratory.",
        ("roadsentry train FOLDER --name road",),
    ),
    "veremi": PublicData(
        "https://zenodo.org/records/20090854",
        "CC BY 4.0. Cite Kamel et al. 2020.",
        ("roadsentry train FOLDER --name veremi", "roadsentry reproduce sequence FOLDER"),
    ),
}
# The Volvo recordings are published under this name.
PUBLIC_DATA["daga"] = PUBLIC_DATA["volvo"]


def fetch_data(folder: Path, name: str, data: PublicData, mirror: str | None = None) -> Workspace:
    """Make the downloads a data set. Nothing is kept unless every one of them is sound."""
    from roadsentry.workspace.adding import add_dataset

    if mirror and urlsplit(mirror).scheme not in ("http", "https"):
        raise SettingsError(f"--mirror is {mirror!r}. Give an address that starts with https://.")
    workspace = Workspace.around(folder)
    with TemporaryDirectory() as scratch:
        files, test = list[Path](), list[Path]()
        for file in data.downloads:
            place = HELD_OUT if file.held_out else FILES
            path = workspace.raw(name) / place / file.name if workspace else None
            if path and path.is_file() and sha256(path) == file.sha256:
                say(f"{file.name} is here already")
            else:
                path = Path(scratch, file.name)
                _download(f"{(mirror or data.root).rstrip('/')}/{quote(file.path)}", file, path)
            (test if file.held_out else files).append(path)
        return add_dataset(folder, name, files, test, entry={})


def _download(url: str, file: Download, path: Path) -> None:
    say(f"Downloading {url}")
    fix = "Try again, name another server with --mirror, or give the files to `roadsentry train`."
    try:
        with (
            urlopen(url, timeout=PATIENCE_SECONDS) as response,
            path.open("wb") as out,
            Progress() as shown,
        ):
            task = shown.add_task(file.name, total=file.size)
            # A server that sends more than the file must not fill the disk.
            while out.tell() <= file.size and (chunk := response.read(CHUNK_BYTES)):
                shown.advance(task, out.write(chunk))
    except (OSError, HTTPException) as error:
        raise DataError(f"{url} could not be downloaded: {error}. {fix}") from error
    if sha256(path) != file.sha256:
        raise DataError(
            f"{url} is not the file that was pinned: its checksum differs, so it was cut short or "
            f"has changed. Nothing was kept. {fix}"
        )
