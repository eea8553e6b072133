"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import roadsentry
from roadsentry.storage.layout import TEMPLATE

# A module may import from its own layer's package and from those before it.
LAYERS = [
    "errors", "atomic", "environment", "components", "progress", "reading", "domains", "scoring",
    "storage", "settings", "detection", "preparation", "models", "evaluation", "validation",
    "reports", "pipeline", "registry", "workspace", "service", "operation", "federation",
    "studies", "tuning", "workflow", "api", "cli", "__main__",
]  # fmt: skip
SOURCE = Path(roadsentry.__file__).parent


def layer(module):
    return max((name for name in LAYERS if f"{module}.".startswith(f"{name}.")), key=len)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", LAYERS)
def test_a_layer_imports_only_those_below_it(package):
    for path in SOURCE.rglob("*.py"):
        module = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        if module == "__init__" or layer(module) != package:
            continue
        for name in imports(path):
            top, _, rest = name.partition(".")
            assert top not in ("flows", "tasks"), f"{module} imports {name}"
            if top == "roadsentry" and rest not in ("", "__version__"):
                assert LAYERS.index(layer(rest)) <= LAYERS.index(package), (
                    f"{module} imports {name}"
                )


def test_flows_and_tasks_import_one_module_of_the_library():
    for path in [*TEMPLATE.glob("flows/*.py"), *TEMPLATE.glob("tasks/*.py")]:
        ours = [name for name in imports(path) if name.startswith("roadsentry")]
        assert all(name.startswith("roadsentry.workflow") for name in ours), path
