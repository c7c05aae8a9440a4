"""Inspects on a Ray cluster of two nodes, and kills a worker part way. Run in a process of its own, since Ray keeps
settings for the life of one."""

import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

import flawlens
from flawlens.workflows.executors.ray_session import kept_private

photos, out = sys.argv[1:]
killed = threading.Event()


def kill_the_first_worker_that_is_busy():
    while not killed.wait(0.05):
        for worker in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if not killed.is_set() and "".join(worker.cmdline()).startswith("ray::Map"):
                    worker.kill()
                    killed.set()


with kept_private():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 10**8}
    cluster = Cluster(initialize_head=True, head_node_args=node)
    try:
        cluster.add_node(**node)
        threading.Thread(target=kill_the_first_worker_that_is_busy, daemon=True).start()
        flawlens.inspect(Path(photos), "steel", out, mm_per_px=0.5, cluster=cluster.address)
        assert killed.is_set(), "no worker was busy"
    finally:
        cluster.shutdown()
