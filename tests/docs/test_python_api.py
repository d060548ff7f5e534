import re

import numpy as np

import magmapper as mm
from tests.docs.pages import FENCE, PAGES, page_text


def test_the_examples_run_in_order(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("init").status == 0
    names = {}

    for language, body in FENCE.findall(page_text("python-api.md")):
        assert language == "python"
        exec(body, names)

    np.testing.assert_allclose(names["field"][0], 231, atol=0.3)
    assert names["drawn"].shape == (100, 2, 3)
    parts = names["ambient"].field([[0, 0, 0]]) + 0.4 * names["per_ampere"].field([[0, 0, 0]])
    assert abs(names["predicted"].field([[0, 0, 0]]) - parts)[0, 0] < 2  # coil z adds little to Bx


def test_every_name_in_the_manual_exists():
    named = {name for page in PAGES for name in re.findall(r"\bmm\.(\w+)", page.read_text(encoding="utf-8"))}

    assert "reconstruct" in named
    assert not {name for name in named if not hasattr(mm, name)}
