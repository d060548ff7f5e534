import shutil
from dataclasses import replace

import pytest

import magmapper as mm
from magmapper.files.tables.writing import write_table
from tests.exports.maps import BOX, known_map, truth


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """A table and its map, made from the folder above the one that is now current."""
    (folder := tmp_path / "data").mkdir()
    points = BOX.surface_points(40)
    write_table(folder / "bore.csv", points, truth(points))
    shutil.copy(folder / "bore.csv", tmp_path / "points.csv")
    monkeypatch.chdir(tmp_path)
    replace(known_map(), readings=mm.read("data/bore.csv")).save("data/bore.h5")
    monkeypatch.chdir(folder)
    return folder / "bore.csv"


def test_no_result_replaces_the_table_that_a_map_was_fitted_to(fitted, cli):
    measured = fitted.read_bytes()
    for arguments in (("export", "bore.h5"), ("evaluate", "bore.h5", "../points.csv", "-o")):
        outcome = cli(*arguments, "bore.csv")
        assert outcome.status == 2 and "is also the input" in outcome.err
    with pytest.raises(mm.InputError, match="is also the input"):
        mm.load_map("bore.h5").save("bore.csv")
    assert fitted.read_bytes() == measured
    assert [cli("export", "bore.h5", "grid.csv", "--shape", 3).status for _ in range(2)] == [0, 0]


def test_the_current_folder_as_output_is_refused(fitted, cli):
    outcome = cli("evaluate", "bore.h5", "../points.csv", "-o", ".")
    assert outcome.status == 2 and "it is a folder" in outcome.err
