"""Reading and writing the YAML files that people edit. Errors name the file, the line and the cause."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from magmapper.errors import InputError
from magmapper.files.atomic import replacing

MAX_BYTES = 250_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
"""With each alias counted as the values that it stands for."""
MAX_ERRORS_SHOWN = 10

KeyPath = Sequence[str | int]
Model = TypeVar("Model", bound=BaseModel)


class BadKey(ValueError):
    """Raised in a model's validator, to put the blame on the line of one of its keys."""

    def __init__(self, keys: KeyPath, cause: str) -> None:
        super().__init__(cause)
        self.keys = tuple(keys)


class BadValue(InputError):
    """A fault at one place of a document. `keys` lead to it, and `cause` is the message without the place."""

    keys: tuple[str | int, ...] = ()
    cause = document = ""


class FileModel(BaseModel):
    """The base of every schema: immutable, finite, deaf to letter case, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {_folded(name): name for name in cls.model_fields}
        matched: dict[str, Any] = {}
        for key, value in given.items():
            name = known.get(_folded(key))
            if name is None:
                close = get_close_matches(_folded(key), known, n=1)
                hint = f"Did you mean {known[close[0]]}?" if close else f"Use {', '.join(known.values())}."
                raise BadKey([key], f"unknown key. {hint}")
            if name in matched:
                raise BadKey([key], "this key is repeated.")
            matched[name] = value
        return matched

    @field_validator("*", mode="wrap")
    @classmethod
    def _match_words(cls, value: Any, validate: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, bool) for item in items) and "bool" not in str(annotation):
            raise ValueError("true or false makes no sense here.")
        if isinstance(value, str):
            value = {_folded(word): word for word in _words(annotation)}.get(_folded(value), value)
        return validate(value)


@dataclass(frozen=True)
class Document:
    """Parsed YAML that remembers its lines, so that later checks can point at them too."""

    name: str
    text: str
    data: Any
    root: Node

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}.") from None
        if content.startswith(b"\x89HDF"):
            raise InputError(f"{path} is an HDF5 file, such as a scan or a map. A YAML file is needed here.")
        if not content.strip():
            raise InputError(f"{path} is empty.")
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a YAML file.")
        try:
            return cls.parse(content.decode("utf-8-sig"), str(path))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from None

    @classmethod
    def parse(cls, text: str, name: str) -> "Document":
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor, yaml.max_depth = _Constructor, MAX_DEPTH
        try:
            root = yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "))  # as pasted from a web page
            if not isinstance(root, MappingNode):
                raise InputError(f"{name}, line 1: expected lines of the form `key: value`.")
            _limit_values(root, name)
            return cls(name, text, yaml.constructor.construct_document(root), root)
        except MarkedYAMLError as error:
            raise InputError(_syntax_message(error, name, text)) from None
        except InputError:
            raise
        except (YAMLError, ValueError, TypeError, KeyError, AssertionError) as error:
            raise InputError(f"{name} is not valid YAML: {str(error).splitlines()[0]}") from None

    def has(self, key: str) -> bool:
        """Whether the top level has this key, in any letter case."""
        return _folded(key) in map(_folded, self.data)

    def validate(self, model: type[Model]) -> Model:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            faults = [self._describe(fault) for fault in error.errors()[:MAX_ERRORS_SHOWN]]
            faults[0].message = "\n".join(dict.fromkeys(fault.message for fault in faults))
            raise faults[0] from None

    def error(self, keys: KeyPath, cause: str) -> BadValue:
        """The error to raise about the value at `keys`, such as ("field", "center_uT")."""
        node, line, found = self.root, self.root.start_mark.line, []
        for key in keys:
            if isinstance(node, MappingNode):
                entries = [entry for entry in node.value if _folded(entry[0].value) == _folded(key)]
                if entries:
                    line, node = entries[-1][0].start_mark.line, entries[-1][1]
                    found.append(f".{key}")
            elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
                found.append(f"[{key}]")
        where = "".join(found).removeprefix(".")
        error = BadValue(": ".join(filter(None, [f"{self.name}, line {line + 1}", where, cause])))
        error.keys, error.cause, error.document = tuple(keys), cause, self.name
        return error

    def _describe(self, fault: Any) -> BadValue:
        keys, raised = fault["loc"], fault.get("ctx", {}).get("error")
        if isinstance(raised, ValueError):
            keys, cause = (*keys, *getattr(raised, "keys", ())), str(raised)
        elif fault["type"] == "missing" and isinstance(keys[-1], int):
            cause = f"{fault['input']} has too few values."
        elif fault["type"] == "missing":
            cause = f"{keys[-1]} is missing."
        else:
            wanted = _PLAIN_WORDS.get(fault["type"], fault["msg"]).removeprefix("Input ")
            given = "empty" if fault["input"] is None else f"{fault['input']!r:.60}"
            cause = f"{wanted[0].lower()}{wanted[1:]}, but is {given}."
        return self.error(keys, cause)


def to_yaml(model: BaseModel) -> str:
    """Text that reads back as `model`. Keys that were never given are left out."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = None, 110
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda _: True
    for key, value in model.model_dump(mode="json", exclude_unset=True, exclude_none=True).items():
        yaml.default_flow_style = None if isinstance(value, dict | list) else False
        yaml.representer.default_flow_style = yaml.default_flow_style
        yaml.dump({key: value}, text)
    return text.getvalue()


def write_yaml(path: Path, model: BaseModel, *, comment: str = "") -> None:
    header = "".join(f"# {line}\n" for line in comment.splitlines())
    with replacing(path) as draft:
        draft.write_text(header + to_yaml(model), encoding="utf-8")


class _Constructor(SafeConstructor):
    """Leaves dates as text, for the schema to convert: a scan may well be named 2027-01-05."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)

_PLAIN_WORDS = {
    "float_parsing": "should be a plain number, with a decimal point and no unit",
    "float_type": "should be a number",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
    "string_type": "should be text",
    "tuple_type": "should be a list in square brackets",
    "model_type": "should hold `key: value` pairs",
    "dict_type": "should hold `key: value` pairs",
    "too_long": "has too many values",
    "too_short": "has too few values",
}


def _folded(word: object) -> str:
    return str(word).casefold().replace("μ", "u")


def _words(annotation: Any) -> list[str]:
    """The fixed words that a field accepts."""
    if get_origin(annotation) is Literal:
        return [word for word in get_args(annotation) if isinstance(word, str)]
    return [word for part in get_args(annotation) for word in _words(part)]


def _limit_values(root: Node, name: str) -> None:
    waiting = [(root, 0)]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise InputError(f"{name}, line {node.start_mark.line + 1}: {_TOO_DEEP}")
        if isinstance(node, MappingNode):
            waiting += [(part, depth + 1) for entry in node.value for part in entry]
        elif isinstance(node, SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
    raise InputError(f"{name} holds more than {MAX_VALUES:,} values, the limit for a YAML file.")


_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."


def _syntax_message(error: MarkedYAMLError, name: str, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    if isinstance(error, MaxDepthExceededError):
        cause = _TOO_DEEP
    elif isinstance(error, DuplicateKeyError):
        cause = f"the key {text[mark.index :].partition(':')[0]} is repeated."
    elif "'\\t'" in str(error.problem):
        cause = "YAML allows no tab here. Use spaces."
    else:
        begun = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        cause = f"this is not valid YAML: {error.problem}{begun}."
    return f"{name}, line {mark.line + 1}: {cause}"
