"""The references that come from the code: Python names, commands and config keys."""

import dataclasses
import importlib
import inspect
import json
import re
import typing
from collections.abc import Iterator
from typing import Any

import typer
from sphinx.pycode import ModuleAnalyzer

from learnwindow.cli.main import app
from learnwindow.studies.sweep import config

PACKAGES = ("nets", "records", "figures", "theory", "simulate", "studies")


def fill(page: str) -> str:
    """Replace each comment such as `<!-- command: audit -->` by the reference that it names."""
    writers = {"command": command, "config": config_table, "python": package_list}
    return re.sub(
        r"^<!-- (command|config|python): (\w+) -->$", lambda m: writers[m[1]](m[2]), page, flags=re.M
    )


def _plain(text: str) -> str:
    """A help text as Markdown that says the same, with its options as code."""
    escaped = re.sub(r"([\\*_<>$\[\]|`])", r"\\\1", inspect.cleandoc(text))
    return re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"`\g<0>`", escaped)


def _table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> str:
    lines = [
        f"| {' | '.join(row)} |".replace("\n", " ") for row in (headings, ("---",) * len(headings), *rows)
    ]
    return "\n".join(["```{table}", ":class: options", "", *lines, "```"])


def command(name: str) -> str:
    """What `learnwindow NAME --help` says."""
    found = typer.main.get_command(app).commands[name]
    usage, rows = ["learnwindow", name], []
    for each in found.params:
        if getattr(each, "hidden", False):
            continue
        if each.param_type_name == "argument":
            names = [each.name.upper() + "..." * (each.nargs == -1)]
            usage.append(names[0] if each.required else f"[{names[0]}]")
        else:
            names = [*each.opts, *each.secondary_opts]
            usage += [names[0], each.name.upper()] * each.required
        if each.required:
            default = "required"
        elif isinstance(each.default, bool):
            default = f"`{names[not each.default]}`" if each.secondary_opts else ""
        else:
            default = "" if each.default is None else f"`{each.default}`"
        rows.append((" ".join(f"`{name}`" for name in names), default, _plain(each.help)))
    options = _table(("Option", "Default", "Meaning"), rows)
    return f"```text\n{' '.join(usage)} [OPTIONS]\n```\n\n{_plain(found.help)}\n\n{options}"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def config_table(section: str) -> str:
    """The keys under `[section]`, or at the `top` of the file, with their docstrings and the values of `quick`."""
    quick = config.load_config("quick")
    values = quick if section == "top" else getattr(quick, section)
    model = config.SeriesConfig if section == "series" else type(values)
    meanings = ModuleAnalyzer.for_module(config.__name__).find_attr_docs()
    rows = []
    for key, field in model.model_fields.items():
        if any(issubclass(kind, config.ConfigSection) for kind in _own_classes(field.annotation)):
            continue
        if values is None and field.is_required():
            default = "required"
        else:
            value = field.default if values is None else getattr(values, key)
            default = "" if value is None else f"`{_toml(value)}`"
        rows.append((f"`{key}`", default, " ".join(meanings[model.__name__, key]).strip()))
    return _table(("Key", "Default", "Meaning"), rows)


def _public(package: str) -> dict[str, Any]:
    """A package's names: its functions, then its classes."""
    module = importlib.import_module(f"learnwindow.{package}")
    names = {name: getattr(module, name) for name in module.__all__}
    return dict(sorted(names.items(), key=lambda item: inspect.isclass(item[1])))


def package_list(_: str) -> str:
    """Each package with its purpose, and the entries of their pages in the navigation."""
    rows = [
        (f"[`{name}`](api/{name}.rst)", importlib.import_module(f"learnwindow.{name}").__doc__)
        for name in PACKAGES
    ]
    entries = "".join(f"api/{name}\n" for name in PACKAGES)
    return f"{_table(('Package', 'Holds'), rows)}\n\n```{{toctree}}\n:hidden:\n\n{entries}```"


def _own_classes(annotation: Any) -> Iterator[type]:
    if inspect.isclass(annotation) and annotation.__module__.startswith("learnwindow."):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _own_classes(argument)


def fields(result: type) -> dict[str, list[type]]:
    """A dataclass's public fields, each with the project's classes that it holds."""
    hints = typing.get_type_hints(result)
    names = [field.name for field in dataclasses.fields(result) if not field.name.startswith("_")]
    return {name: list(_own_classes(hints[name])) for name in names}


def _results(thing: Any) -> list[type]:
    """The dataclasses that a function returns, or that a class holds in its fields and returns from its methods."""
    if inspect.isfunction(thing):
        found = list(_own_classes(thing.__annotations__.get("return")))
    else:
        held = fields(thing).values() if dataclasses.is_dataclass(thing) else ()
        methods = [each for name, each in vars(thing).items() if inspect.isfunction(each) and name[0] != "_"]
        found = [kind for kinds in (*held, *map(_results, methods)) for kind in kinds]
    return [kind for kind in found if dataclasses.is_dataclass(kind)]


def python_pages() -> dict[str, str]:
    """A page for each package: its names, then the unexported classes that their results are made of."""
    seen = {thing for package in PACKAGES for thing in _public(package).values()}
    pages = {}
    for package in PACKAGES:
        public = _public(package)
        blocks = [f"``{package}``\n{'=' * (len(package) + 4)}", f".. automodule:: learnwindow.{package}"]
        blocks.append(
            ".. autosummary::\n   :signatures: none\n\n" + "\n".join(f"   {name}" for name in public)
        )
        for name, thing in public.items():
            members = "\n   :members:\n   :inherited-members: Module, BaseException"
            blocks.append(
                f".. autoclass:: {name}{members}" if inspect.isclass(thing) else f".. autofunction:: {name}"
            )
        parts: list[type] = []
        waiting = list(public.values())
        while waiting:
            new = [kind for kind in dict.fromkeys(_results(waiting.pop(0))) if kind not in seen]
            seen.update(new)
            parts += new
            waiting += new
        if parts:
            blocks.append("Parts of results\n----------------")
            blocks.append(
                "You get these from the calls above, and never import them: their class names are internal."
            )
            blocks += [f".. autoclass:: {kind.__module__}.{kind.__name__}()" for kind in parts]
        pages[package] = "\n\n".join(blocks) + "\n"
    return pages
