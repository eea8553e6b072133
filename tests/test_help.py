"""`roadsentry --help`, in a full install and in a gateway's."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from roadsentry.cli import app
from roadsentry.cli.overview import JOBS, ON_A_GATEWAY

BUNDLE = Path(__file__).parent / "kept/format-1/flow/boosted"
FLOWS = BUNDLE.with_name("simulated_flows.csv.gz")
LEFT_OUT = [
    "mlflow", "prefect", "dvc", "ruamel", "pandas", "pyarrow", "scipy", "sklearn", "filelock",
    "lazy_loader",
]  # fmt: skip
ARGUMENTS = {
    "inspect": [FLOWS],
    "simulate": ["flows", "--scale", "0.05"],
    "detect": [BUNDLE, FLOWS],
    "export": [BUNDLE, "out"],
    "compile": [BUNDLE],
    "describe": [BUNDLE],
}


def run_without(packages, words, folder):
    """Python treats a module that is None in `sys.modules` as missing."""
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({packages}))\n"
        "from roadsentry.cli import main; main()"
    )
    command = [sys.executable, "-c", script, *words]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listed(text):
    return re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)


def test_each_command_is_listed_once_under_its_job(command):
    text = command("--help")
    visible = [name for name, entry in get_command(app).commands.items() if not entry.hidden]
    assert sorted(listed(text)) == sorted(visible)
    for job, names in JOBS.items():
        section = text.partition(f"\n{job}:\n")[2].partition("\n\n")[0]
        assert listed(section) == list(names)


def test_a_gateway_lists_only_what_it_has_the_packages_for(tmp_path):
    text = run_without([*LEFT_OUT, "fastapi"], ["--help"], tmp_path)
    assert sorted(listed(text)) == sorted(ARGUMENTS) and "Train detectors" not in text
    text = run_without(LEFT_OUT, ["--help"], tmp_path)
    assert sorted(listed(text)) == sorted([*ARGUMENTS, "serve"])


@pytest.mark.parametrize("name", ON_A_GATEWAY)
def test_what_a_gateway_lists_works_there(name, tmp_path):
    run_without([*LEFT_OUT, "fastapi", "jinja2", "plotly"], [name, *ARGUMENTS[name]], tmp_path)
