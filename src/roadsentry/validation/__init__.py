"""Checks that stop broken data, and a description of the data that passes them."""

from roadsentry.validation.checks import check_recording
from roadsentry.validation.description import describe

__all__ = ["check_recording", "describe"]
