"""Printing incidents as they come."""

import json
from dataclasses import dataclass, field

from roadsentry.cli.tables import out, show_incidents, show_json
from roadsentry.detection.incidents import Incident
from roadsentry.detection.summary import Summary


@dataclass
class AlertPrinter:
    """The styles `lines` and `eve` print at once, and `table` and `json` at the end.

    For a `live` source, an incident is printed as it opens. With `keep`, the closed ones are `kept`
    in any style.
    """

    style: str
    live: bool
    keep: bool = False
    kept: list[Incident] = field(default_factory=list)

    def __call__(self, incident: Incident) -> None:
        closed = incident.status == "closed"
        if closed and (self.keep or self.style in ("table", "json")):
            self.kept.append(incident)
        if self.style == "lines" and (closed or self.live):
            print(json.dumps(incident.as_json()), flush=self.live)
        elif self.style == "eve" and closed != self.live:  # log pipelines count each line
            print(json.dumps(incident.as_eve()), flush=self.live)
        elif self.style == "table" and self.live and not closed:
            subjects = ", ".join(incident.subjects[:3])
            line = f"{incident.id} {incident.label} {subjects}: {incident.reason}"
            out.print(line, style="red", soft_wrap=True)

    def finish(self, summary: Summary) -> None:
        if self.style == "json":
            incidents = [incident.as_json() for incident in self.kept]
            show_json({**vars(summary), "incidents": incidents})
        elif self.style == "table":
            show_incidents(self.kept)
