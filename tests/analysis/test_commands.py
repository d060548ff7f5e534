import json

import pytest

import magmapper as mm
from magmapper.analysis.catalogue import ANALYSES
from tests.analysis.fields import fitted, formula

TRAP = formula(lambda x, y, z: (-1000 * (x - 2), -1000 * y, 2000 * z))
KEYS = {
    "homogeneity": {"rms_ppm", "peak_to_peak_ppm", "std_rms_ppm"},
    "harmonics": {"terms"},
    "beam": {"normal_Tm", "skew_Tm", "std_normal_Tm"},
    "zero": {"position_mm", "std_position_mm"},
}


@pytest.fixture(scope="module", params=["bayes", "multipole"])
def map_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("analysis") / "map.h5"
    fitted(TRAP, noise_uT=5, count=40, method=request.param).save(path)
    return path


@pytest.mark.parametrize("name", KEYS)
def test_each_analysis_prints_its_tables_or_json(cli, map_path, name):
    result = ANALYSES[name](mm.load_map(map_path))
    printed = json.loads(cli("analyze", name, map_path, "--json").out)
    assert printed == result.to_json() and printed.keys() >= KEYS[name]
    assert ("±" in cli("analyze", name, map_path).out) == mm.load_map(map_path).has_std
    for table in result.tables("gauss"):
        assert {len(row) for row in table.rows} == {len(table.columns)}
    for curve in result.curves():
        assert all(values.shape == curve.x.shape for values, _ in curve.series.values())


def test_options_reach_the_analysis(cli, map_path):
    def analyze(*words):
        return json.loads(cli("analyze", words[0], map_path, *words[1:], "--json").out)

    term = analyze("harmonics", "--convention", "nedm", "--center-mm", 2, 0, 0)["terms"][5]
    assert (term["l"], term["m"], term["value"]) == (1, 0, pytest.approx(2000, abs=0.1))
    beam = analyze("beam", "--radius-mm", 10, "--axis", "y", "--range-mm", -50, 50)
    assert beam["skew_Tm"][1] == pytest.approx(1.5e-3, rel=1e-3) and len(beam["normal_Tm"]) >= 10
    even = analyze("homogeneity", "--region", "r=10,z=50", "--component", "z")
    assert even["peak_to_peak_ppm"] == pytest.approx(4e5, rel=1e-3)
    assert "Gradient there (kG/m)" in cli("analyze", "zero", map_path, "--unit", "gauss", "--verbose").out
    assert "Along the axis" in cli("analyze", "beam", map_path, "--profile").out
    refused = cli("analyze", "beam", map_path, "--radius-mm", 90)
    assert refused.status == 2 and "--radius-mm=80" in refused.err
    assert cli("analyze", "zero", map_path, "--unit", "furlong").status == 2
