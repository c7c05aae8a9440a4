"""Joining a Ray cluster, or starting one that nothing but this process can reach and that reaches nothing."""

import faulthandler
import logging
import os
import random
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError

CONNECT_SECONDS = 5
LONGEST_PARENT = 20  # characters, or the paths of Ray's sockets would pass the system's limit
LOCAL_STORE_BYTES = 2**29  # only findings and crops pass through it
_TOKEN = secrets.token_hex(32)  # one for the process, since Ray reads it once


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    """Stay connected to the cluster at `address`, or `local`, in this block. An existing connection is used."""
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(kept_private())
        import ray.data

        # Ray and its use here change these, which belong to the calling program.
        stack.callback(random.setstate, random.getstate())
        for logger in map(logging.getLogger, ("ray", "ray.data")):
            stack.callback(logger.setLevel, logger.level)
        if not faulthandler.is_enabled():
            stack.callback(faulthandler.disable)
        if not ray.is_initialized():
            _connect(address, stack)
        yield


def _connect(address: str, stack: ExitStack) -> None:
    import ray
    from ray._private import auto_init_hook

    # For good: a thread of Ray Data that outlived the connection would otherwise start a Ray of its own.
    auto_init_hook.enable_auto_connect = False
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        parent = "/tmp" if os.name == "posix" and len(tempfile.gettempdir()) > LONGEST_PARENT else None
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True))
        options |= {"num_cpus": cores(), "object_store_memory": LOCAL_STORE_BYTES, "_temp_dir": scratch}
    elif address != "auto":
        _knock(address)
    if threading.current_thread() is threading.main_thread():  # Ray leaves its own handler behind
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    stack.callback(ray.shutdown)
    try:
        ray.init(address, **options)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise FlawlensError(f"The Ray cluster {address} cannot be used: {error}") from error


@contextmanager
def kept_private() -> Iterator[None]:
    """A Ray that is started in here listens on loopback, and wants a token that is never stored.

    Its API server is left out: even with usage statistics off, that asks the metadata addresses of three clouds.
    """
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this is the switch for loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _knock(address: str) -> None:
    """Ray would wait for minutes."""
    try:
        head = urlsplit(f"//{address}")
        if head.path or not (head.hostname and head.port):
            raise ValueError(address)
        socket.create_connection((head.hostname, head.port), CONNECT_SECONDS).close()
    except ValueError:
        raise FlawlensError(f"--cluster takes local, auto or the HOST:PORT of Ray's head, not {address!r}.") from None
    except OSError as error:
        raise FlawlensError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from error
