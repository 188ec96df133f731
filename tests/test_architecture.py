"""The layout: imports run one way and make no circle, and what they need is declared."""

import ast
import graphlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
LAYERS = ["base", "theory", "simulate", "datafiles", "records", "figures", "nets", "studies", "cli"]
TORCH_FREE = (*LAYERS[: LAYERS.index("nets")], "nets.auditing.statistics")
USES_TORCH_ON_DEMAND = "simulate.detection.cuda"
# Other packages bring these, in the version that they need: dask[distributed], and a CUDA build of torch.
BROUGHT_BY_OTHERS = {"distributed", "triton"}

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.py", "*.pyi")  # A stub lists what its package imports on first use, so it comes last.
    for layer in LAYERS
    for path in (ROOT / layer).rglob(pattern)
}
TREES = {module: ast.parse(path.read_text(encoding="utf-8")) for module, path in FILES.items()}


def imported_names(module):
    """Every name that a module imports, in full, also inside a function or for annotations alone."""
    package = ("learnwindow", *FILES[module].relative_to(ROOT).parts[:-1])
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, (*base, node.module, alias.name))) for alias in node.names)


def packages_above(module):
    """The subpackages whose `__init__` runs before a module does. The top folders import nothing until asked."""
    parts = module.split(".")
    return {".".join(parts[:depth]) for depth in range(2, len(parts))}


def our_imports(module):
    names = [name.partition(".")[2] for name in imported_names(module) if name.startswith("learnwindow.")]
    used = {name if name in FILES else name.rpartition(".")[0] for name in names}
    return (used | set().union(*map(packages_above, used)) - packages_above(module)) - {module}


def outside_imports(module):
    return {name.split(".")[0] for name in imported_names(module)} - {"learnwindow", *sys.stdlib_module_names}


IMPORTS = {module: our_imports(module) for module in FILES}


def distribution(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_leads_to_a_module():
    assert {(module, used) for module in FILES for used in IMPORTS[module] if used not in FILES} == set()


def test_imports_make_no_circle():
    try:
        graphlib.TopologicalSorter(IMPORTS).prepare()
    except graphlib.CycleError as error:
        pytest.fail("each imports the next: " + " -> ".join(reversed(error.args[1])))


def test_a_folder_imports_only_from_those_before_it():
    def rank(module):
        return LAYERS.index(module.split(".")[0])

    assert [(module, used) for module in FILES for used in IMPORTS[module] if rank(used) > rank(module)] == []


def test_only_redraw_looks_up_a_later_folder_by_name():
    def reaches_up(module):
        later = LAYERS[LAYERS.index(module.split(".")[0]) + 1 :]
        calls = [ast.unparse(node) for node in ast.walk(TREES[module]) if isinstance(node, ast.Call)]
        lookups = [call for call in calls if re.match(r"(importlib\.)?import_module\(|__import__\(", call)]
        return any(re.search(rf"\.{layer}\b", call) for call in lookups for layer in later)

    assert [module for module in FILES if reaches_up(module)] == ["figures.report.redrawing"]


def test_data_files_know_nothing_of_results():
    readers = [module for module in FILES if module.startswith("datafiles")]
    assert [used for module in readers for used in IMPORTS[module] if used.startswith("records")] == []


@pytest.mark.parametrize("package", TORCH_FREE)
def test_neither_a_package_nor_what_it_imports_needs_torch(package):
    reached = {module for module in FILES if f"{module}.".startswith(f"{package}.")}
    assert reached
    reached |= packages_above(package)
    while more := set().union(*(IMPORTS[module] for module in reached)) - reached:
        reached |= more
    assert {module for module in reached if "torch" in outside_imports(module)} <= {USES_TORCH_ON_DEMAND}


def test_every_package_that_the_source_imports_is_declared_and_pinned():
    required = PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["cluster"]
    declared = set(map(distribution, required))
    providers = packages_distributions()
    used = set().union(*map(outside_imports, FILES)) - BROUGHT_BY_OTHERS
    assert {
        name for name in used if not declared & set(map(distribution, providers.get(name, [name])))
    } == set()
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    assert declared - {distribution(line) for line in lines if "==" in line} == set()


def test_the_wheel_takes_every_folder_with_its_data():
    setuptools = PROJECT["tool"]["setuptools"]
    assert setuptools["package-dir"] == {f"learnwindow.{layer}": layer for layer in LAYERS}
    assert "packages" not in setuptools  # A list would turn off the search for subpackages.
    data = {
        path for layer in LAYERS for path in (ROOT / layer).rglob("*") if path.suffix in (".html", ".toml")
    }
    assert data
    assert [path for path in data if not any(map(path.match, setuptools["package-data"]["*"]))] == []
