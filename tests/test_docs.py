"""The manual's commands, code and links."""

import importlib.util
import re
import shlex
import sys
from contextlib import chdir

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

import roadsentry
from roadsentry.cli import app
from roadsentry.domains import get_domain
from roadsentry.models import MODELS
from roadsentry.pipeline.recipes import check_plan
from roadsentry.pipeline.training import train_detector
from roadsentry.settings import Params, check, merge, read_document
from roadsentry.workspace.layout import TEMPLATE
from tests.manual import PAGES, blocks, shell_lines


def commands(page):
    for line in shell_lines(page):
        if found := re.search(r"(?:^|\| |/|=\S+ )roadsentry ([^|>&]*)", line):
            yield shlex.split(found[1])


def imported(code, path):
    path.write_text(code)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context(command.name, words).args == []
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_the_example_of_settings_is_valid():
    (example,) = blocks("docs/settings.md", "yaml")
    document = merge(read_document(TEMPLATE / "params.yaml"), YAML().load(example))
    plan = check(Params, document).plan("car")
    check_plan(plan)
    assert plan.recipes["forest"].model["trees"] == 50


def test_adding_a_model_and_a_reader(flow_file, tmp_path, monkeypatch):
    *_, model, reader = blocks("docs/architecture.md", "python")
    monkeypatch.setitem(MODELS, "stumps", imported(model, tmp_path / "stumps.py").Stumps)
    settings = {"recipes": {"stumps": {"model": {"name": "stumps"}}}}
    assert len(train_detector([flow_file], "stumps", settings=settings).scorer.roots) == 50

    can = type(get_domain("can"))
    monkeypatch.setattr(
        can, "formats", [imported(reader, tmp_path / "words.py").WORDS, *can.formats]
    )
    (tmp_path / "drive.txt").write_text("frame 0.25 1A0 00FF\nframe 0.5 1A0 01FF\nframe 1 zz\n")
    found = roadsentry.inspect(tmp_path / "drive.txt")
    assert (found["format"], found["records"], found["skipped"]) == ("words", 2, 1)


@pytest.mark.slow
def test_the_python_examples_run(flow_table, tmp_path, capsys):
    flow_table.to_csv(tmp_path / "flows.csv", index=False)
    with chdir(tmp_path):
        for example in blocks("docs/commands.md", "python"):
            exec(example, {})
    assert "flood" in capsys.readouterr().out
