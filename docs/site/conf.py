"""Sphinx's settings, and the hooks that fit it to plain docstrings and to a reader without a network."""

import dataclasses
import re
from importlib import metadata
from typing import Any

import reference
from docutils import nodes
from math_core import LatexToMathML
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.writers.html5 import HTML5Translator

project = "learnwindow"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
highlight_language = "text"
smartquotes = False

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autosummary_generate = False
napoleon_google_docstring = False
napoleon_use_param = False
napoleon_attr_annotations = False
napoleon_custom_sections = [("Attributes", "params_style"), ("Raises", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_copy_source = False
html_show_copyright = False
html_domain_indices = False
html_use_index = False


def write_mathml(writer: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so a formula needs no script, and a wrong one fails the build."""
    display = isinstance(node, nodes.math_block)
    mathml = LatexToMathML().convert_with_local_state(node.astext(), displaystyle=display)
    writer.body.append(f'<div class="math">{mathml}</div>' if display else mathml)
    raise nodes.SkipNode


def protect_formulas(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """Docstrings are written for `help()`: outside code, the bars of |x| and the end of x_ are no markup."""
    in_code = False
    for index, line in enumerate(lines):
        in_code = line.lstrip().startswith(">>>") or (in_code and bool(line.strip()))
        if not in_code:
            lines[index] = re.sub(
                r"(`+).*?\1|(\||(?<=\w)_(?!\w))", lambda m: f"\\{m[2]}" if m[2] else m[0], line
            )
    if kind == "property":
        lines[:0] = ["..", ""]  # Napoleon would take what precedes a colon in the first line for a type.


def set_dashes(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """Napoleon leaves the dash after a parameter to `smartquotes`, which is off since it would spoil --options."""
    lines[:] = [re.sub(r"(?<=[*)]) --(?= |$)", " –", line) for line in lines]


def hide_constructors(app: Sphinx, kind: str, name: str, thing: Any, *_: Any) -> tuple[str, None] | None:
    """Users are given results, and never build them."""
    return ("", None) if dataclasses.is_dataclass(thing) and "Attributes\n" in str(thing.__doc__) else None


def list_fields(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """List a dataclass's fields, if its docstring leaves one out, or if one holds a result to link to."""
    if kind != "class" or not dataclasses.is_dataclass(thing):
        return
    links = {
        field: [
            f" (:class:`~{each.__module__}.{each.__name__}`)"
            for each in held
            if dataclasses.is_dataclass(each)
        ]
        for field, held in reference.fields(thing).items()
    }
    if any(links.values()) or set(links) - set(re.findall(r"\w+", str(thing.__doc__))):
        entries = ", ".join(f"``{field}``{''.join(held)}" for field, held in links.items())
        place = lines.index(".. rubric:: Examples") if ".. rubric:: Examples" in lines else len(lines)
        lines[place:place] = ["", f":Fields: {entries}", ""]


def link_across_packages(
    app: Sphinx, env: BuildEnvironment, node: pending_xref, text: nodes.Element
) -> nodes.Element | None:
    """Let `nets.audit` and `AuditResult` in a docstring lead to their entries, from any package."""
    target = node["reftarget"]
    if node.get("refdomain") != "py" or not re.fullmatch(r"\w+\.\w+|[A-Z]\w+", target):
        return None
    python = env.domains.python_domain
    for name, entry in python.objects.items():
        if name.endswith(f".{target}") and not entry.aliased:
            return python.resolve_xref(env, node["refdoc"], app.builder, "obj", name, node, text)
    return None


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    # Napoleon turns the sections into markup at priority 500.
    app.connect("autodoc-process-docstring", protect_formulas, priority=400)
    app.connect("autodoc-process-docstring", list_fields, priority=600)
    app.connect("autodoc-process-docstring", set_dashes, priority=600)
    app.connect("autodoc-process-signature", hide_constructors)
    app.connect("missing-reference", link_across_packages)
