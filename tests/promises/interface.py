"""The promised interface, as a set of lines. Run this file to add what is new to the snapshot.

A line is never removed from `interface.txt`: a change that would need that breaks a user's program.
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import shutil
import sys
import tempfile
import typing
from pathlib import Path

import numpy as np
import typer

from learnwindow.cli.main import app
from learnwindow.nets import RetrievalTask
from learnwindow.records import Automaton
from learnwindow.theory import Interaction, SymmetricStable
from learnwindow.theory.envelopes.formulas import Envelope

HERE = Path(__file__).parent
SNAPSHOT = HERE / "interface.txt"
FOLDERS = ["theory", "simulate", "records", "figures", "nets", "studies"]
PACKAGES = {folder: importlib.import_module(f"learnwindow.{folder}") for folder in FOLDERS}
PUBLIC = {
    f"{folder}.{name}": getattr(package, name)
    for folder, package in PACKAGES.items()
    for name in package.__all__
}
COMMANDS = {
    "predict": "predict --envelope envelope.csv --n 1e3 --lag 5 --extrapolate",
    "predict --windows": "predict --windows windows.csv",
    "simulate --noise": "simulate --noise noise.npy --envelope exponential:0.9 --detector mean --n 8 --trials 500",
    "derive": "derive exp(-l) --n 1e3",
    "tail": "tail noise.npy --out tail",
    "report": "report tail",
    "simulate": "simulate --envelope exponential:0.9 --alpha 2 --detector mean --n 8 --trials 500 --out simulate",
    "run": "run config.toml --out run",
    "audit": "audit promised_model.py:build --data sequences.npz --lag 2 --out audit",
    "lookback": "lookback series.csv --length 4 --max-history 16 --steps 20 --verify --out lookback",
    "learn": "learn --hidden-size 2 --n 8 --steps 20 --length 8 --repeats 1 --out learn",
    "study": "study retrieval --size smoke --out retrieval",
}
BUILT_BY_USERS = Envelope | SymmetricStable | Interaction | Automaton | RetrievalTask
UNLISTED = {"results", "versions", "families", "laws"}
"""The keys under these serve a folder's report, name libraries, or depend on the data."""


def signature_lines(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    ordinary = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires ({', '.join(p.name for p in ordinary if p.default is p.empty)})"
    for place, parameter in enumerate(ordinary):
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} in place {place}"
        if parameter.default is not parameter.empty:
            default = "a function" if callable(parameter.default) else repr(parameter.default)
            yield f"{name} takes {parameter.name}={default}"


def function_lines(name, function):
    """A function is promised by its arguments, and by what it returns where that class has no public name."""
    yield from signature_lines(name, function)
    returned = inspect.signature(function).return_annotation
    if isinstance(returned, str):
        returned = function.__globals__.get(returned)
    for kind in result_types(returned):
        if kind not in PUBLIC.values():
            yield from class_lines(f"{name}()", kind)


def class_lines(name, kind):
    """A result is promised by its attributes, those of its parts included, and not by its constructor."""
    is_result = dataclasses.is_dataclass(kind) and not issubclass(kind, BUILT_BY_USERS)
    if not is_result and not issubclass(kind, Exception):
        yield from signature_lines(name, kind)
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if not field.name.startswith("_"):
                yield f"{name}.{field.name}"
                for part in result_types(field.type):
                    yield from class_lines(f"{name}.{field.name}", part)
    for base in (base for base in kind.__mro__ if base.__module__.startswith("learnwindow.")):
        for member in (member for member in vars(base) if not member.startswith("_")):
            yield f"{name}.{member}"
            if callable(value := getattr(kind, member)):
                lines = function_lines if kind in PUBLIC.values() else signature_lines
                yield from lines(f"{name}.{member}", value)


def result_types(annotation):
    if dataclasses.is_dataclass(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from result_types(argument)


def python_lines():
    for name, public in PUBLIC.items():
        yield name
        yield from (class_lines if inspect.isclass(public) else function_lines)(name, public)


def flag_lines():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"learnwindow {name} requires ({', '.join(p.opts[0] for p in command.params if p.required)})"
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                default = "" if parameter.required else f"={parameter.default!r}"
                yield f"learnwindow {name} takes {flag}{default}"


def keys(document, path=""):
    if isinstance(document, dict):
        for key, value in document.items():
            yield f"{path}.{key}"
            if key not in UNLISTED:
                yield from keys(value, f"{path}.{key}")
    elif isinstance(document, list):
        for item in document:
            yield from keys(item, f"{path}[]")


def json_lines(folder):
    """Run each command in `folder`, on small inputs made there."""
    rng = np.random.default_rng(0)
    for name in ("config.toml", "series.csv"):
        shutil.copy(HERE / "format-1" / name, folder)
    (folder / "envelope.csv").write_text("lag,f\n" + "".join(f"{lag},{0.8**lag}\n" for lag in range(1, 33)))
    (folder / "windows.csv").write_text("n,window\n10,2\n100,6\n1000,21\n10000,67\n")
    (folder / "promised_model.py").write_text(
        "from learnwindow import nets\nbuild = lambda: nets.make_net('gru', input_size=1, hidden_size=4)\n"
    )
    np.save(folder / "noise.npy", rng.normal(size=500))
    np.savez(
        folder / "sequences.npz", inputs=rng.normal(size=(256, 24, 1)), targets=rng.normal(size=(256, 24, 1))
    )
    for name, command in COMMANDS.items():
        with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as printed:
            app([*command.split(), "--json"], standalone_mode=False)
        yield from (f"json {name} {key}" for key in keys(json.loads(printed.getvalue())))


def current(folder):
    return {*python_lines(), *flag_lines(), *json_lines(folder)}


def promised():
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


def broken(promises, lines):
    """The promises that `lines` don't keep. An argument that was required may have become optional."""

    def is_relaxed(promise):
        name, found, required = promise.partition(" requires (")
        if not found:
            return any(line.startswith(f"{promise}=") for line in lines)
        now = [line.partition(found)[2] for line in lines if line.startswith(name + found)]
        return any(set(each[:-1].split(", ")) <= {"", *required[:-1].split(", ")} for each in now)

    return sorted(promise for promise in promises - lines if not is_relaxed(promise))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = current(Path(scratch))
    if lost := broken(promised(), lines):
        sys.exit("These promises are broken:\n" + "\n".join(lost))
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(lines | promised())), encoding="utf-8")
