import io
import sys

import pytest

import magmapper as mm
from magmapper.acquire.scanning import Scan
from tests.acquire.test_by_hand import write


def test_a_shim_that_is_applied_by_hand_asks_the_operator(cli, tmp_path, monkeypatch):
    def first_round(best, plan, *_, run, **options):
        assert run(Scan(plan)).field_uT[:, 2].tolist() == [100, 200, 300]
        raise mm.Cancelled

    (table := tmp_path / "table.csv").write_text("x_mm,y_mm,z_mm,Bz_uT\n0,0,0,1\n")
    monkeypatch.setattr(mm, "shim", lambda *_, **__: None)  # the fits are slow, and ask nothing
    monkeypatch.setattr(mm, "refine_shim", first_round)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n1\n\n2\n\n3\n"))
    with pytest.raises(mm.Cancelled):
        pytest.fail(cli("shim", table, "--apply", write(tmp_path)).err)
