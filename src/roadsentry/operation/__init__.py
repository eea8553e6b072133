"""Keeping detectors current: new files, drift, and the servers behind the schedule."""
