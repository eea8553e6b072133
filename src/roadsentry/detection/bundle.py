"""A detector on disk: a folder of `manifest.json`, `weights.npz` and `SHA256SUMS`."""

import hashlib
import json
import zipfile
from pathlib import Path

import numpy as np

from roadsentry import __version__
from roadsentry.atomic import replacing
from roadsentry.components import pack, unpack
from roadsentry.detection.detector import Detector
from roadsentry.domains import get_domain
from roadsentry.errors import BundleError
from roadsentry.scoring.stored import trust
from roadsentry.storage.layout import Workspace

FORMAT = 3
MANIFEST, WEIGHTS, CHECKSUMS = "manifest.json", "weights.npz", "SHA256SUMS"
# An export adds this file. A bundle is made before the registry gives it a number.
REGISTERED = "registered.json"
MAX_UNPACKED_BYTES = 1 << 31


def save_bundle(detector: Detector, path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}
    manifest = {
        "format": FORMAT,
        "written_by": f"roadsentry {__version__}",
        "domain": detector.domain,
        "inputs": detector.profile.inputs,
        "detector": pack(detector, arrays),
    }
    with replacing(path) as draft:
        draft.mkdir()
        (draft / MANIFEST).write_bytes(json.dumps(manifest, indent=1).encode())
        np.savez_compressed(draft / WEIGHTS, allow_pickle=False, **arrays)
        (draft / CHECKSUMS).write_bytes(_checksums(draft))


def load_bundle(path: Path) -> Detector:
    if not (path / MANIFEST).is_file():
        raise BundleError(f"{path} is not a bundle: it has no {MANIFEST}. Give a bundle's folder.")
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise BundleError(
                f"{path} has bundle format {manifest['format']}, and this version reads up to "
                f"{FORMAT}. Upgrade Roadsentry."
            )
        if (path / CHECKSUMS).read_bytes() != _checksums(path):
            raise ValueError("its checksums do not match")
        get_domain(manifest["domain"])  # which makes its profiles known
        if '"part": "stored_' in json.dumps(manifest):
            _trust_workspace()
        with np.load(path / WEIGHTS, allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"its weights unpack to over {MAX_UNPACKED_BYTES:,} bytes")
            detector: Detector = unpack(manifest["detector"], arrays)
        detector.check()
        detector.bundle = bundle_hash(path)
        if (path / REGISTERED).exists():
            detector.version = int(json.loads((path / REGISTERED).read_bytes())["version"])
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        zipfile.BadZipFile,
    ) as error:
        raise BundleError(f"{path} is damaged ({error}). Export or train it again.") from error
    return detector


def bundle_hash(path: Path) -> str:
    return hashlib.sha256((path / CHECKSUMS).read_bytes()).hexdigest()[:16]


def _trust_workspace() -> None:
    """Whoever names a class in the `params.yaml` that they work with trusts its package."""
    if workspace := Workspace.around():
        from roadsentry.settings import read_params  # a gateway has no YAML library

        trust(read_params(workspace.params).import_paths, workspace.root)


def _checksums(path: Path) -> bytes:
    return "".join(
        f"{hashlib.sha256((path / name).read_bytes()).hexdigest()}  {name}\n"
        for name in (MANIFEST, WEIGHTS)
    ).encode()
