"""The layout: a folder imports only from those above it, and the wheel lists every package."""

import ast
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ["base", "theory", "simulate", "datafiles", "records", "figures", "nets", "studies", "cli"]
TORCH_FREE = FOLDERS[: FOLDERS.index("nets")]
USES_TORCH_ON_DEMAND = {"simulate/detection/cuda.py"}


def imports(path):
    """Every imported name, as a tuple of its parts, with relative ones resolved under `learnwindow`."""
    package = ("learnwindow", *path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = tuple(node.module.split(".")) if node.module else ()
            yield from ((*base, *module, alias.name) for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_above_it(folder):
    allowed = FOLDERS[: FOLDERS.index(folder) + 1]
    found = {
        (path, name)
        for path in (ROOT / folder).rglob("*.py*")
        if path.suffix in (".py", ".pyi")
        for name in imports(path)
    }
    assert found
    assert not [(path, name) for path, name in found if name[0] == "learnwindow" and name[1] not in allowed]
    if folder in TORCH_FREE:
        with_torch = {path.relative_to(ROOT).as_posix() for path, name in found if name[0] == "torch"}
        assert with_torch <= USES_TORCH_ON_DEMAND


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    packages = {path.parent.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
    assert set(listed) == {".".join(("learnwindow", *package.parts)) for package in packages}
