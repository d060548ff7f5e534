"""All that a file leaves open is asked at once: in Python, a script and a terminal."""

import gzip
import io
import re
import shlex

import numpy as np
import pytest

import magmapper as mm
from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.files.tables.answers import save_answers
from magmapper.files.tables.options import OptionNeeded, load_answers
from magmapper.files.tables.questions import answered
from tests.tables.samples import HEADER, csv, cube, magnet

NODES, OWN = cube(), ",".join(HEADER)
FIELD, COUNT = magnet(NODES), np.arange(64)
PLANE, BZ = NODES[::4, :2], FIELD[::4, 2]
POLAR = np.stack(np.meshgrid([5, 10, 15], np.arange(0, 360, 60), [0, 5]), -1).reshape(-1, 3)
OPEN = {
    "no units": csv("x,y,z,Bx,By,Bz,t", NODES, FIELD, COUNT),
    "no names": csv(None, NODES, FIELD),
    "one nameless component": csv(None, NODES, FIELD[:, 2]),
    "odd names": csv("Weg_mm,Winkel_deg,Feld_mT", POLAR[:, :2], POLAR[:, 0] + 1),
    "odd component": csv(OWN.replace("By_uT", "ch2 (uT)"), NODES, FIELD),
    "vague field": csv("x_mm,y_mm,z_mm,value", NODES, FIELD[:, 2]),
    "signed magnitude": csv("x_mm,y_mm,z_mm,B_uT", NODES, FIELD[:, 0] - 20),
    "twins": csv(f"{OWN},Bx (G),x (cm)", NODES, FIELD, FIELD[:, 0] / 100, NODES[:, 0] / 10),
    "wrong magnitude": csv(f"{OWN},B_G", NODES, FIELD, np.linalg.norm(FIELD, axis=1)),
    "plane": csv("x_mm,y_mm,Bz_uT,height", PLANE, BZ, 0 * BZ),
    "moves": csv("dx,dy,dz,Bx_uT,By_uT,Bz_uT", NODES, FIELD),
    "azimuth": csv("r_mm,arm (deg),z_mm,Bz_uT", POLAR, POLAR[:, 0]),
    "angles": csv("r_mm,theta_deg,phi_deg,B_uT", POLAR, POLAR[:, 0]),
    "too strong": csv(OWN.replace("uT", "T"), NODES, FIELD),
    "bad cell": csv(OWN, NODES, FIELD).replace("20.0", "lost", 1),
    "bad time": csv(f"{OWN},time", NODES, FIELD, ["noon", *(f"12:{n // 2:02}:00" for n in range(63))]),
    "clock": csv(f"{OWN},t_s", NODES, FIELD, COUNT % 40),
    "dates": csv(
        f"{OWN},date,time", NODES, FIELD, [f"0{3 + n // 40}/04/2027" for n in COUNT], ["12:00:00"] * 64
    ),
    "decimal": "x;y;z;Bx;By;Bz\n0;0;9;1,234;2;3\n",
    "reference": csv(f"{OWN},Bz_ref_uT", NODES, FIELD, FIELD[:, 2]),
    "ramp": csv("a,b,c,d,e,f,I_a_A", NODES, FIELD, np.linspace(1, 2, 64)),
}


def outcome(path, options):
    try:
        read(path, **options)
    except InputError as error:
        return error
    return None


@pytest.mark.parametrize("name", OPEN)
def test_every_remedy_gets_further_and_one_gets_to_the_end(saved, name):
    path, pending, ends = saved(OPEN[name]), [{}], 0
    if name == "ramp":
        pending = [{"columns": "a,b,c,d,e,f", "length_unit": "mm", "field_unit": "uT"}]
    assert outcome(path, pending[0])
    while pending and not ends:
        error = outcome(path, options := pending.pop())
        ways = [options | dict(one) for one in error.remedies if None not in one.values()]
        questions = getattr(error, "questions", ())
        ways += [
            answered(options, [(one, choice)])
            for one in questions
            if not one.subject
            for choice in one.choices
        ]
        if roles := [one for one in questions if one.subject]:
            typed = ("r", "phi", "Bz") if name == "odd names" else ("x", "y", "z", "Bz", "Bx", "By")
            answers = [(one, one.completed(role)) for one, role in zip(roles, typed, strict=False)]
            ways = [answered(options | {"fixed_mm": "z=0"}, answers)]
        for way in reversed(ways):
            after = outcome(path, way)
            assert after is None or (after.remedies and after.message != error.message), (way, after)
            pending.append(way)
            ends += after is None
    assert ends


def test_questions_that_hide_behind_others_come_with_them(saved):
    rows = "".join(f"0;0;{n};1,234;2;{'lost' if n == 3 else 3};{n % 5}\n" for n in range(9))
    with pytest.raises(OptionNeeded) as raised:
        read(saved(gzip.compress(f"x;y;z;Bx;By;Bz;t\n{rows}".encode()), "log.csv.gz"))
    assert set(raised.value.options) >= {
        "decimal",
        "length_unit",
        "field_unit",
        "time_unit",
        "clock",
        "skip_bad_rows",
    }
    assert raised.value.preview.ranges[:3] == ("always 0", "always 0", "0 to 8")


def test_no_order_of_nameless_columns_is_suggested_and_faults_come_in_the_same_round(saved):
    error = outcome(saved(csv(None, NODES, FIELD) + "1,2,3\n"), {})
    assert not any(one.get("columns") for one in error.remedies)
    assert {"columns", "length_unit", "field_unit", "skip_bad_rows"} <= set(error.options)


def test_a_column_chosen_amiss_can_be_chosen_again(saved):
    error = outcome(path := saved(csv("x_mm,y_mm,z_mm,hall_uT", NODES, -FIELD[:, 2])), {"columns": "B=4"})
    np.testing.assert_allclose(read(path, **error.remedies[2]).field_uT[:, 2], -FIELD[:, 2], rtol=1e-15)


def printed_command(output):
    return re.findall(r"(?m)^  magmapper (.*)", output)[-1]


def test_a_script_gets_one_command_with_every_gap(cli, saved):
    path = saved(csv("Weg,Winkel_deg,Feld", POLAR[:, :2], POLAR[:, 0] + 1), "my log.csv")
    told = cli("info", path, "--json", "--region", "x=-99:")
    assert (told.status, told.out) == (2, "") and "0 to 300" in told.err
    command = printed_command(told.err)
    answers = {"length-unit=": "mm", "field-unit=": "G", "fixed-mm=": "z=2"}
    for before, answer in [*answers.items(), *(("", role) for role in ("r", "phi", "Bz"))]:
        command = command.replace(f"{before}?", before + answer, 1)
    done = cli(*shlex.split(command))
    assert done.status == 0 and '"points": 36' in done.out and "--region" in command


@pytest.fixture
def terminal(cli, monkeypatch):
    def run(typed, *arguments):
        monkeypatch.setattr("magmapper.cli.answering.is_terminal", lambda: True)
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in typed)))
        return cli(*arguments)

    return run


def test_a_terminal_asks_goes_through_the_axis_check_and_prints_the_command(terminal, saved, tmp_path):
    path = saved(csv(None, NODES / 10, FIELD[:, [1, 0, 2]] / 100))
    output, kept = tmp_path / "map.h5", tmp_path / "lab.yaml"
    told = terminal(
        ["x,y,z,Bx,By,Bz", "cm", "G", "1"],
        "reconstruct",
        path,
        "--method",
        "multipole",
        "-o",
        output,
        "--save-answers",
        kept,
    )
    assert told.status == 0
    np.testing.assert_allclose(mm.load_map(output).readings.field_uT, FIELD)
    assert set(shlex.split(printed_command(told.err))) >= {
        "--axes=y,x,z",
        "--field-unit=G",
        "--method=multipole",
        str(path),
    }
    other = saved(csv(None, NODES[:9] / 10, FIELD[:9, [1, 0, 2]] / 100), "next.csv")
    np.testing.assert_allclose(read(other, answers=kept).field_uT, FIELD[:9])
    assert terminal([], "info", other, "--answers", kept).status == 0


def test_a_terminal_takes_a_slip_and_stops_when_nothing_is_answered(terminal, saved):
    path = saved(csv("x,y,Bz_uT", PLANE, BZ))
    told = terminal(["5", "furlong", "5", "in"], "info", path)
    assert told.status == 0 and {"--fixed-mm=z=5", "--length-unit=in"} <= set(
        shlex.split(printed_command(told.err))
    )
    assert terminal([], "info", path).status == 2


def test_saved_answers_yield_to_options_and_to_no_other_file(saved, tmp_path):
    save_answers(kept := tmp_path / "lab.yaml", {"field_unit": "G", "length_unit": "cm", "leave_out": "4"})
    assert load_answers(kept) == {"field_unit": "G", "length_unit": "cm"}
    readings = read(saved(csv("x,y,z,Bx,By,Bz", NODES, FIELD)), answers=kept, field_unit="uT")
    assert readings.context.source["options"] == {"field_unit": "uT", "length_unit": "cm"}
    with pytest.raises(InputError, match="contradicts"):
        read(saved(csv(OWN, NODES, FIELD)), answers=kept)
    plan = saved("name: plan\n", "plan.yaml")
    for misuse in (lambda: save_answers(plan, {}), lambda: load_answers(plan)):
        with pytest.raises(InputError, match="saved answers"):
            misuse()
    assert plan.read_text() == "name: plan\n"
