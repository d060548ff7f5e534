"""MkDocs hooks that make a site of the manual, the README, the changelog, the notebook and the docstrings."""

import json
import posixpath
import re
from itertools import chain
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority, get_plugin_logger
from mkdocs.structure.files import File, Files
from public_names import public_names, undocumented

ROOT = Path(__file__).parents[2]
_LINK = re.compile(r"\[([^\]]+)\]\(([^)\s]+)\)")
_FROM_THE_ROOT = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "examples/notebook.ipynb": "notebook.md",
}
_log = get_plugin_logger("reference")


def on_config(config: MkDocsConfig) -> None:
    """The README's links are the menu, so that there is one list to keep."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    how_to = [_in_site(target) for _, target in _LINK.findall(readme) if target.startswith("docs/how-to/")]
    rows = re.findall(r"^\| (.+?) \| (\[.+) \|$", readme.partition("\n### Reference\n")[2], re.MULTILINE)
    config.nav = [
        {"magmapper": "index.md"},
        {"How to": list(dict.fromkeys([*how_to, "notebook.md"]))},
        *({f"Reference: {topic.lower()}": _menu(links)} for topic, links in rows),
        {"Reference: the package": [{"API reference": "reference.md"}, {"Changelog": "changelog.md"}]},
    ]


def _menu(links: str) -> list[dict[str, str | None]]:
    return [{title[0].upper() + title[1:]: _in_site(target)} for title, target in _LINK.findall(links)]


@event_priority(100)
def on_files(files: Files, config: MkDocsConfig) -> None:
    for source, name in _FROM_THE_ROOT.items():
        text = (ROOT / source).read_text(encoding="utf-8")
        files.append(
            File.generated(config, name, content=_notebook(text) if source.endswith(".ipynb") else text)
        )
    files.append(File.generated(config, "reference.md", content=_reference()))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the repository. Those to source files become plain text."""
    in_site = posixpath.dirname(page.file.src_uri)
    folder = ROOT if page.file.src_uri in _FROM_THE_ROOT.values() else ROOT / "docs" / in_site

    def for_the_site(link: re.Match[str]) -> str:
        name, mark, anchor = link[2].partition("#")
        if not name or ":" in name or not (folder / name).exists():
            return link[0]
        target = _in_site((folder / name).resolve().relative_to(ROOT.resolve()).as_posix())
        return (
            f"[{link[1]}]({posixpath.relpath(target, in_site or '.')}{mark}{anchor})" if target else link[1]
        )

    return _LINK.sub(for_the_site, markdown)


def _in_site(path: str) -> str | None:
    """Where the site has a file of the repository."""
    is_page = path.startswith("docs/") and not path.endswith(".py")
    return path.removeprefix("docs/") if is_page else _FROM_THE_ROOT.get(path)


def _notebook(text: str) -> str:
    """As Markdown, with the outputs that it stores."""
    blocks = []
    for cell in json.loads(text)["cells"]:
        source = "".join(cell["source"])
        blocks.append(f"```python\n{source}\n```" if cell["cell_type"] == "code" else source)
        for shown in (output.get("data", {}) for output in cell.get("outputs", ())):
            if "image/png" in shown:
                blocks.append(
                    f'<img alt="The plot" src="data:image/png;base64,{"".join(shown["image/png"])}">'
                )
            elif html := "".join(shown.get("text/html", "")):
                blocks.append(f'<div class="output">{html}</div>')
    return "\n\n".join(blocks)


def _reference() -> str:
    by_module = public_names(ROOT, [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))])
    for path in sorted(set(undocumented(chain(*by_module.values())))):
        _log.warning(f"{path} is public and has no docstring.")  # which fails the build
    blocks = [
        "# API reference",
        "Units are mm, µT, s and A. The names of the first section are reached as `mm.name` after "
        "`import magmapper as mm`. [Python API](python-api.md) shows them at work.",
    ]
    for module, names in by_module.items():
        blocks += [f"## {module}", *(f"::: {named.canonical_path}" for named in names)]
    return "\n\n".join(blocks)
