import csv
import json
from dataclasses import replace
from functools import partial

import magpylib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import magmapper as mm
from magmapper.analysis.slot_pieces import Piece
from magmapper.files.slots import Slots, load_slots
from magmapper.report.rings import rings_figures
from tests.analysis.fields import Exact, dipole, fitted, formula

BALL = mm.Sphere((0, 0, 0), 25)
RIM = BALL.surface_points(1500)
RINGS = "radius=55,count=16,z=-40:40:5,moment=0.012,along=radial"
SLOTS = load_slots(RINGS)
BORE = formula(lambda x, y, z: (5e4 + 0.1 * (x**2 - z**2) + 3 * y, 3 * x + z, y - 0.2 * x * z))
MAGNET = Exact(BORE, BALL, (formula(lambda x, y, z: (0.01 * z, 0, 0.01 * x)),))


def with_pieces(moments, at=SLOTS.positions_mm):
    pieces = [dipole(place, 1e8 * own) for place, own in zip(at, moments, strict=True) if own.any()]
    return lambda points: BORE(points) + sum(one(points) for one in pieces)


def ppm(field):
    strengths = np.linalg.norm(field(RIM), axis=1)
    return 1e6 * np.ptp(strengths) / strengths.mean()


def built(moments, rng):
    turns = Rotation.from_rotvec(rng.normal(0, 1, moments.shape), degrees=True)
    return turns.apply(moments) * rng.normal(1, 0.01, (len(moments), 1))


@pytest.fixture(autouse=True)
def _few_points(monkeypatch):
    monkeypatch.setattr("magmapper.analysis.slot_shim._SEARCH_POINTS", 250)
    monkeypatch.setattr("magmapper.analysis.slot_shim._JUDGING_POINTS", 1200)


def test_the_prediction_holds_for_perfect_and_for_real_pieces():
    shim, rng = mm.shim_slots(MAGNET, RINGS), np.random.default_rng(1)
    assert shim.before_ppm == pytest.approx(ppm(BORE), rel=0.01)
    assert shim.after_ppm == pytest.approx(ppm(with_pieces(shim.moments_Am2)), rel=0.03)
    assert shim.after_ppm < shim.before_ppm / 5 and set(shim.states()["state"]) == {-1, 0, 1}
    assert shim.after.field(RIM) == pytest.approx(with_pieces(shim.moments_Am2)(RIM))
    units = np.array([dipole(at, 1e8 * axis)(RIM) for at in SLOTS.positions_mm for axis in np.eye(3)])
    added = np.tensordot([built(shim.moments_Am2, rng).ravel() for _ in range(400)], units, 1)
    builds = [ppm(lambda at, own=own: BORE(at) + own) for own in added]
    assert np.quantile(builds, [0.025, 0.975]) == pytest.approx(shim.interval_ppm, rel=0.06)
    rough = mm.shim_slots(MAGNET, RINGS, scatter_percent=30, scatter_deg=20)
    assert rough.pieces < shim.pieces and rough.std_after_ppm > 5 * shim.std_after_ppm


def test_the_best_of_a_few_slots_is_found():
    few = Slots(SLOTS.positions_mm[32:48:2], SLOTS.moments_Am2[32:48:2])
    each = np.array(
        [
            with_pieces([own], [at])(RIM) - BORE(RIM)
            for at, own in zip(few.positions_mm, few.moments_Am2, strict=True)
        ]
    )
    every = BORE(RIM)[::3, 0] + (np.array(list(np.ndindex(*[3] * 8))) - 1) @ each[:, ::3, 0]
    shim = mm.shim_slots(MAGNET, few, component="x")
    assert shim.after_ppm < 1.03 * np.min(1e6 * np.ptp(every, axis=1) / every.mean(axis=1))


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"most_pieces": 10}, {-1, 0, 1}),
        ({"states": "0,0.5,1"}, {0, 0.5, 1}),
        ({"states": [-1, 1]}, {-1, 1}),
        ({"turn": "z", "steps": 6}, {0, 1}),
    ],
)
def test_only_what_can_be_built_is_chosen(options, allowed):
    shim = mm.shim_slots(MAGNET, RINGS, **options)
    states = shim.states()
    turns = Rotation.from_rotvec(np.outer(states.get("turn_deg", np.zeros(80)), [0, 0, 1]), degrees=True)
    moments = states["state"][:, None] * turns.apply(SLOTS.moments_Am2.copy())
    assert set(states["state"]) <= allowed and set(states.get("turn_deg", [])) <= set(range(0, 360, 60))
    assert np.count_nonzero(states["state"]) == shim.pieces <= options.get("most_pieces", 80)
    assert ppm(with_pieces(moments)) == pytest.approx(shim.after_ppm, rel=0.03)
    assert shim.after_ppm < shim.before_ppm / 2


def test_a_piece_with_a_shape():
    at, moment, near = np.array([[30.0, 0, 0]]), np.array([[0, 0.5, 0]]), RIM[::50]
    strength_T = 4e-7 * np.pi * 0.5
    bar = magpylib.magnet.Cuboid(
        at[0] / 1e3, dimension=(4e-3, 0.02, 6e-3), polarization=(0, strength_T / 480e-9, 0)
    )
    assert Piece.of("cuboid=4x6x20", 2).fields(at, moment, near)[0] == pytest.approx(
        1e6 * bar.getB(near / 1e3)
    )
    far = Piece.of("cylinder=6x3", 2).fields(at, moment, 20 * near)[0]
    assert far == pytest.approx(dipole(at[0], 1e8 * moment[0])(20 * near), abs=2e-4)
    shim = mm.shim_slots(MAGNET, RINGS, piece="cuboid=3x3x30")
    assert ppm(shim.after.field) == pytest.approx(shim.after_ppm, rel=0.03)
    assert ppm(with_pieces(shim.moments_Am2)) != pytest.approx(shim.after_ppm, rel=0.1)


def test_a_second_round_finds_wrong_pieces_and_changes_little():
    first = mm.shim_slots(MAGNET, RINGS)
    placed, moments = (
        replace(SLOTS, moments_Am2=first.moments_Am2),
        built(first.moments_Am2, np.random.default_rng(2)),
    )

    def second_round(**options):
        field = with_pieces(moments)
        warmer = replace(MAGNET, function=lambda at: field(at) - 2e-3 * BORE(at))
        return mm.shim_slots(warmer, RINGS, placed=placed, **options)

    sound = second_round(before=MAGNET)
    assert not sound.misplaced and sound.changes <= 3
    backwards, missing = np.flatnonzero(moments.any(axis=1))[[9, 20]]
    moments[backwards] *= -1
    moments[missing] = 0
    mended = second_round(before=MAGNET)
    assert [(one.row - 1, one.fault) for one in mended.misplaced] == [
        (backwards, "backwards"),
        (missing, "missing"),
    ]
    assert mended.changes <= 4 and mended.is_changed[backwards] and mended.after_ppm < 1.3 * first.after_ppm
    assert "no piece was checked" in second_round().warnings[0]
    moments = np.roll(moments, 1, axis=1)
    assert any("do not explain" in text for text in second_round(before=MAGNET).warnings)


def test_a_map_of_the_strength_needs_its_direction():
    points = BALL.surface_points(60)
    strengths = np.random.default_rng(0).normal(np.linalg.norm(BORE(points), axis=1), 0.5)
    readings = mm.Readings(points, np.full(points.shape, np.nan), magnitude_uT=strengths)
    fit = partial(mm.reconstruct, readings, self_calibration=False)
    guessed, stated = fit(accept=["unresolved"]), fit(direction="x")
    for analysis in (partial(mm.shim_slots, slots=RINGS), mm.find_dipoles):
        with pytest.raises(mm.InputError, match="direction"):
            analysis(guessed)
    assert ppm(with_pieces(mm.shim_slots(stated, RINGS).moments_Am2)) < ppm(BORE) / 5


def test_the_command_writes_a_placement_and_a_sheet(cli, tmp_path):
    fitted(BORE, BALL, noise_uT=0.5, count=40).save(stored := tmp_path / "map.h5")
    rows = [[f"=A{row}", *own] for row, own in enumerate(np.c_[SLOTS.positions_mm / 10, SLOTS.moments_Am2])]
    lines = ["Name;X (cm);Y (cm);Z (cm);mx (A·m²);my_Am2;MZ_AM2", *(";".join(map(str, row)) for row in rows)]
    (table := tmp_path / "slots.csv").write_text("\r\n".join(lines).replace(".", ","), encoding="utf-8-sig")
    words = "shim", stored, "--slots", table, "--states=-1,0,1", "--region", "r=25", "--json"
    printed = json.loads(cli(*words, "--placement", out := tmp_path / "out.csv").out)
    written = list(csv.DictReader(out.read_text(encoding="utf-8").splitlines()))
    moments = np.array([[float(row[f"m{axis}_Am2"]) for axis in "xyz"] for row in written])
    assert printed["after_ppm"] == pytest.approx(ppm(with_pieces(moments)), abs=3 * printed["std_after_ppm"])
    assert printed["after_ppm"] < printed["before_ppm"] / 5 and written[7]["Name"] == "'=A7"
    assert cli(*words, "--placement", table, "--overwrite").status == 2
    assert cli(*words, "--placed", out, "--placement", out).status == 2
    assert cli(*words, "--hold", "x=1").status == cli("shim", stored, "--steps", 4).status == 2

    shim = mm.shim_slots(MAGNET, RINGS, most_pieces=12)
    arrows = [one for figure in rings_figures(shim) for axes in figure.axes for one in axes.collections[1:]]
    drawn = np.concatenate(
        [np.c_[one.X, one.Y, np.sign(one.U.round(6)), np.sign(one.V.round(6))] for one in arrows]
    )
    wanted = np.c_[shim.positions_mm[:, :2], np.sign(shim.moments_Am2[:, :2].round(9))]
    assert drawn == pytest.approx(wanted[shim.is_changed])
    assert shim.tables()[1].rows == [("0.012", str(shim.pieces), str(shim.pieces))]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"slots": RINGS.replace("55", "20")}, "lies in the sphere"),
        ({"slots": RINGS.replace("moment", "mass")}, "no key 'mass'"),
        ({"slots": RINGS.replace("16", "1000000")}, "1 to 5,000"),
        ({"slots": f"{RINGS};{RINGS}"}, "Two slots"),
        ({"states": "0"}, "multiply"),
        ({"turn": "z"}, "steps"),
        ({"slots": RINGS.replace("radial", "z"), "turn": "z", "steps": 4}, "across the axis"),
        ({"states": "-1,1", "most_pieces": 20}, "80 or more"),
        ({"piece": "cube"}, "cube=6"),
        ({"placed": RINGS.replace("55", "56")}, "not at any"),
        ({"before": MAGNET}, "second round"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.shim_slots(MAGNET, **{"slots": RINGS} | options)
