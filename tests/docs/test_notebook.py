"""The example notebook runs in a real kernel. `jupyter execute --inplace` renews its stored outputs."""

import os

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from tests.docs.pages import ROOT

CHECK = """
true_uT = 1e6 * magnets.getB(np.c_[0 * grid.z, 0 * grid.z, grid.z] / 1000)[:, 2]
print(float(abs(grid.Bz_uT.sel(x=0, y=0) - true_uT).max()))
"""
SLOW_WORK = """
import time
from magmapper.progress import each

for _ in each(range(4), "<Counting>"):
    time.sleep(0.25)
"""


class Watching(NotebookClient):
    """A bar is cleared at its end, so it is seen only in the kernel's messages."""

    def process_message(self, msg, cell, cell_index):
        cell.metadata.setdefault("seen", []).append(msg["content"].get("data", {}).get("text/html", ""))
        return super().process_message(msg, cell, cell_index)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    notebook.cells += map(nbformat.v4.new_code_cell, (CHECK, SLOW_WORK))
    folder = str(tmp_path_factory.mktemp("notebook"))
    environment = os.environ | {"IPYTHONDIR": folder, "PYTHONPATH": str(ROOT)}
    environment.pop("MPLBACKEND", None)
    Watching(notebook).execute(cwd=folder, env=environment)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_map_is_right_and_each_figure_is_shown_once(cells):
    assert float(cells[-2].outputs[0].text) < 10
    figures = [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in cells]
    np.testing.assert_array_equal(figures, [".plot(" in cell.source for cell in cells])
    assert not [output for cell in cells for output in cell.outputs if output.get("name") == "stderr"]


def test_long_work_shows_a_bar_and_clears_it(cells):
    assert '<progress value="0.750"></progress> &lt;Counting&gt;' in cells[-1].metadata.seen
    assert [output.data["text/html"] for output in cells[-1].outputs] == [""]
