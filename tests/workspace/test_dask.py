import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client
from ruamel.yaml import YAML

from roadsentry.pipeline.results import load_results
from roadsentry.workspace.adding import add_dataset
from roadsentry.workspace.prefect_server import free_port, prefect_server


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_results(flow_file, tmp_path):
    entry = {"recipes": ["boosted", "forest"], "overrides": {"training": {"folds": 2}}}
    workspace = add_dataset(tmp_path, "net", [flow_file], [], entry)
    address = f"tcp://127.0.0.1:{(port := free_port())}"

    def python(*arguments):
        return subprocess.Popen([sys.executable, "-m", *arguments], cwd=tmp_path)

    def train():
        assert python("flows", "train", "net").wait(300) == 0
        (workspace.cache / "recipes").rename(workspace.cache / f"recipes-{free_port()}")
        results = load_results(workspace.models("net"))
        return {
            name: (result["bundle"], [fold["confusion"] for fold in result["folds"]])
            for name, result in results.items()
        }

    with prefect_server(workspace), ExitStack() as cluster:
        assert python("flows", "prepare", "net").wait(300) == 0
        local = train()

        options = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        worker = "dask", "worker", address, "--nthreads", "1", "--no-nanny", *options
        for command in (("dask", "scheduler", "--port", str(port), *options), worker, worker):
            cluster.callback(cluster.enter_context(python(*command)).terminate)
        client = cluster.enter_context(Client(address, timeout=120))
        client.wait_for_workers(2, timeout=120)
        settings = YAML().load(workspace.params)
        settings["compute"]["scheduler"] = address
        YAML().dump(settings, workspace.params)

        assert train() == local
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
