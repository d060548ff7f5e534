"""All the state that the pages share."""

from PySide6.QtCore import QObject, QSettings, Signal

from magmapper.gui.background.children import Sampler
from magmapper.gui.state.analysis import Analysis
from magmapper.gui.state.messages import Messages
from magmapper.gui.state.preferences import Preferences
from magmapper.gui.state.rig_link import RigLink
from magmapper.gui.state.scan_queue import ScanQueue
from magmapper.gui.state.scan_run import ScanRun
from magmapper.gui.state.work import Work
from magmapper.gui.state.writer import Writer


class Bench(QObject):
    changed = Signal()
    """The rig, the scan or the maps have, so that some result may be out of date."""

    def __init__(self, store: QSettings, parent: QObject) -> None:
        super().__init__(parent)
        self.preferences, self.messages = Preferences(store), Messages(self)
        self.rig = RigLink(self.preferences, self.messages, self)
        self.scan = ScanRun(self.rig, self.preferences, self.messages)
        self.queue = ScanQueue(self.rig, self.scan, self.preferences, self.messages)
        self.work = work = Work(self.messages, self)
        self.analysis = Analysis(work, self.preferences, self.messages, self)
        self.writer = Writer(work, self.messages)
        self.sampler, self.plan_checker, self.doctor = Sampler(), work.new_worker(), work.new_worker()
        self.scan.mapped.connect(lambda field_map: self.analysis.show_live(self.scan.output, field_map))
        self.scan.stored.connect(self.analysis.open_finished_scan)
        self.scan.plan_taken.connect(self.follow_scan)
        self.analysis.scan_opened.connect(self.scan.show_stored)
        self.analysis.scan_opened.connect(lambda scan: self.rig.look_for_coils_left_on(scan.path))
        for signal in (
            self.rig.changed,
            self.scan.changed,
            self.analysis.changed,
            self.analysis.maps_changed,
        ):
            signal.connect(self.changed)

    def follow_scan(self) -> None:
        """The user has turned to a scan, so its maps may take the screen again."""
        self.analysis.follows_scan = True

    def close(self) -> None:
        """Returns once the rig is safe."""
        self.rig.wait_until_closed()
        self.scan.close()
        self.work.close()
        self.sampler.close()
