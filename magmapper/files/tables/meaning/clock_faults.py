"""Times that run backwards or jump by years: carried past the end of the dial, or else questioned.

Rows need not be in the order of time. A table that was sorted by position steps back all over, and is taken
as it is written. A clock's fault shows in a few places, or as a step of one whole turn of the dial.
"""

from dataclasses import dataclass

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.meaning.cells import Cells
from magmapper.files.tables.meaning.dates import DAY_S, YEAR_JUMP_S
from magmapper.files.tables.options import CLOCKS, OptionNeeded, Question, choice
from magmapper.physics.arrays import Array, Indices

HOUR_S = 3600.0
_TURNS_S = {"minutes": HOUR_S, "12-hour": DAY_S / 2, "24-hour": DAY_S, "set-back": HOUR_S}
_REPAIRS = {
    "minutes": "The clock shows minutes and seconds only, and is carried past the hour",
    "12-hour": "The clock shows 12 hours, and is carried past noon or midnight",
    "24-hour": "The clock is carried past midnight",
    "set-back": "The clock was set back by an hour, as in autumn,",
    "restarted": "The restarted clock is carried on, at the usual pace,",
}
_FEW_FAULTS = 3
"""More steps back than this are the order of the rows."""
_SUDDEN = 1000
"""A gap of this many usual steps sets a count of seconds apart from the rest."""


@dataclass(eq=False)
class Stamps:
    """Times as written."""

    clock_s: Array
    """Since midnight or the full hour, or a plain count."""
    midnights_s: Array | None = None
    is_count: bool = False
    has_hours: bool = True
    has_zone: bool = False


def mended(cells: Cells, stamps: Stamps, probe: Indices) -> Array:
    """Seconds on one even clock; zero on the bad rows."""
    given = cells.options.clock
    if given is not None and given not in CLOCKS:
        raise InputError(f"The clock must be one of {', '.join(CLOCKS)}; not {given}.")
    # Each probe's rows may follow another's, or take turns with them.
    rows = np.flatnonzero(~cells.bad)
    rows = rows[np.argsort(probe[rows], kind="stable")]
    series = _Series(stamps, rows, np.diff(probe[rows], prepend=-1) != 0)
    kind = given or _diagnosed(cells, series)
    t_s = np.zeros(len(cells.bad))
    t_s[rows] = series.repaired(kind)
    if kind in _REPAIRS and series.is_back.any():
        cells.table.notes.append(f"{_REPAIRS[kind]} on {cells.table.where(rows[series.is_back])}.")
    if given is None:
        _require_no_jump(cells, t_s, rows, stamps.is_count)
    return t_s


def asked(cells: Cells, text: str, kinds: tuple[str, ...]) -> OptionNeeded:
    remedies = (*choice("clock", text, "say how to read them", kinds).remedies, cells.columns.without_times())
    return OptionNeeded(cells.table.path, [Question("clock", text, kinds, remedies)], cells.table.preview())


class _Series:
    def __init__(self, stamps: Stamps, rows: Indices, is_first: np.ndarray) -> None:
        self.stamps, self.rows, self.is_first = stamps, rows, is_first
        self.clock_s = stamps.clock_s[rows]
        self.midnights_s = np.zeros(len(rows)) if stamps.midnights_s is None else stamps.midnights_s[rows]
        self.t_s = self.clock_s + self.midnights_s
        self.steps_s = self.steps(self.t_s)
        self.is_back = self.steps_s < 0

    def steps(self, t_s: Array) -> Array:
        return np.where(self.is_first, 0, np.diff(t_s, prepend=0))

    def repaired(self, kind: str) -> Array:
        if kind == "as-written" or not self.is_back.any():
            return self.t_s
        if kind == "restarted":
            forward = self.steps_s[self.steps_s > 0]
            lost = (np.median(forward) if forward.size else 0) - self.steps_s
            return self.t_s + self._summed(np.where(self.is_back, lost, 0), self.is_first)
        if kind == "12-hour" and self.stamps.midnights_s is not None:
            return self._by_half_days()
        return self.t_s + _TURNS_S[kind] * self._summed(self.is_back, self.is_first)

    def is_mended_by(self, kind: str) -> bool:
        """Each step back must become a step forward that is short for that dial."""
        steps_s = self.steps(self.repaired(kind))
        return bool((steps_s >= 0).all() and (steps_s[self.is_back] < _TURNS_S[kind] / 2).all())

    def _by_half_days(self) -> Array:
        """Within a date, the dial passes noon once. A first date that another follows ends at night."""
        dial_s = self.clock_s % (DAY_S / 2)
        is_new = self.is_first | (np.diff(self.midnights_s, prepend=0) != 0)
        is_afternoon = self._summed((np.diff(dial_s, prepend=0) < 0) & ~is_new, is_new) > 0
        for start, end in zip(np.flatnonzero(is_new), np.flatnonzero(is_new)[1:], strict=False):
            if self.is_first[start] and not self.is_first[end] and not is_afternoon[start:end].any():
                is_afternoon[start:end] = True
        is_from_noon = self.is_first[is_new].all() and not is_afternoon.any()
        return self.midnights_s + dial_s + DAY_S / 2 * (is_afternoon | is_from_noon)

    @staticmethod
    def _summed(values: np.ndarray, is_start: np.ndarray) -> Array:
        """A running sum of values that are not negative, which starts again at each start."""
        total = np.cumsum(values, dtype=float)
        return total - np.maximum.accumulate(np.where(is_start, total, 0))


def _diagnosed(cells: Cells, series: _Series) -> str:
    stamps, faults = series.stamps, int(series.is_back.sum())
    if not faults:
        return "as-written"
    dial = "24-hour" if stamps.has_hours else "minutes"
    turns = not stamps.is_count and stamps.midnights_s is None
    if turns and series.is_mended_by(dial):
        return dial
    kinds = () if stamps.is_count else ("12-hour", "set-back", dial) if stamps.has_hours else (dial,)
    mending = [kind for kind in kinds if series.is_mended_by(kind)]
    is_dated, order = stamps.midnights_s is not None, np.argsort(series.t_s, kind="stable")
    if faults > _FEW_FAULTS * series.is_first.sum() or faults >= (series.steps_s > 0).sum():
        # Rows out of order cannot show where a dial has turned over, but a gap in the middle can.
        gap_s = np.diff(series.t_s[order]).max()
        is_sure = is_dated or stamps.is_count or (stamps.has_hours and gap_s < HOUR_S * 6)
    else:
        # Dated blocks that do not overlap were only put together in another order.
        is_sure = is_dated and (np.diff(order) != 1).sum() <= 3 * faults
    if is_sure and not mending:
        return "as-written"
    where = cells.table.where(series.rows[series.is_back])
    text = (
        f"the time runs backwards on {where}. The clock may have turned over, or the rows are out of order."
    )
    raise asked(cells, text, tuple(dict.fromkeys([*mending, *kinds, "restarted", "as-written"])))


def _require_no_jump(cells: Cells, t_s: Array, rows: Indices, is_count: bool) -> None:
    if len(rows) < 2 or np.ptp(t_s[rows]) < YEAR_JUMP_S:
        return
    ordered = rows[np.argsort(t_s[rows], kind="stable")]
    gaps_s = np.diff(t_s[ordered])
    if gaps_s.max() > YEAR_JUMP_S and not (is_count and gaps_s.max() < _SUDDEN * np.median(gaps_s)):
        pair = cells.table.where(np.sort(ordered[gaps_s.argmax() :][:2]))
        text = f"the time jumps by {gaps_s.max() / DAY_S:,.0f} days between {pair}. Is a date mistyped?"
        raise asked(cells, text, ("as-written",))
