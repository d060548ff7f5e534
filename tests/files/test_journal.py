"""A journal belongs to one scan, and says what it has lost."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

import magmapper as mm
from magmapper.acquire import events
from magmapper.files import atomic, journal
from magmapper.files.atomic import CannotStore
from magmapper.files.journal import file_uri
from magmapper.files.scan_file import is_scan, read_record, read_samples
from tests.exports.maps import known_map
from tests.harness.scans import write_plan


def killed(plan, output, *, after, **options):
    """Leave at `output` what a kill after so many points would."""
    (aside := output.parent / "aside").mkdir()

    def copy(event):
        if isinstance(event, events.Measured) and event.progress.done == after:
            for file in output.parent.glob(f"{output.name}*"):
                shutil.copy(file, aside)

    mm.scan(plan, output, on_event=copy, **options)
    output.unlink()
    for file in aside.iterdir():
        file.rename(output.parent / file.name)
    aside.rmdir()
    return len(read_record(output).dwells)


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_plan(tmp_path)


def states_on_the_way(plan, output, **options):
    """Copies of the scan's folder, as a kill before any line of the code that stores it would leave it."""
    states = {}

    def look(frame, event, argument):
        if frame.f_code.co_filename not in (journal.__file__, atomic.__file__):
            return None
        sizes = frozenset((file.name, file.stat().st_size) for file in output.parent.iterdir())
        if sizes not in states:
            states[sizes] = shutil.copytree(output.parent, plan.parent / f"state{len(states)}")
        return look

    before = sys.gettrace()
    sys.settrace(look)
    try:
        mm.scan(plan, output, **options)
    finally:
        sys.settrace(before)
    return [folder / output.name for folder in states.values()]


@pytest.mark.parametrize("resume", [False, True])
def test_no_moment_of_a_kill_passes_for_damage_or_leaves_a_file_behind(tmp_path, resume):
    plan, output = write_plan(tmp_path, points=[[0, 0, 0], [30, 0, 0]]), tmp_path / "live" / "scan.h5"
    output.parent.mkdir()
    dwells = killed(plan, output, after=1) if resume else 0
    states = states_on_the_way(plan, output, resume=resume)
    assert len(states) > 15
    for state in states:
        if resume or is_scan(state):
            record = read_record(state)
            assert not record.losses and len(record.dwells) >= dwells
        assert mm.scan(plan, state, resume=is_scan(state)).rows.max() == 2
        assert list(state.parent.iterdir()) == [state]


def test_a_stale_journal_neither_hides_nor_destroys_a_finished_scan(plan, cli):
    scan = Path("scan.h5")
    dwells = killed(plan, scan, after=3)
    mm.scan(plan, "finished.h5")
    finished = Path("finished.h5").rename(scan).read_bytes()
    readings = mm.read(scan)
    assert readings.context.source["status"] == "complete"
    assert "does not continue" in readings.context.notes[0]
    outcome = cli("scan", plan, "-o", scan, "--resume")
    assert outcome.status == 0 and "does not continue" in outcome.err
    assert scan.read_bytes() == finished
    assert len(mm.read("scan.h5.journal")) == dwells


def test_both_scans_are_kept_when_the_file_needs_the_journals_name(plan):
    dwells = killed(plan, Path("scan.h5"), after=5)
    other = write_plan(plan.parent, {"simulation": {"seed": 7}})
    before = mm.scan(other, "other.h5")
    Path("other.h5").rename("scan.h5")
    after = mm.scan(other, "scan.h5", retake=[2])
    assert np.array_equal(after.field_uT[after.rows == 3], before.field_uT[before.rows == 3])
    assert len(mm.read("scan-recovered-1.h5")) == dwells


def test_a_map_is_not_taken_for_the_scan_of_a_journal(plan, cli):
    killed(plan, Path("scan.h5"), after=3)
    known_map().save("map.h5")
    content = Path("map.h5").rename("scan.h5").read_bytes()
    assert [cli("scan", plan, "-o", "scan.h5", *more).status for more in ([], ["--resume"])] == [2, 2]
    assert cli("scan", plan, "-o", "scan.h5.journal", "--resume").status == 2
    assert Path("scan.h5").read_bytes() == content


def test_a_file_that_takes_the_name_during_the_scan_is_kept(plan):
    def intrude(event):
        Path("scan.h5").write_text("notes")

    with pytest.raises(CannotStore, match="Another file has taken the name"):
        mm.scan(plan, "scan.h5", on_event=intrude)
    assert Path("scan.h5").read_text() == "notes"
    Path("scan.h5").unlink()
    assert mm.scan(plan, "scan.h5", resume=True).context.source["status"] == "complete"


def cut_log(journal):
    log = Path(f"{journal}-wal")
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])


def spoil_log(journal):
    content = bytearray((log := Path(f"{journal}-wal")).read_bytes())
    content[len(content) // 2] ^= 0xFF
    log.write_bytes(content)


def spoil_a_value(journal):
    with closing(sqlite3.connect(journal)) as database:
        [dwell] = database.execute("SELECT dwell FROM dwells WHERE id = 3").fetchone()
    journal.write_bytes(journal.read_bytes().replace(dwell, dwell[:-30] + b"\x55" + dwell[-29:]))


def cut_short(journal):
    with closing(sqlite3.connect(journal)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    journal.write_bytes(journal.read_bytes()[:-4096])


@pytest.mark.parametrize("damage", [cut_log, spoil_log, spoil_a_value, cut_short])
def test_damage_is_counted_and_the_rest_is_carried_on(plan, cli, damage):
    plan, scan = write_plan(plan.parent, dwell_s=10), Path("scan.h5")
    written = killed(plan, scan, after=5)
    intact = {dwell.tobytes() for dwell in read_record(scan).dwells}
    damage(Path("scan.h5.journal"))
    recovered = read_record(scan).dwells
    assert 0 < len(recovered) < written and {dwell.tobytes() for dwell in recovered} < intact
    report = f"{len(recovered)} of its {written} dwells were recovered"
    assert report in cli("info", scan).out and report in mm.read(scan).context.notes[0]
    assert report in cli("scan", plan, "-o", scan, "--resume").err
    record = read_record(scan)
    assert record.points_measured() == 6 and any(report in message for _, message in record.log)
    assert [len(samples) for samples in read_samples(scan)] == record.dwells["samples"].tolist()


def test_a_journal_that_was_copied_alone_says_so(plan):
    killed(plan, Path("scan.h5"), after=5)
    shutil.copy("scan.h5.journal", "copy.h5.journal")
    with pytest.raises(mm.InputError, match="parted from its -wal file"):
        mm.read("copy.h5")


def test_an_unreadable_journal_does_not_hide_the_scan_that_it_was_carrying_on(plan):
    mm.scan(plan, "scan.h5")
    Path("scan.h5.journal").write_bytes(b"\xff" * 8192)
    assert "nothing in it was recovered" in mm.read("scan.h5").context.notes[0]


def test_the_address_of_a_journal_on_a_windows_share(tmp_path):
    assert file_uri(PureWindowsPath(r"\\lab\scans\a b#1.h5")) == "file:////lab/scans/a%20b%231.h5"
    assert file_uri(PureWindowsPath(r"C:\scans\a.h5")) == "file:///C:/scans/a.h5"
