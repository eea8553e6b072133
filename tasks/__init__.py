"""Prefect tasks: thin calls into the library. They run in the workspace's root."""

from functools import partial

import prefect
from prefect.cache_policies import NO_CACHE

# DVC decides what must run. Prefect's cache would only hash the data again.
task = partial(prefect.task, cache_policy=NO_CACHE, persist_result=False)
