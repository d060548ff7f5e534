"""Following a page as its reader would: for the tests, and for the pictures of the results."""

import io
import os
import re
import runpy
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from magmapper.cli.main import run
from tests.docs.pages import FENCE, ROOT, page_text

NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")


def follow_page(page):
    """Start in the current folder, and check the wording of the output that the page shows."""
    shutil.copytree(ROOT / "examples", "examples")
    text, printed = page_text(f"how-to/{page}"), ""
    for block in FENCE.finditer(text):
        language, body = block.groups()
        if language == "sh":
            printed = "".join(map(obey, body.splitlines()))
        elif language == "text":
            for shown in body.splitlines():
                assert is_printed(shown, printed), f"{shown}\nis not in\n{printed}"
        else:
            name = re.findall(r"[Ss]ave this as `(.+?)`", text[: block.start()])[-1]
            Path(name).write_text(body, encoding="utf-8")


def obey(line):
    program, *arguments = shlex.split(line, comments=True)
    with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
        if program == "cd":
            os.chdir(*arguments)
        elif program == "python":
            runpy.run_path(*arguments, run_name="__main__")
        else:
            assert program == "magmapper"
            assert run(arguments) == int(line.partition("# exits with")[2] or 0), (line, printed.getvalue())
    return printed.getvalue()


def is_printed(shown, printed):
    """Whether some line has the wording of `shown`, whatever its numbers."""
    pattern = ".*".join(map(re.escape, wording(shown).split("…")))
    return re.search(f"^{pattern}$", wording(printed), re.MULTILINE) is not None


def wording(text):
    """Without its numbers, or the spaces that line them up."""
    return re.sub(" +", " ", NUMBER.sub("0", text))
