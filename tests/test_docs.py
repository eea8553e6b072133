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
from docs.tools.reference import up_to_date
from roadsentry.cli import app
from roadsentry.domains import DOMAINS, get_domain
from roadsentry.domains.can.profiles.checks.table import CHECKS
from roadsentry.models import MODELS
from roadsentry.pipeline.recipes import check_plan
from roadsentry.pipeline.training import train_detector
from roadsentry.settings import Params, check, merge, read_document
from roadsentry.storage.layout import TEMPLATE
from tests.manual import DOCS, PAGES, blocks, exchanges, shell_lines
from tests.terminal import shows


def commands(page):
    shown = [command for block in blocks(page, "console") for command, _ in exchanges(block)]
    for line in [*shell_lines(page), *shown]:
        if found := re.search(r"(?:^|\| |/|=\S+ )roadsentry ((?:'.*?'|[^|>&])*)", line):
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_reference_is_that_of_the_code(page):
    assert page.read_text() == up_to_date(page.read_text()), "Run `make reference`."


def test_every_format_and_check_is_described():
    pages = "".join((DOCS / f"{name}.md").read_text() for name in ("can-formats", "flows", "v2x"))
    formats = [format.name for domain in DOMAINS for format in get_domain(domain).reader.formats]
    assert not [name for name in formats if f"`{name}`" not in pages]
    checks = (DOCS / "can-checks.md").read_text()
    assert not [c.name for c in CHECKS if not c.about or f"| `{c.name}` |" not in checks]


def test_the_pages_that_the_code_names_exist():
    code = "".join(file.read_text() for file in (TEMPLATE / "src").rglob("*.py"))
    assert {DOCS / name for name in re.findall(r"docs/([\w-]+\.md)", code)} <= set(PAGES)


def test_only_figures_and_left_out_text_may_differ_from_a_tutorial():
    expected = "Reading\n...\n1 incident on 0x316 at 2.5 s"
    assert shows("Reading\nmore\n1 incident on  0x316 at 12.75 s\n", expected)
    assert not shows("Reading\n1 incident on 0x317 at 2.5 s", expected)
    assert not shows("Reading\n1 notice on 0x316 at 2.5 s", expected)
    assert not shows("Warning: odd\nReading\n1 incident on 0x316 at 2.5 s", expected)


def test_the_example_of_settings_is_valid():
    (example,) = blocks("docs/settings.md", "yaml")
    document = merge(read_document(TEMPLATE / "params.yaml"), YAML().load(example))
    plan = check(Params, document).plan("car")
    check_plan(plan)
    assert plan.recipes["forest"].model["trees"] == 50


def test_adding_a_model_and_a_reader(flow_file, tmp_path, monkeypatch):
    model, reader = blocks("docs/contributing.md", "python")
    monkeypatch.setitem(MODELS, "stumps", imported(model, tmp_path / "stumps.py").Stumps)
    settings = {"recipes": {"stumps": {"model": {"name": "stumps"}}}}
    assert len(train_detector([flow_file], "stumps", settings=settings).scorer.roots) == 50

    can = type(get_domain("can").reader)
    monkeypatch.setattr(
        can, "formats", [imported(reader, tmp_path / "words.py").WORDS, *can.formats]
    )
    (tmp_path / "drive.txt").write_text("frame 0.25 1A0 00FF\nframe 0.5 1A0 01FF\nframe 1 zz\n")
    found = roadsentry.inspect(tmp_path / "drive.txt")
    assert (found["format"], found["records"], found["skipped"]) == ("words", 2, 1)


def test_the_python_examples_run(flows_in_process, flow_table, tmp_path, capsys):
    flow_table.to_csv(tmp_path / "flows.csv", index=False)
    with chdir(tmp_path):
        for example in blocks("docs/api.md", "python"):
            exec(example, {})
    assert "flood" in capsys.readouterr().out
