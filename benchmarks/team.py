"""The services of infra/compose.yaml as processes on loopback, for `benchmarks.operating`."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from roadsentry.storage.layout import Workspace
from roadsentry.workspace.processes import answers, free_port, running

BUCKET = "roadsentry"
LOCAL = "127.0.0.1"


def program(name: str) -> str:
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if path := shutil.which(name):
        return path
    if not debian:
        sys.exit(f"This needs {name} on the PATH: see docs/team.md.")
    return str(debian[-1])


@contextmanager
def postgres() -> Iterator[str]:
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(name: str, *arguments: str) -> None:
            command = [program(name), "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        call("initdb", "--username", "mlflow", "--auth", "trust")
        call("pg_ctl", "start", "--options", f"-h {LOCAL} -p {port} -k {folder}")
        try:
            yield f"postgresql+psycopg2://mlflow@{LOCAL}:{port}/postgres"
        finally:
            call("pg_ctl", "stop")


@contextmanager
def s3(workspace: Workspace) -> Iterator[None]:
    """SeaweedFS with one bucket. The environment then points at it, and at nothing else."""
    import boto3

    roles = "master", "volume", "filer", "s3"
    ports = {f"{role}.{kind}": free_port() for role in roles for kind in ("port", "port.grpc")}
    url = f"http://{LOCAL}:{ports['s3.port']}"
    os.environ.update(
        AWS_ACCESS_KEY_ID="roadsentry",
        AWS_SECRET_ACCESS_KEY=secrets.token_hex(16),
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL=url,
        AWS_EC2_METADATA_DISABLED="true",
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [program("weed"), "server", f"-dir={folder}", "-s3", f"-ip={LOCAL}"]
        command += ["-master.volumeSizeLimitMB=1024", "-volume.max=0", "-s3.port.iceberg=0"]
        command += [f"-{key}={port}" for key, port in ports.items()]
        with running(workspace, "S3", command) as server:
            server.wait_until(lambda: answers(f"{url}/healthz"))
            time.sleep(3)  # until its volume server has joined
            boto3.client("s3").create_bucket(Bucket=BUCKET)
            yield


@contextmanager
def services(workspace: Workspace, store: str) -> Iterator[tuple[dict[str, str], str]]:
    """The variables that name MLflow and Prefect, and the address of Dask's scheduler."""
    mlflow, prefect, dask = (str(free_port()) for _ in range(3))
    addresses = {
        "MLFLOW_TRACKING_URI": f"http://{LOCAL}:{mlflow}",
        "PREFECT_API_URL": f"http://{LOCAL}:{prefect}/api",
    }
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store,
        "MLFLOW_ARTIFACTS_DESTINATION": f"s3://{BUCKET}/mlflow",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PREFECT_HOME": str(workspace.servers),
        "PREFECT_UI_ENABLED": "0",
        "PYTHONPATH": os.pathsep.join([str(workspace.root), os.environ.get("PYTHONPATH", "")]),
    }
    scheduler = f"tcp://{LOCAL}:{dask}"
    quiet = f"--no-dashboard --dashboard-address {LOCAL}:0"
    commands = {
        "MLflow": f"mlflow server --host {LOCAL} --port {mlflow} --workers 1",
        "Prefect": f"prefect server start --host {LOCAL} --port {prefect}",
        "Dask": f"dask scheduler --host {LOCAL} --port {dask} {quiet}",
        "worker": f"dask worker {scheduler} --host {LOCAL} --nthreads 1 {quiet}",
    }
    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                running(workspace, title, [sys.executable, "-m", *command.split()], settings)
            )
            for title, command in commands.items()
        ]
        for server, url in zip(servers, addresses.values(), strict=False):
            server.wait_until(lambda url=url: answers(f"{url}/health"))
        yield addresses, scheduler
