"""A map's few numbers, from the same tables as the command line's."""

from magmapper.analysis.summary_text import details, headline, warning_lines
from magmapper.gui.state.analysis import Entry
from magmapper.gui.widgets.findings import add_findings
from magmapper.gui.widgets.result_view import ResultView


class MapSummary(ResultView):
    def show_entry(self, entry: Entry | None, *, with_findings: bool = True) -> None:
        self.show_result(None)
        if entry is None:
            return
        summary, unit = entry.field_map.summary, self._bench.preferences.unit
        if entry.remark:
            self.remarks.add(entry.remark, role="strong")
        if with_findings:
            grave = [finding for finding in entry.findings if finding.severity != "info"]
            add_findings(self.remarks, grave, self._bench.analysis, entry.recipe)
        for line in warning_lines({**summary, "findings": []}, unit):
            self.remarks.add(line.removeprefix("Warning: "), "Warning", "warning")
        self.show_tables(headline(summary, unit), [details(summary, unit)], simulated=summary["simulated"])
