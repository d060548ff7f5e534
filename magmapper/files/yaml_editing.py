"""Changing the values in a YAML file while its comments and layout stay as people wrote them.

ruamel's round trip does not do this. It ties a comment to the line above it, so removing a key keeps that
key's comment and loses the next one's. It also indents every list in the file in one way.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode

from magmapper.errors import InputError
from magmapper.files.yaml_file import Document

_Splice = tuple[int, int, str]
"""The text between two indices, and what takes its place."""


def edited(text: str, data: dict[str, Any]) -> str:
    """`text`, changed as little as need be so that it reads as `data`.

    A key that goes takes the comments on and directly above it along. Text that cannot be edited in place,
    such as a value shared through an alias, is written anew.
    """
    return edited_in_place(text, data) or "".join(_entry(key, value, 0) for key, value in data.items())


def edited_in_place(text: str, data: dict[str, Any]) -> str | None:
    """As `edited`, but None where the text would have to be written anew."""
    newline, text = "\r\n" if "\r\n" in text else "\n", text.replace("\r\n", "\n").rstrip() + "\n"
    with suppress(InputError):
        document = Document.parse(text, "")
        if document.data:
            for start, end, new in reversed(list(_splices(text, document.root, document.data, data))):
                text = text[:start] + new + text[end:]
            if Document.parse(text, "").data == data:
                return text.replace("\n", newline)
    return None


def flow_text(value: Any) -> str:
    """Plain data on one line, as in {port: COM3, size_mm: [1, 2, 3]}."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = True, sys.maxsize
    yaml.brace_single_entry_mapping_in_flow_sequence = True
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    yaml.representer.represent_scalar = _on_one_line(yaml.representer.represent_scalar)
    yaml.dump([value], text)
    return text.getvalue().strip()[1:-1]


def _on_one_line(represent: Any) -> Any:
    return lambda tag, value, style=None, **more: represent(
        tag, value, '"' if "\n" in value else style, **more
    )


def _splices(text: str, node: Node, old: dict[Any, Any], new: dict[str, Any]) -> Iterator[_Splice]:
    """In the order of the text."""
    end = 0
    for (key, value), name in zip(node.value, old, strict=False):
        end = text.index("\n", _end(text, key, value)) + 1
        if name not in new:
            yield _start_of_comments(text, key), end, ""
        elif new[name] == old[name]:
            continue
        elif _is_block(value) and isinstance(new[name], dict) and new[name]:
            yield from _splices(text, value, old[name], new[name])
        else:
            yield key.end_mark.index, _end(text, key, value), _value(new[name], key.start_mark.column)
    indent = node.value[0][0].start_mark.column
    if added := "".join(_entry(name, value, indent) for name, value in new.items() if name not in old):
        yield end, end, added


def _is_block(node: Node) -> bool:
    return isinstance(node, MappingNode) and not node.flow_style


def _end(text: str, key: Node, value: Node) -> int:
    """Where a value's own characters end. A block's mark lies beyond the comments that follow it."""
    if isinstance(value, ScalarNode):
        if not value.value and not value.style:
            return text.index(":", key.end_mark.index) + 1
        return len(text[: value.end_mark.index].rstrip())
    if isinstance(value, CollectionNode) and value.flow_style:
        return value.end_mark.index
    return (
        _end(text, *value.value[-1]) if isinstance(value, MappingNode) else _end(text, key, value.value[-1])
    )


def _start_of_comments(text: str, key: Node) -> int:
    """The comment that opens the file belongs to no key."""
    above = text[: key.start_mark.index].split("\n")[:-1]
    kept = len(above)
    while kept and above[kept - 1].startswith(" " * key.start_mark.column + "#"):
        kept -= 1
    return sum(len(line) + 1 for line in above[: kept or len(above)])


def _entry(key: str, value: Any, indent: int) -> str:
    return f"{' ' * indent}{flow_text(key)}{_value(value, indent)}\n"


def _value(value: Any, indent: int) -> str:
    """From the colon on. At the top, a mapping that holds mappings gets a line for each key."""
    if not indent and isinstance(value, dict) and any(isinstance(one, dict) for one in value.values()):
        return ":\n" + "".join(_entry(key, one, 2) for key, one in value.items())[:-1]
    return f": {flow_text(value)}"
