"""Keeping a scan: each dwell goes to the journal at once, and the scan file is published at the end."""

import glob
import shutil
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire.events import Status
from magmapper.acquire.plans.preparation import PreparedScan
from magmapper.acquire.plans.steps import Step
from magmapper.acquire.running.dwelling import Dwell
from magmapper.acquire.running.sampling import sample_count
from magmapper.acquire.wording import now_text
from magmapper.errors import InputError
from magmapper.files.atomic import CannotStore, require_writable
from magmapper.files.journal import RESERVE_BYTES, Journal, journal_files, journal_path, read_journal_samples
from magmapper.files.scan_file import (
    has_content,
    is_scan,
    read_published,
    read_record,
    read_samples,
    write_scan,
)
from magmapper.files.scan_legs import Leg, joined
from magmapper.files.scan_record import ScanRecord, dwell_dtype, sample_dtype
from magmapper.files.scan_sensors import to_header
from magmapper.physics.readings import ROLES
from magmapper.remedies import Remedy
from magmapper.version import VERSION

BYTES_PER_DWELL = 600
"""Apart from its samples, and with room to spare."""
SWEEP_BYTES_PER_S = 8000
"""For each sensor: twice what its samples and the stage's reports take."""


def new_record(prepared: PreparedScan) -> ScanRecord:
    setup, context = prepared.setup, prepared.context
    header = {
        "name": prepared.source.plan.name,
        "notes": prepared.source.plan.notes,
        "started": now_text(),
        "status": "running",
        "simulated": setup.simulated,
        "software_version": VERSION,
        "plan": prepared.source.document.text,
        "plan_path": prepared.source.path and str(prepared.source.path.absolute()),
        "rig": setup.document.text,
        "instruments": {},
        **to_header(setup.sensors),
        "moves_magnet": setup.config.stage.moves_magnet,
        "volume": context.volume and context.volume.to_dict(),
        "coils": [coil.to_dict() for coil in context.coils],
        "coil_names": list(setup.config.coils),
        "settings": [
            {
                "name": one.name,
                "center_uT": one.center_uT,
                "currents_A": None if one.center_uT else one.currents_A,
            }
            for one in prepared.settings
        ],
        "layout": prepared.layout.to_dict(),
        "points_planned": None if prepared.is_adaptive or prepared.path else len(prepared.layout.points_mm),
        "retakes": {},
        "target": None,
    }
    return ScanRecord(header, np.zeros(0, dwell_dtype(header)))


def check_free(output: Path) -> None:
    """Refuse to start a new scan over anything that is worth keeping."""
    require_writable(output)
    if output.suffix == ".journal":
        raise InputError(f"{output}: names that end in .journal are kept for journals. Choose another.")
    elsewhere = Remedy("use another name", output=None)
    if is_scan(output):
        record = read_record(output)
        if len(record.dwells) or record.losses:
            carry_on = [] if record.header["status"] == "complete" else [Remedy("carry it on", resume=True)]
            raise InputError(
                f"{output} already holds a scan, and scans are never overwritten.",
                remedies=[*carry_on, elsewhere],
            )
    elif has_content(output):
        raise InputError(f"{output} already exists.", remedies=[elsewhere])


def size_bytes(prepared: PreparedScan, dwells: int) -> int:
    """An upper bound for the journal, and so for the scan file."""
    plan, sample = prepared.source.plan, sample_dtype(len(prepared.setup.sensors))
    swept = (
        round(plan.sweep_limit_s * SWEEP_BYTES_PER_S * len(prepared.setup.sensors)) if plan.is_sweep else 0
    )
    return swept + dwells * (
        BYTES_PER_DWELL + 2 * sample.itemsize * sample_count(plan.dwell_s, plan.sample_rate_hz)
    )


def check_space(output: Path, needed_bytes: int) -> None:
    needed_bytes += RESERVE_BYTES
    if (free := shutil.disk_usage(output.parent).free) < needed_bytes:
        raise CannotStore(
            f"{output} needs {needed_bytes / 1e6:.1f} MB, and its disk has {free / 1e6:.1f} MB free. "
            "Make room there."
        )


class Recorder:
    """Only the holder of the scan's lock may make one. Any thread may read `record`."""

    def __init__(self, output: Path, record: ScanRecord) -> None:
        self.record, self._notes = replace(record, losses=(), passed_over_journal=False), list(record.losses)
        self.segment = int(record.dwells["segment"].max(initial=-1)) + 1
        self._output, self._rows = output, record.dwells
        for stem in (output.stem, output.name):  # what a kill left of a file being written
            for draft in output.parent.glob(f".{glob.escape(stem)}.[0-9]*.draft*"):
                draft.unlink(missing_ok=True)
        path = journal_path(output)
        if record.losses:
            self._notes.append(f"The journal, as it was found, is kept as {_keep_copy(output)}.")
        samples: Iterable[np.ndarray] = ()
        if len(record.dwells):
            in_journal = path.exists() and not record.passed_over_journal
            samples = read_journal_samples(path) if in_journal else read_samples(output)
        self._journal = Journal(path, record, samples)

    def begin(self, identities: dict[str, str]) -> list[str]:
        """Mark the scan as running. Returns notes on what was recovered, and on each changed instrument."""
        header = self.record.header
        first_run = {} if header["instruments"] else {"instruments": dict(identities), "started": now_text()}
        self.update(status="running", retakes=header["retakes"], **first_run)
        known = self.record.header["instruments"].values()
        changed = {name: identity for name, identity in identities.items() if identity not in known}
        return [*self._notes, *(f"{name} is now {identity}." for name, identity in changed.items())]

    def update(self, **header: Any) -> None:
        self._journal.write(header=header)
        self.record = replace(self.record, header={**self.record.header, **header})

    def log(self, t_s: float, message: str) -> None:
        self._journal.write(log=[(t_s, message)])
        self.record = replace(self.record, log=(*self.record.log, (t_s, message)))

    def add(
        self, step: Step, dwell: Dwell, set_A: dict[str, float], zero_s: float, *, bad: bool = False
    ) -> None:
        names = self.record.header["coil_names"]
        values = {
            "point": step.point,
            "role": ROLES.index(step.role),
            "setting": step.setting,
            "segment": self.segment,
            "bad": bad,
            "t_s": dwell.t_s - zero_s,
            "commanded_mm": step.position_mm,
            "reported_mm": np.nan if dwell.position_mm is None else dwell.position_mm,
            "set_A": [set_A[name] for name in names],
            "measured_A": [dwell.currents_A.get(name, np.nan) for name in names],
            "mean_counts": dwell.mean_counts,
            "sigma_counts": dwell.sigma_counts,
            "samples": len(dwell.counts),
            "spikes": dwell.spikes.sum(),
            "failed": dwell.failed,
            "T_C": dwell.T_C,
        }
        row = np.zeros(1, self._rows.dtype)
        samples = np.zeros(len(dwell.counts), sample_dtype(len(dwell.sensors)))
        for name, value in values.items():
            row[name] = value
        samples["t_s"] = dwell.sample_t_s - zero_s
        samples["counts"] = dwell.counts
        samples["spike"] = dwell.spikes
        self._journal.write(dwells=[(row, samples)])
        taken = len(self.record.dwells)
        if taken == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros(taken + 1, self._rows.dtype)])
        self._rows[taken] = row[0]
        self.record = replace(self.record, dwells=self._rows[: taken + 1])

    def add_piece(self, piece: Leg) -> None:
        self._journal.write(pieces=[piece])
        self.record = replace(self.record, legs=joined(self.record.legs, [piece]))

    def check_room(self) -> None:
        if self._journal.is_full:
            raise CannotStore(f"The disk that holds {self._output} is full. Make room there.")

    def finish(self, status: Status, t_s: float, *messages: str) -> None:
        """Publish the scan file. If that fails the journal stays, and can be read and resumed."""
        published = False
        try:
            for message in messages:
                self.log(t_s, message)
            self.update(status=status)
            self.check_room()
            if not _continues_file(self.record, self._output):
                raise CannotStore(
                    f"Another file has taken the name {self._output}, and is left as it is. This scan is "
                    f"whole in {self._journal.path}: move that file away, and resume."
                )
            write_scan(self._output, self.record, self._journal.samples())
            published = True
        except CannotStore:
            raise
        except (OSError, RuntimeError) as error:
            raise CannotStore(
                f"Cannot write {self._output}: {getattr(error, 'strerror', None) or error}"
            ) from None
        finally:
            self._journal.close(remove=published)


def _continues_file(record: ScanRecord, output: Path) -> bool:
    try:
        return not has_content(output) or record.continues(read_published(output))
    except InputError:
        return False


def _keep_copy(output: Path) -> Path:
    """Copy a scan's journal to a free name, under which it can be read and resumed."""
    scans = (output.with_stem(f"{output.stem}-recovered-{number}") for number in count(1))
    copy = next(journal_path(scan) for scan in scans if not (scan.exists() or journal_path(scan).exists()))
    for file, name in journal_files(journal_path(output), copy):
        shutil.copyfile(file, name)
    return copy
