"""A bundle for a gateway, with all that it takes to run it there."""

import base64
import hashlib
import json
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import packages_distributions, version
from pathlib import Path

import roadsentry
from roadsentry.atomic import replacing
from roadsentry.detection.bundle import (
    CHECKSUMS,
    MANIFEST,
    REGISTERED,
    WEIGHTS,
    load_bundle,
    save_bundle,
)
from roadsentry.detection.detector import Detector
from roadsentry.errors import SettingsError
from roadsentry.scoring.stored import TRUST, Stored

PACKAGES = ("numba", "numpy", "polars", "pydantic", "pyserial", "python-can", "rich", "typer")
EXTRAS = {
    "serve": ("fastapi", "prometheus-client", "uvicorn"),
    "pcap": ("nfstream",),
    "dbc": ("cantools",),
    "mf4": ("asammdf",),
    "report": ("jinja2", "plotly"),
}
REQUIREMENTS = "requirements.txt"
# No public index takes a version with a plus, so nobody else's package can stand in for ours.
VERSION = f"{roadsentry.__version__}+gateway"
WHEEL = f"roadsentry-{VERSION}-py3-none-any.whl"
BUNDLE_FILES = (MANIFEST, WEIGHTS, CHECKSUMS)


def export_bundle(
    bundle: Path, path: Path, mutes: Sequence[str] = (), number: int | None = None
) -> None:
    """`path` becomes a copy of the bundle, with `REQUIREMENTS` and a wheel that it names.

    With `mutes` that the bundle lacks, it is a new bundle that holds them. `number` is that of its
    version in the registry.
    """
    detector = load_bundle(bundle)
    if path.exists() and not (path.is_dir() and all(map(_is_exported, path.iterdir()))):
        raise SettingsError(f"{path} exists, and is not an earlier export. Name a new folder.")
    with replacing(path.resolve()) as draft:
        if added := [mute for mute in mutes if mute not in detector.mutes]:
            save_bundle(replace(detector, mutes=[*detector.mutes, *added]), draft)
        else:
            draft.mkdir()
            for name in BUNDLE_FILES:
                shutil.copyfile(bundle / name, draft / name)
        if number:
            (draft / REGISTERED).write_text(json.dumps({"version": number}) + "\n")
        load_bundle(draft)  # whose checksums show that it is the detector that was measured
        (draft / REQUIREMENTS).write_text(_requirements(detector), encoding="utf-8")
        _write_wheel(draft / WHEEL)


def _is_exported(file: Path) -> bool:
    return file.name in (*BUNDLE_FILES, REGISTERED, REQUIREMENTS) or file.match(
        "roadsentry-*+gateway-*.whl"
    )


def _requirements(detector: Detector) -> str:
    steps = (*detector.transforms, detector.scorer)
    estimators = [step.estimator for step in steps if isinstance(step, Stored)]
    modules = {type(estimator).__module__.partition(".")[0] for estimator in estimators}
    installed = packages_distributions() if estimators else {}
    needed = {installed[module][0] for module in modules if module in installed} - {"roadsentry"}
    if estimators:
        needed |= {"scikit-learn", "skops"}
    lines = [f"# pip install -r {REQUIREMENTS}"]
    lines += [f"{name}=={version(name)}" for name in (*PACKAGES, *sorted(needed))]
    lines += [f"# Put your module {name} on PYTHONPATH." for name in sorted(modules - {*installed})]
    if estimators:
        lines.append(f"# Set {TRUST}={','.join(sorted(modules))} to run its estimators.")
    lines += [
        "# Roadsentry itself, from the wheel beside this file. For more than `detect`, add any of",
        f"# these in brackets, as in roadsentry[serve]: {', '.join(EXTRAS)}.",
        "--find-links .",
        f"roadsentry=={VERSION}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _write_wheel(path: Path) -> None:
    """The running code under metadata of its own. An installed package has no project to build."""
    package = Path(roadsentry.__file__).parent
    info = f"roadsentry-{VERSION}.dist-info"
    files = {
        f"roadsentry/{file.relative_to(package).as_posix()}": file.read_bytes()
        for file in sorted(package.rglob("*"))
        if file.is_file() and not {"__pycache__", "template"} & set(file.relative_to(package).parts)
    }
    files |= {
        f"{info}/METADATA": _metadata().encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": b"[console_scripts]\nroadsentry = roadsentry.cli:main\n",
    }
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)


def _metadata() -> str:
    lines = ["Metadata-Version: 2.1", "Name: roadsentry", f"Version: {VERSION}"]
    lines += ["Requires-Python: >=3.11", *(f"Requires-Dist: {name}" for name in PACKAGES)]
    for extra, names in EXTRAS.items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {name}; extra == "{extra}"' for name in names]
    return "".join(f"{line}\n" for line in lines)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
