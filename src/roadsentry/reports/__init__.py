"""HTML reports that need no network."""

from roadsentry.reports.comparison import write_report
from roadsentry.reports.figures import recipe_figures
from roadsentry.reports.quality import write_quality_report
from roadsentry.reports.timeline import write_timeline

__all__ = ["recipe_figures", "write_quality_report", "write_report", "write_timeline"]
