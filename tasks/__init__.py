"""Prefect tasks: each is one call into `roadsentry.workflow`, and a log line on what it did."""

import os
from functools import partial

import prefect
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from roadsentry import workflow

# DVC decides what must run. Prefect's cache would only hash the data again.
task = partial(prefect.task, cache_policy=NO_CACHE, persist_result=False)


def log(message: str) -> None:
    """For Prefect's page. `workflow.say` is for the terminal."""
    prefect.get_run_logger().info(message)


def task_runner() -> TaskRunner:
    compute = workflow.read_params().compute
    if compute.scheduler:
        from prefect_dask import DaskTaskRunner

        return DaskTaskRunner(address=compute.scheduler)
    return ThreadPoolTaskRunner(max_workers=compute.workers or os.cpu_count())
