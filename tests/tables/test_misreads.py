"""Habits of real files that could be read wrongly in silence. Each gives the right value or a question."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.files.tables.options import OptionNeeded
from magmapper.physics.labels.names import parse_name
from tests.tables.samples import FIELD, HEADER, ROWS, assert_clean, text, with_column, with_line

BARE = [*HEADER[:3], "Bx", "By", "Bz"]
PREFIXES = {
    1: [""],
    1e3: ["k", "kilo"],
    1e-2: ["c", "centi"],
    1e-3: ["m", "milli"],
    1e-6: [
        "u",
        "µ",
        "μ",
        "mu",
        "micro",
        "mikro",
        r"\mu",
        r"$\mu$",
        "?",
        "_",
        "Âµ",
        "æ",
        "10^-6",
        "1e-6",
        "10⁻⁶",
    ],
    1e-9: ["n", "nano"],
    1e-12: ["p", "pico"],
    0.1: ["deci", "tenths", "0.1"],
}
BASES = {
    "Bx": {1e6: ["T", "tesla", "Teslas"], 100: ["G", "Gs", "gauss"]},
    "x": {1e3: ["m", "metre", "meters"]},
}
SHAPES = [
    "{}_{}",
    "{} {}",
    "{} ({})",
    "{}({})",
    "{} [{}]",
    "{}/{}",
    "{} / {}",
    "{} in {}",
    "{}.{}",
    "{}_{}_",
    "{}-{}",
]


def test_no_spelling_of_a_unit_is_read_at_the_wrong_scale():
    rng, understood = random.Random(0), 0
    for _ in range(6000):
        quantity = rng.choice(list(BASES))
        (factor, prefixes), (size, words) = (
            rng.choice(list(one.items())) for one in (PREFIXES, BASES[quantity])
        )
        prefix = rng.choice(prefixes)
        unit = prefix + rng.choice(["", "", " ", "-", "_", "."] if prefix else [""]) + rng.choice(words)
        name = rng.choice([str, str.upper, str.lower, str.title])(rng.choice(SHAPES).format(quantity, unit))
        parsed = parse_name(name)
        if parsed.quantity and parsed.unit:
            assert (parsed.quantity, parsed.sign * parsed.unit.size) == (
                quantity,
                pytest.approx(factor * size),
            ), name
            understood += 1
    assert understood > 2500


@pytest.mark.parametrize(
    "name",
    [
        *(
            "Bx__T_",
            "Bx..T.",
            "Bx ( T)",
            "Bx_foo_T",
            "Bx micro (T)",
            "Bx (T) x 1e6",
            "Bx (mT x 10)",
            "Bx_T_per_A",
        ),
        *(
            "Bx (mT/A)",
            "Bx_tenths_mT",
            "Bx (uT) (scaled)",
            "mf.Bx/2 (T)",
            "2*mf.Bx (T)",
            "Bx (10e-6 T)",
            "Bx (counts)",
        ),
    ],
)
def test_text_beside_a_unit_means_asking(saved, name):
    path = saved("Field in mT\n" + text().replace("Bx_uT", name))
    with pytest.raises(OptionNeeded):
        read(path)
    assert_clean(read(path, columns="Bx[uT]=4"))


@pytest.mark.parametrize(
    ("title", "size"),
    [
        ("Field in T x 1e-6", 1),
        ("Bore map, magnetic field in micro-tesla.", 1),
        ("Field unit: 10^-4 T", 100),
        ("B [mG]", 0.1),
        ("Background field (uT): 48", None),
        ("Field (uT),48", None),
        ("Earth's field in uT", None),
        ("Field in T, scaled by 1e6", None),
        ("Field in T\nScale factor: 1e-6", None),
        ("Field in mT per ampere", None),
        ("Field in G x 1e-3", None),
        ("Field in T\nField in counts", None),
    ],
)
def test_a_title_gives_a_unit_only_if_all_of_it_is_understood(saved, title, size):
    path = saved(f"{title}\n{text(',', BARE)}")
    if size is None:
        with pytest.raises(OptionNeeded, match="no clear field unit"):
            read(path)
    else:
        np.testing.assert_allclose(read(path).field_uT, size * FIELD)


@pytest.mark.parametrize("name", ["-mf.Bz (uT)", "−Bz_uT", "minus_Bz_uT"])
def test_a_name_has_a_sign(saved, cli, name):
    path = saved(text().replace("Bz_uT", name))
    np.testing.assert_array_equal(read(path).field_uT, FIELD * [1, 1, -1])
    assert f"Bz = −“{name}” in µT" in cli("info", path).out


@pytest.mark.parametrize(
    "content",
    [
        with_column("point", "12345", first=True) + "Average,0,0,0,20,5,-45\nStd. dev.,1,1,1,1,1,1\n",
        with_column("point", "abcde", first=True) + "\nMean:,0,0,0,20,5,-45\n",
        with_line(3, "MAX,,,20,5,-45"),
        text(" ") + "Total 0 0 0 20 5 -45\n",
    ],
)
def test_a_summary_is_no_reading(saved, content):
    assert_clean(readings := read(saved(content)))
    assert "is no reading" in readings.context.notes[-1]


def test_a_word_on_every_row_or_in_a_remark_is_no_summary(saved):
    assert_clean(read(saved(with_column("statistic", ["mean"] * 5, first=True))))
    assert_clean(read(saved(with_column("remark", ["", "max", "", "", ""]))))


@pytest.mark.parametrize("name", ["dBx_uT", "ΔBx (uT)", "dBx"])
def test_what_may_be_an_error_is_named(saved, name):
    assert (
        f"Not used: {name}. If they are standard errors"
        in read(saved(with_column(name, "11111"))).context.notes[0]
    )


@pytest.mark.parametrize("separator", ";\t")
def test_a_comma_before_three_digits_is_asked_about_unless_the_file_settles_it(saved, separator):
    rows = [["1", "2", "3", "1,508", "5", "6"]] * 150
    with pytest.raises(OptionNeeded, match="1,508 may have three decimals"):
        read(saved(text(separator, rows=rows)))
    assert read(saved(text(separator, rows=[*rows, ["0,5", *"23456"]]))).field_uT[0, 0] == 1.508


def test_a_windows_character_far_down_a_file(saved):
    content = text(",", [*HEADER, "note"], [[*row, ""] for row in ROWS] * 600) + "1,2,3,4,5,6,20 °C\n"
    assert len(read(saved(content, encoding="cp1252"))) == 3001


def clocked(cells, name="time"):
    return text(",", [*HEADER, name], [[*ROWS[n % 5], cell] for n, cell in enumerate(cells)])


def moments(start, form, count=40, step_s=90):
    first = datetime.fromisoformat(start)
    return [(first + timedelta(seconds=step_s * n)).strftime(form) for n in range(count)]


def autumn(form, summer="", winter=""):
    return moments("2026-10-25 02:30", form + summer, 20) + moments("2026-10-25 02:00", form + winter, 20)


@pytest.mark.parametrize(
    ("cells", "step_s"),
    [
        (moments("2027-03-05 12:40", "%M:%S.0", step_s=700), 700),
        (moments("2027-03-05 12:40", "%M:%S"), 90),
        (moments("2027-03-05 23:40", "%H:%M", step_s=120), 120),
        (autumn("%d.%m.%Y %H:%M:%S", " CEST", " CET"), 90),
        (autumn("%a %b %d %H:%M:%S", " EDT 2026", " EST 2026"), 90),
        (moments("2026-03-05 23:40", "%y-%m-%d %H:%M:%S"), 90),
        (moments("2026-03-25 23:40", "%d-%m-%y %H:%M:%S"), 90),
        (moments("2026-03-05 23:40", "%y.%m.%d %H:%M:%S"), 90),
        (moments("2026-12-31 23:40", "%y/%m/%d %H:%M:%S"), 90),
        (moments("2026-03-05 23:40", "%Y-%m-%d %H:%M:%S IST"), 90),
        (moments("2026-03-05 23:40", "%Y-%m-%d %H:%M:%S Europe/Berlin"), 90),
        (moments("2026-03-05 23:40", "%H:%M:%S")[::-1][-10:], -90),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_clock_with_one_reading_is_repaired(saved, cells, step_s):
    np.testing.assert_allclose(np.diff(read(saved(clocked(cells))).t_s), step_s)


@pytest.mark.parametrize(
    ("cells", "step_s"),
    [
        (moments("2027-03-05 12:40", "%I:%M:%S"), 90),
        (moments("2027-03-05 10:00", "%I:%M:%S", step_s=3000), 3000),
        (moments("2027-03-05 10:00", "%Y-%m-%d %I:%M:%S", step_s=5000), 5000),
        (moments("2027-03-05 23:40", "%Y-%m-%d %I:%M:%S", step_s=200), 200),
        (autumn("%Y-%m-%d %H:%M:%S"), 90),
        (autumn("%H:%M:%S"), 90),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_the_likeliest_cause_of_a_step_back_is_offered_first(saved, cells, step_s):
    with pytest.raises(OptionNeeded) as raised:
        read(path := saved(clocked(cells)))
    np.testing.assert_allclose(np.diff(read(path, **raised.value.remedies[0]).t_s), step_s)


@pytest.mark.parametrize(
    ("cells", "name", "answer", "last_s"),
    [
        ([*map(str, range(9)), *map(str, range(9))], "t_s", "restarted", 17),
        (["16:00:00", "17:00:00", "09:00:00", "10:00:00"], "time", "24-hour", 18 * 3600),
        (["0:00", "0:45", "1:30"], "time", "minutes", 90),
        (
            moments("2027-03-05 14:30", "%F %T", 20) + moments("2027-03-05 14:01", "%F %T", 30),
            "time",
            "as-written",
            870,
        ),
        (
            ["2027-03-05 12:00:00", "2027-03-05 12:00:09", "2028-03-05 12:00:00"],
            "time",
            "as-written",
            366 * 86400,
        ),
    ],
)
def test_a_clock_with_several_readings_is_questioned(saved, cells, name, answer, last_s):
    path = saved(clocked(cells, name))
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    assert answer in raised.value.questions[0].choices
    t_s = read(path, clock=answer).t_s
    assert t_s[-1] - t_s[0] == last_s


@pytest.mark.parametrize("form", ["%F %T", "%T"])
def test_rows_in_another_order_keep_their_times(saved, form):
    order = np.random.default_rng(0).permutation(40)
    t_s = read(saved(clocked(np.array(moments("2027-03-05 09:00", form))[order]))).t_s
    np.testing.assert_allclose(t_s - t_s.min(), 90 * order)


def test_rows_out_of_order_do_not_hide_a_midnight(saved):
    with pytest.raises(OptionNeeded, match="runs backwards"):
        read(saved(clocked(np.random.default_rng(0).permutation(moments("2027-03-05 23:30", "%T")))))


def test_a_command_says_what_it_took_in_one_line(cli, saved):
    path = saved(text(",", ["x", "y", "z", "Bx (mu T)", "By_uT", "Bz_uT"]))
    first = cli("check", path, "--length-unit=cm", "--axes=y,x,-z", "--json").err.splitlines()[0]
    assert first == (
        "Read table.csv: x, y, z in cm; Bx = “Bx (mu T)”, By, Bz in µT; axes y,x,-z; "
        "|B| 0.399015 to 1.2973 mT."
    )


@pytest.mark.parametrize("path", [None, 3, [], "x" * 400, "a\0b"])
def test_bad_paths_are_bad_input(path):
    with pytest.raises(InputError):
        read(path)
