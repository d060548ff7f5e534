import json
import re

import magpylib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import magmapper as mm
from magmapper.files.tables.writing import write_table
from magmapper.physics.arrays import nodes_of
from tests.analysis.fields import dipole, fitted, formula

MAGNETS = [
    magpylib.magnet.Cuboid((0.25, 0.05, 0), dimension=(0.05, 0.06, 0.04), polarization=(1, 0.2, 0)),
    magpylib.magnet.Cuboid((-0.1, 0, 0.25), dimension=(0.05, 0.05, 0.05), polarization=(0, 1, 0.5)),
]
SHIFT_MM, ROTATION_DEG, SCALE = np.array([2, -1, 2]), np.array([0.6, 0, -0.8]), 1.02
ROUND_COILS = "coils:\n  main: {axis: z, diameter_mm: 400, spacing_mm: 300, turns: 100, current_A: 2}\n"


def designed(points):
    return 1e6 * magpylib.getB(MAGNETS, points / 1e3, sumup=True)


def built(model, shift=SHIFT_MM, rotation=ROTATION_DEG):
    turn = Rotation.from_rotvec(rotation, degrees=True)
    return lambda points: SCALE * turn.apply(model(turn.inv().apply(points - shift)))


def table_at(points):
    return mm.Readings(points, designed(points))


@pytest.fixture(scope="module")
def measured():
    return fitted(built(designed))


@pytest.mark.parametrize(
    "model",
    [
        MAGNETS,
        magpylib.Collection(*[one.copy() for one in MAGNETS]),
        designed,
        table_at(nodes_of([np.linspace(-100, 100, count) for count in (21, 19, 17)])),
    ],
    ids=["list", "collection", "function", "grid"],
)
def test_a_moved_model_is_found_in_any_form(measured, model):
    comparison = mm.compare(measured, model, align=True)
    found = comparison.alignment
    assert found.shift_mm == pytest.approx(SHIFT_MM, abs=0.02)
    assert found.rotation_deg == pytest.approx(ROTATION_DEG, abs=0.005)
    assert found.scale == pytest.approx(SCALE, abs=1e-4)
    assert comparison.agree and not found.open and comparison.rms_uT < 0.2
    assert (found.std_shift_mm < 0.02).all()


def test_without_alignment_or_with_a_fault_they_differ(measured):
    assert mm.compare(measured, MAGNETS).agree is False
    extra = formula(lambda x, y, z: (2e-4 * (x**2 - y**2), -4e-4 * x * y, 0))
    faulty = mm.compare(measured, lambda points: designed(points) + extra(points), align=True)
    largest = max(faulty.residual_harmonics.terms, key=lambda term: term.rms_uT)
    assert faulty.agree is False and (largest.l, largest.m) == (3, 3) and largest.value < 0


def test_a_model_drawn_along_other_axes_and_a_background(measured):
    def sideways(points):
        return np.roll(designed(np.roll(points, -1, axis=1)), 1, axis=1) - np.array([20, 0, 40])

    found = mm.compare(measured, sideways, align=True, background=True)
    assert found.agree and np.linalg.norm(found.alignment.rotation_deg) == pytest.approx(120, abs=1)
    assert np.linalg.norm(found.alignment.background_uT) == pytest.approx(SCALE * 2000**0.5, abs=0.3)


@pytest.mark.parametrize(
    "nodes",
    [nodes_of([np.linspace(-90, 90, 13)] * 3), mm.Sphere((0, 0, 0), 90).surface_points(80)],
    ids=["grid", "mesh"],
)
def test_a_table_about_another_origin(measured, nodes):
    table = mm.Readings(nodes + np.array([0, 0, 500]), designed(nodes))
    found = mm.compare(measured, table, align=True).alignment
    moved = SHIFT_MM - Rotation.from_rotvec(ROTATION_DEG, degrees=True).apply([0, 0, 500])
    assert found.shift_mm == pytest.approx(moved, abs=0.05) and not found.open


def test_a_nearly_uniform_field_is_not_taken_for_its_mirror_image():
    stray = dipole(np.array([300, 200, -150]), np.array([2e8, -1e8, 1e8]))

    def model(points):
        return stray(points) + np.array([10, 0, 1000])

    # This turn takes the mean field to where half a turn about z would.
    found = mm.compare(fitted(built(model, rotation=[0, -1.5, 0])), model, align=True).alignment
    assert found.rotation_deg[:2] == pytest.approx([0, -1.5], abs=0.003)
    # Only the weak stray field shows a turn about the main one.
    assert abs(found.rotation_deg[2]) < 3 * found.std_rotation_deg[2] < 0.5


def test_what_symmetry_leaves_open_is_said_and_not_fitted():
    quadrupole = formula(lambda x, y, z: (2 * y, 2 * x, 0))
    aside = mm.Box((30, 0, 500), (100, 100, 100))
    found = mm.compare(fitted(built(quadrupole, rotation=[0, 0, 1]), aside), quadrupole, align=True)
    assert found.alignment.open == ("shift_z",) and "a shift along z" in " ".join(found.lines())
    printed = found.to_json()
    assert printed["std_shift_mm"][2] is None and printed["rotation_deg"][2] == pytest.approx(1, abs=0.01)
    assert printed["shift_mm"] == pytest.approx([2, -1, 0], abs=0.05)


def test_described_coils_and_tables_at_the_command_line(cli, tmp_path):
    (coils := tmp_path / "coils.yaml").write_text(ROUND_COILS, encoding="utf-8")
    loops = [magpylib.current.Circle((0, 0, z), diameter=0.4, current=200) for z in (-0.15, 0.15)]

    def model(points):
        return 1e6 * magpylib.getB(loops, points / 1e3, sumup=True)

    fitted(built(model, rotation=[1, 0, 0])).save(stored := tmp_path / "map.h5")
    nodes = nodes_of([np.linspace(-90, 90, 13)] * 3)
    write_table(table := tmp_path / "solver.csv", nodes, model(nodes))
    for other in (coils, table):
        printed = json.loads(cli("compare", stored, other, "--align", "--json").out)
        assert printed["shift_mm"] == pytest.approx(SHIFT_MM, abs=0.05) and printed["agree"] is True
        assert printed["rotation_deg"] == pytest.approx([1, 0, 0], abs=0.02)
        assert printed["scale"] == pytest.approx(SCALE, abs=1e-4) and printed["open"] == ["rotation_z"]
    picture = tmp_path / "residual.svg"
    halved = cli("compare", stored, coils, "--align", "--currents-A", "main=1", "--picture", picture)
    assert float(re.search(r"Scale +(\S+)", halved.out)[1]) == pytest.approx(2 * SCALE, abs=2e-4)
    assert "Map − aligned model" in picture.read_text(encoding="utf-8")
    assert "no geometry for coil x" in cli("compare", stored, coils, "--currents-A", "x=1").err
    assert "--align" in cli("compare", stored, coils, "--background").err


def test_a_changed_gradient_is_seen_beneath_a_doubt_about_the_tilt():
    earth, steel = np.array([20, 3, -45]), dipole(np.array([500, -600, 450]), np.array([3e9, 2e9, -4e9]))
    points = nodes_of([np.array([-80.0, 0, 80])] * 3)
    points, rng = points[points.any(axis=1)], np.random.default_rng(0)

    def room(growth):
        central = steel(np.zeros((1, 3)))
        field = earth + central + growth * (steel(points) - central)
        return mm.reconstruct(mm.Readings(points, field + rng.normal(0, 0.03, field.shape)))

    before = room(1)
    same, changed = mm.compare(before, room(1)), mm.compare(before, room(1.2))
    assert same.agree is True and changed.agree is False
    assert "gradient part" in changed.verdict and changed.parts[0].sigmas < 2


@pytest.mark.parametrize(
    ("model", "cause"),
    [("model.txt", "load_model"), (lambda points: points[:, 0], "shape"), (np.zeros_like, "no field")],
)
def test_what_is_no_model_is_refused(measured, model, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.compare(measured, model, align=True)
