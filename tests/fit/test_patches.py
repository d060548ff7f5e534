"""Dense readings near their sources, fitted in patches, against Magpylib."""

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes.patchwork import Patchwork
from magmapper.physics.arrays import nodes_of, rotation_matrix
from magmapper.physics.differences import central_gradient
from magmapper.physics.fields.bases import UniformAlong
from magmapper.physics.fields.sums import combined
from magmapper.physics.fields.windows import Windowed

NOISE_UT, TILT = 20.0, np.radians([0.5, -0.3, 0.4])
RNG = np.random.default_rng(5)
MAGNETS = [
    magpylib.misc.Dipole((x / 1e3, side * 0.009, z / 1e3), moment=RNG.normal(0, 0.05, 3))
    for side in (1, -1)
    for x, z in zip(RNG.uniform(-6, 6, 24), np.linspace(-120, 120, 24), strict=True)
]
BAR = nodes_of([np.linspace(-3, 3, 3), np.linspace(-3, 3, 3), np.linspace(-120, 120, 121)])
INSIDE = RNG.uniform(-1, 1, (600, 3)) * [2.5, 2.5, 115]


def field_uT(points):
    return 1e6 * magpylib.getB(MAGNETS, points / 1e3, sumup=True)


def rms(values):
    return np.sqrt(np.mean(values**2))


def fitted():
    """By a tilted probe, with one garbled row. One piece is allowed little, to keep the job small."""
    values = np.random.default_rng(0).normal(field_uT(BAR) @ rotation_matrix(TILT).T, NOISE_UT)
    values[500] += 3000
    with pytest.MonkeyPatch.context() as patch:
        for module in ("start", "patch_size"):
            patch.setattr(f"magmapper.fit.bayes.{module}.MOST_DETAILS", 300)
        return mm.reconstruct(mm.Readings(BAR, values))


@pytest.fixture(scope="module")
def field_map():
    return fitted()


def test_patches_follow_the_field_to_below_the_noise_with_honest_errors(field_map):
    assert len(field_map.model.bases) > 1 and all(isinstance(one, Windowed) for one in field_map.model.bases)
    errors = field_map.field(INSIDE) - field_uT(INSIDE)
    assert rms(errors) < 0.7 * NOISE_UT
    assert 0.5 < rms(errors / field_map.std(INSIDE)) < 1.4


def test_patches_share_one_probe_and_name_the_outlier(field_map):
    probe, findings = field_map.summary["probe"], {one["kind"]: one for one in field_map.summary["findings"]}
    np.testing.assert_allclose(probe["tilt_deg"], np.degrees(TILT), atol=0.03)
    assert max(probe["std_tilt_deg"]) < 0.03
    assert set(findings) == {"tilt", "outlier"} and len(findings["outlier"]["rows"]) == 1
    assert field_map.summary["noise_uT"] == pytest.approx(NOISE_UT, rel=0.2)
    assert rms(np.delete(field_map.residuals(), 500, axis=0)) < NOISE_UT


def test_a_long_step_in_the_flaws_is_fitted_again_however_little_it_gains(monkeypatch):
    weigh = Patchwork._weigh

    def far_off(self):
        return {flaw: 20 * own if flaw.name == "tilt" else own for flaw, own in weigh(self).items()}

    monkeypatch.setattr(Patchwork, "_weigh", far_off)
    monkeypatch.setattr("magmapper.fit.bayes.patchwork._WORTH_A_PASS", np.inf)
    assert rms(np.delete(fitted().residuals(), 500, axis=0)) < 2 * NOISE_UT


def test_magnitudes_stay_in_one_piece_since_patches_would_differ_in_direction(monkeypatch):
    monkeypatch.setattr("magmapper.fit.bayes.start._WORTH_PATCHES", 0)
    monkeypatch.setattr("magmapper.fit.bayes.start.MOST_DETAILS", 30)
    monkeypatch.setattr("magmapper.fit.bayes.patch_size.MOST_DETAILS", 30)
    points = BAR[np.abs(BAR[:, 2]) < 60]
    truth = np.linalg.norm(field_uT(points) + np.array([0, 0, 5e5]), axis=1)
    values = np.random.default_rng(0).normal(truth, NOISE_UT)
    field_map = mm.reconstruct(mm.Readings(points, magnitude_uT=values), direction="z")
    assert not any(isinstance(one, Windowed) for one in field_map.model.bases)
    assert rms(np.linalg.norm(field_map.field(points), axis=1) - truth) < NOISE_UT


def test_the_seams_obey_maxwells_equations_within_the_errors_of_the_gradient(field_map):
    line = np.outer(np.linspace(-115, 115, 500), [0, 0, 1]) + np.array([1, 1, 0])
    slopes = central_gradient(field_map.field, line, 1e-3)
    error = rms(slopes - central_gradient(field_uT, line, 1e-3))
    assert 0 < rms(np.trace(slopes, axis1=1, axis2=2)) < 0.3 * error
    assert rms(slopes - slopes.transpose(0, 2, 1)) < 0.3 * error
    assert rms(field_map.gradient(line) - slopes) < 0.3 * error


def test_a_map_in_patches_is_stored_whole_and_takes_many_points(field_map, tmp_path):
    field_map.save(tmp_path / "map.h5")
    loaded, many = mm.load_map(tmp_path / "map.h5"), np.tile(INSIDE, (20, 1))
    np.testing.assert_array_equal(loaded.field(INSIDE), field_map.field(INSIDE))
    np.testing.assert_allclose(loaded.std(many)[: len(INSIDE)], field_map.std(INSIDE))


def test_the_windows_of_boxes_that_fill_space_sum_to_one():
    far = 1e9
    boxes = [((-far,) * 3, (0, far, far)), ((0, -far, -far), (far, 2, far)), ((0, 2, -far), (far,) * 3)]
    bases = [Windowed((UniformAlong((0, 0, 1)),), low, high, 1.5) for low, high in boxes]
    points = np.random.default_rng(0).uniform(-5, 5, (300, 3))
    np.testing.assert_allclose(combined(bases, points, np.ones((3, 1)))[:, 2, 0], 1)
