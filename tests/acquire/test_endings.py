"""What is asked of a scan just as a pass, or the run, ends."""

import pytest

from magmapper.acquire import events
from magmapper.acquire.faults import Stopped
from magmapper.acquire.rig import open_rig
from magmapper.acquire.scanning import Scan, scan
from magmapper.errors import InputError
from magmapper.files.scan_file import read_record
from magmapper.progress import Cancelled, on_progress
from tests.harness.scans import write_plan

TWO_SETTINGS = {"points": [[0, 0, 0], [20, 0, 0]], "field": [{"name": "off"}, {"currents_A": {"x": 0.1}}]}


def test_during_the_last_ramp_a_note_is_stored_and_a_retake_refused(tmp_path, monkeypatch):
    plan, seen = write_plan(tmp_path), []
    with open_rig(tmp_path / "rig.yaml") as rig, monkeypatch.context() as patch:
        job, make_safe = Scan(plan, rig=rig), rig.make_safe

        def ramp_down():
            make_safe()
            job.note("The door opened.")
            with pytest.raises(InputError, match="Retake points with a new one"):
                job.retake([1])

        def listen(event):
            seen.append(event)
            if isinstance(event, events.Finished):
                with pytest.raises(InputError, match="Too late"):
                    job.note("Too late")

        patch.setattr(rig, "make_safe", ramp_down)
        job.run(listen)
    assert [text for _, text in read_record(job.output).log][-2:] == ["The door opened.", "Ended."]
    assert seen[-2].text == "The door opened."


def test_a_retake_that_a_stop_overtakes_is_made_on_resuming(tmp_path):
    job = Scan(plan := write_plan(tmp_path))

    def listen(event):
        if isinstance(event, events.Measured) and event.progress.done == 2:
            job.retake([event.step.point])
            job.abort()

    with pytest.raises(Stopped):
        job.run(listen)
    scan(plan, resume=True)
    points = read_record(job.output).dwells["point"].tolist()
    assert points.count(points[1]) == 2


@pytest.mark.parametrize("way", ["pause", "abort"])
@pytest.mark.parametrize(("one_pass", "dwells"), [(False, 2), (False, 5), (True, 4), (True, 5)])
def test_a_break_after_a_passs_last_point_keeps_its_closing_visit(tmp_path, way, one_pass, dwells):
    plan = write_plan(tmp_path, one_pass=one_pass, **TWO_SETTINGS)
    job = Scan(plan)

    def listen(event):
        if isinstance(event, events.Measured) and len(job.record.dwells) == dwells:
            getattr(job, way)()
        elif isinstance(event, events.Paused):
            job.resume()

    if way == "abort":
        with pytest.raises(Stopped):
            job.run(listen)
        scan(plan, resume=True)
    else:
        job.run(listen)
    made = read_record(job.output).dwells[["point", "setting"]].tolist()
    assert made == [(step.point, step.setting) for step in job.prepared.steps]
    assert not len(Scan(plan, resume=True).agenda)


def test_whoever_follows_a_scans_progress_can_cancel_it(tmp_path):
    def cancel_halfway(now):
        if now.stages == ("Scanning",) and now.share >= 0.5:
            raise Cancelled

    with on_progress(cancel_halfway), pytest.raises(Cancelled):
        scan(write_plan(tmp_path))
    record = read_record(tmp_path / "plan.h5")
    assert (record.header["status"], record.points_measured()) == ("stopped", 3)
