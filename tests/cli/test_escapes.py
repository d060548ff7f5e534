"""Control characters in users' text never reach the terminal."""

import io
import json
import sys

import pytest

from magmapper.cli.console import plain_streams
from magmapper.cli.progress_bar import progress_bar
from tests.harness.scans import write_plan

CODES = "\x1b]0;title\x07\x1b[2J\x9b31m\rover\x08\x7f\u202e"


def is_plain(text):
    return not set(text) & set("\x1b\x07\x9b\r\x08\x7f\u202e")


def test_a_plans_notes(cli, tmp_path):
    assert cli("scan", write_plan(tmp_path, notes=f"µ {CODES}\nsecond")).status == 0
    shown = cli("info", tmp_path / "plan.h5").out
    assert is_plain(shown) and "µ \\u001b]0;title" in shown and "\nsecond" in shown
    assert CODES in json.loads(cli("info", tmp_path / "plan.h5", "--json").out)["notes"]


def test_a_tables_heading_a_files_name_and_an_unknown_option(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x_mm,y\x1b[2J,Bx_uT\n1,2,3\n4,5,6\n", "utf-8")
    for arguments in (["info", tmp_path / "t.csv"], ["info", f"no{CODES}.csv"], ["info", f"--{CODES}"]):
        outcome = cli(*arguments)
        assert outcome.status == 2 and outcome.err and is_plain(outcome.out + outcome.err)


@pytest.mark.parametrize("where", ["description", "note"])
def test_a_bar_keeps_its_own_codes_and_passes_on_no_others(monkeypatch, where):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    with plain_streams(), progress_bar("{task.description}") as bar:
        bar.add_task("a\x1b]0;title" if where == "description" else "")
        bar.console.print("a\x1b]0;title" if where == "note" else "")
        bar.refresh()
    assert "\x1b[?25l" in terminal.getvalue() and "a\\u001b]0" in terminal.getvalue()
    assert "\x1b]" not in terminal.getvalue()
