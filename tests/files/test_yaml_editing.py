import copy
import pickle

import pytest

from magmapper.acquire.plans.plan_file import parse_plan
from magmapper.files.yaml_editing import edited
from magmapper.files.yaml_file import BadValue, Document

TEXT = """# The top
name: old   # what it is called

# About the twins
simulation:
  seed: 0

# About the stage
stage:
  driver: grbl   # or another
  bare:
  boxes:
    - {a: 1}
    - {a: 2}
  origin_mm: [1, 2, 3]   # machine
"""


def test_only_what_changes_is_rewritten():
    data = copy.deepcopy(Document.parse(TEXT, "").data)
    assert edited(TEXT, data) == TEXT
    del data["simulation"]
    data["stage"] |= {"driver": "zaber", "bare": 1e-5, "boxes": [], "settle_s": 2}
    data |= {"name": "two\nlines: #1 µ", "coils": {"x": {"supply": "007"}}}
    text = edited(TEXT, data)
    assert Document.parse(text, "").data == data and "About the twins" not in text
    for kept in ("# The top", "# About the stage", "zaber   # or another", "[1, 2, 3]   # machine"):
        assert kept in text


def test_windows_line_ends_stay():
    data = Document.parse(TEXT, "").data | {"name": "new", "notes": "added"}
    assert edited(TEXT.replace("\n", "\r\n"), data) == edited(TEXT, data).replace("\n", "\r\n")


@pytest.mark.parametrize("text", ["", "a: [", "{a: 1}", "a: &one {b: 1}\nc: *one\n", "a: |\n  x\n  y\nc: 2"])
def test_any_text_can_be_edited(text):
    data = {"a": {"b": 2}, "c": {"b": 1}}
    assert Document.parse(edited(text, data), "").data == data


def test_a_fault_says_where_it_is_as_data_too():
    with pytest.raises(BadValue) as caught:
        parse_plan("rig: simulated\nvolume: {size_mm: [1, x, 3]}\npoints: {pattern: random, count: 9}")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.keys == ("volume", "size_mm", 1) and error.message.endswith(error.cause)
