"""Bundles, and what turns records into verdicts and incidents.

A frame takes this way from a pipe to an alert:

1. `streams` reads the pipe's bytes and recognises their format, whose reader makes records of them.
2. `running` hands each chunk of records to a `watch`, which takes it through the remaining steps.
3. `judging` has the tracker compute features and findings, and the `detector` give verdicts.
4. The watch leaves out what is muted, and collects the `flagged` records that remain.
5. `attack_assignment` decides which attack each flagged record and each finding belongs to.
6. The `gatherer` adds them to that attack's candidate, which a strong finding opens.
7. `alerting` words the candidate as an incident, and calls the caller's `alert` with it.
"""

from roadsentry.detection.numba_cache import ensure_cache_folder

ensure_cache_folder()
