from types import SimpleNamespace

import pytest

from magmapper.files.tables.formats import nested


@pytest.fixture(autouse=True)
def matlab_in_this_process(monkeypatch):
    """A process for each read is slow. The test of a damaged file undoes this."""

    def run(command, **_):
        try:
            nested.convert(*map(str, command[-2:]))
        except ValueError:
            return SimpleNamespace(returncode=1)
        return SimpleNamespace(returncode=0)

    monkeypatch.setattr("magmapper.files.tables.formats.array_files.subprocess", SimpleNamespace(run=run))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return save
