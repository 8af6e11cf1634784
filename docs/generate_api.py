"""Generate the Markdown API reference in docs/api/ from the numpydoc docstrings."""

import annotationlib
import functools
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from numpydoc.docscrape import NumpyDocString, Parameter

import noisygrad as ng
from noisygrad import claims
from noisygrad.base.part import Part

OUTPUT_DIRECTORY = Path(__file__).parent / "api"
HEADER = "<!-- Generated from the docstrings by docs/generate_api.py. Do not edit. -->"

# An object that several namespaces export is documented in the first of them.
NAMESPACES = {
    "ng": ng,
    "ng.problems": ng.problems,
    "ng.starts": ng.starts,
    "ng.oracles": ng.oracles,
    "ng.optimizers": ng.optimizers,
    "ng.experiments": ng.experiments,
    "ng.theory": ng.theory,
    "ng.stats": ng.stats,
    "ng.plots": ng.plots,
    "noisygrad.claims": claims,
}
LIST_SECTIONS = ("Parameters", "Other Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")
PRIVATE_MARKER = ":meta private:"  # Sphinx's marker for a name without an underscore that only the package uses
MAX_DEFAULT_LENGTH = 40
PROPERTY_TYPES = (property, functools.cached_property)


class Entry(NamedTuple):
    """A public function, class, method or property, with the name by which users refer to it."""

    name: str
    value: Any


def is_defined_in_package(value: Any) -> bool:
    return (inspect.isfunction(value) or inspect.isclass(value)) and value.__module__.startswith("noisygrad.")


def is_private(value: Any) -> bool:
    return PRIVATE_MARKER in (value.__doc__ or "")


def list_public_names(module: ModuleType) -> list[str]:
    """Return `__all__`, or the public names that the module itself defines if it has none."""
    defined = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    return sorted(getattr(module, "__all__", [name for name in defined if name[0] != "_"]), key=str.lower)


@functools.cache
def list_exports() -> dict[str, list[Entry]]:
    """Return the functions and classes that are documented in each namespace."""
    seen: set[Any] = set()
    exports: dict[str, list[Entry]] = {}
    for prefix, module in NAMESPACES.items():
        entries = [Entry(f"{prefix}.{name}", getattr(module, name)) for name in list_public_names(module)]
        entries = [entry for entry in entries if is_defined_in_package(entry.value) and not is_private(entry.value)]
        exports[prefix] = [entry for entry in entries if entry.value not in seen]
        seen.update(entry.value for entry in exports[prefix])
    exports["ng"].append(Entry("Part", Part))  # not exported, but every part inherits its methods
    return exports


def list_members(entry: Entry) -> Iterator[Entry]:
    """Yield a class's public methods and properties, except those that an exported base class documents."""
    if not inspect.isclass(entry.value):
        return
    exported = {export.value for exports in list_exports().values() for export in exports}
    inherited = {name for base in entry.value.__mro__[1:] if base in exported for name in dir(base)}
    classes = [base for base in entry.value.__mro__ if is_defined_in_package(base)]
    for name in sorted({name for base in classes for name in vars(base) if name[0] != "_"} - inherited):
        definitions = [vars(base)[name] for base in classes if name in vars(base)]
        definitions = [getattr(value, "__func__", value) for value in definitions]  # unwraps class and static methods
        is_callable = inspect.isfunction(definitions[0]) or isinstance(definitions[0], PROPERTY_TYPES)
        if is_callable and not any(map(is_private, definitions)):
            documented = next((value for value in definitions if value.__doc__), definitions[0])
            yield Entry(f"{entry.value.__name__}.{name}", documented)


def abbreviate_default(default: Any) -> Any:
    """Replace a default by an ellipsis if its repr is long, or is not a literal and may contain a memory address."""
    text = repr(default)
    is_readable = len(text) <= MAX_DEFAULT_LENGTH and not text.startswith("<")
    return default if is_readable or default is inspect.Parameter.empty else ...


def format_signature(entry: Entry) -> str:
    """Format a call without annotations. The Parameters section gives the types."""
    signature = inspect.signature(entry.value, annotation_format=annotationlib.Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty, default=abbreviate_default(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = inspect.Signature(parameters).format(max_width=110 - len(entry.name))
    return entry.name + text.replace("=Ellipsis", "=...")


def convert_to_markdown(lines: list[str]) -> str:
    """Convert the reStructuredText that the docstrings use: inline code, literal blocks and citations."""
    paragraphs = re.split(r"\n\s*\n", "\n".join(lines).strip("\n"))
    for index, paragraph in enumerate(paragraphs):
        if paragraph.startswith("    "):  # a literal block, which has the same syntax in Markdown
            continue
        paragraph = re.sub(r"^\.\. (\[\w+\])", r"- \1", paragraph, flags=re.MULTILINE)
        paragraph = re.sub(r"(\[\w+\])_", r"\1", re.sub(r"::$", ":", paragraph))
        paragraphs[index] = re.sub(r"(`+)[^`]+\1|[*<]", lambda match: "\\" * (not match[1]) + match[0], paragraph)
    return "\n\n".join(paragraphs)


def format_list_item(item: Parameter) -> str:
    item_type = convert_to_markdown([item.type])
    label = " ".join(
        filter(None, [item.name and f"`{item.name}`", item_type and (f"({item_type})" if item.name else item_type)])
    )
    return f"- {label}: {textwrap.indent(convert_to_markdown(item.desc), '  ').lstrip()}"


def format_examples(lines: list[str]) -> Iterator[str]:
    for paragraph in re.split(r"\n\s*\n", "\n".join(lines).strip()):
        yield f"```pycon\n{paragraph}\n```" if paragraph.startswith(">>>") else convert_to_markdown([paragraph])


def format_entry(entry: Entry, heading_level: int) -> Iterator[str]:
    """Yield the Markdown paragraphs that document one entry and its members."""
    docstring = NumpyDocString(inspect.getdoc(entry.value) or "")
    yield f"{'#' * heading_level} `{entry.name}`"
    if inspect.isfunction(entry.value) or docstring["Parameters"]:
        yield f"```text\n{format_signature(entry)}\n```"
    yield convert_to_markdown([*docstring["Summary"], "", *docstring["Extended Summary"]])
    for section in LIST_SECTIONS:
        if docstring[section]:
            yield from (f"**{section}**", "\n".join(map(format_list_item, docstring[section])))
    for section in ("Notes", "References"):
        if docstring[section]:
            yield from (f"**{section}**", convert_to_markdown(docstring[section]))
    if docstring["Examples"]:
        yield from ("**Examples**", *format_examples(docstring["Examples"]))

    members = list(list_members(entry))
    if properties := [member for member in members if isinstance(member.value, PROPERTY_TYPES)]:
        items = [Parameter(name.partition(".")[2], "", [extract_summary(value)]) for name, value in properties]
        yield from ("**Properties**", "\n".join(map(format_list_item, items)))
    for member in members:
        if member not in properties:
            yield from format_entry(member, heading_level + 1)


def extract_summary(value: Any) -> str:
    return " ".join(NumpyDocString(inspect.getdoc(value) or "")["Summary"])


def get_page_name(module: ModuleType) -> str:
    return f"{module.__name__.rpartition('.')[2]}.md"


def generate_pages() -> dict[str, str]:
    """Return the text of each file of the reference, by file name."""
    index = [
        "# API reference",
        "The examples assume `import noisygrad as ng` and `import numpy as np`. "
        "[Terms and notation](../concepts.md) defines part, run, cell and study. "
        "A class also has the methods and properties of its base class.",
    ]
    pages = {"README.md": index}
    for prefix, entries in list_exports().items():
        name = get_page_name(NAMESPACES[prefix])
        pages[name] = [f"# `{prefix}`", *(text for entry in entries for text in format_entry(entry, heading_level=2))]
        links = [
            f"[`{entry.name.rpartition('.')[2]}`]({name}#{entry.name.replace('.', '').lower()})" for entry in entries
        ]
        index += [f"## [`{prefix}`]({name})", ",\n".join(links)]
    return {name: "\n\n".join(filter(None, [HEADER, *paragraphs])) + "\n" for name, paragraphs in pages.items()}


def main() -> None:
    pages = generate_pages()
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for path in OUTPUT_DIRECTORY.glob("*.md"):
        path.unlink()
    for name, text in pages.items():
        (OUTPUT_DIRECTORY / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
