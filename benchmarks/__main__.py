"""Run the commands behind docs/benchmarks.md, and print their figures under the page's headings."""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def commands_by_heading() -> dict[str, list[str]]:
    """A command is code that starts with a benchmark's name. The last section quotes no figures."""
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    names = "|".join(path.stem for path in (ROOT / "benchmarks").glob("*.py"))
    sections = (section.split("\n", 1) for section in page.split("\n## ")[1:-1])
    return {heading: re.findall(rf"`((?:{names})(?: [^`]+)?)`", text) for heading, text in sections}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="part of a heading")
    parser.add_argument("--list", action="store_true", help="name the commands, and run none")
    options, has_failed = parser.parse_args(), False
    for heading, commands in commands_by_heading().items():
        for command in dict.fromkeys(commands) if options.only.casefold() in heading.casefold() else ():
            print(f"## {heading}: {command}", flush=True)
            if not options.list:
                arguments = [sys.executable, "-m", *shlex.split(f"benchmarks.{command}")]
                has_failed |= subprocess.run(arguments, cwd=ROOT).returncode != 0
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
