"""Running the service until it is told to stop."""

import ipaddress
import signal
import socket
from collections.abc import Callable

import uvicorn

from flawlens.core.errors import FlawlensError
from flawlens.inspection.inspector import Inspector
from flawlens.media.decoding import LARGEST_FILE, MOST_PIXELS
from flawlens.media.image_ops import one_thread_each
from flawlens.serving.service import Limits, Service


def serve(
    inspector: Inspector,
    host: str,
    port: int,
    token: str | None,
    max_upload_mb: float,
    max_megapixels: float,
    queue: int,
    announce: Callable[[str], None],
) -> None:
    """`announce` is given the address. On Ctrl-C or SIGTERM, the requests in hand are answered first."""
    if not 0 < max_upload_mb * 10**6 <= LARGEST_FILE:
        raise FlawlensError(f"--max-upload-mb must be above 0, and at most {LARGEST_FILE // 10**6}.")
    if not 0 < max_megapixels * 10**6 <= MOST_PIXELS:
        raise FlawlensError(f"--max-megapixels must be above 0, and at most {MOST_PIXELS // 10**6}.")
    limits = Limits(round(max_upload_mb * 10**6), round(max_megapixels * 10**6), queue)
    token = (token or "").strip() or None
    app = Service(inspector, token, limits).app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", server_header=False, proxy_headers=False))
    for each in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has stopped
        signal.signal(each, server.handle_exit)
    with _listen(host, port, bool(token)) as listener, one_thread_each():
        address, port = listener.getsockname()[:2]
        announce(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
        server.run([listener])


def _listen(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))  # IPv4, if it has both
        if not (has_token or ipaddress.ip_address(address[0]).is_loopback):
            raise FlawlensError(f"Other computers could reach {host}, so it needs a token. Set FLAWLENS_TOKEN.")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise FlawlensError(f"Cannot listen on {host}, port {port}: {error}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
