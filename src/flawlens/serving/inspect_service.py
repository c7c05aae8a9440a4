"""`flawlens serve`: an HTTP service that answers a posted picture with its findings."""

import asyncio
import ipaddress
import signal
import socket
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from flawlens import __version__
from flawlens.core.cpu_threads import cores
from flawlens.core.errors import FlawlensError, UnreadablePictureError
from flawlens.inspection.inspector import Inspector
from flawlens.inspection.read_photos import Photo, photos_in
from flawlens.inspection.sightings import Outcome
from flawlens.media.decoding import LARGEST_FILE, MOST_PIXELS, header, may_have_pages
from flawlens.media.image_ops import one_thread_each
from flawlens.reporting.html_rendering import templates
from flawlens.reporting.upload_preview import preview_html
from flawlens.serving.auth import authorise
from flawlens.serving.openapi import HEALTH, INSPECT, PARAMETERS, Health, Refusal, openapi_description
from flawlens.serving.request_batcher import RequestBatcher
from flawlens.serving.uploads import drain_body, stored_upload


class Limits(NamedTuple):
    """What the service accepts at most."""

    upload: int  # bytes
    pixels: int  # of all the pages of an upload together
    queue: int  # requests that may wait

    @classmethod
    def from_options(cls, max_upload_mb: float, max_megapixels: float, queue: int) -> Self:
        """The limits that these options of `flawlens serve` give. Raises FlawlensError if one is out of range."""
        if not 0 < max_upload_mb * 10**6 <= LARGEST_FILE:
            raise FlawlensError(f"--max-upload-mb must be above 0, and at most {LARGEST_FILE // 10**6}.")
        if not 0 < max_megapixels * 10**6 <= MOST_PIXELS:
            raise FlawlensError(f"--max-megapixels must be above 0, and at most {MOST_PIXELS // 10**6}.")
        return cls(round(max_upload_mb * 10**6), round(max_megapixels * 10**6), queue)


class Service:
    """The routes that run `inspector` within `limits`, for callers with the `token` or, without one, local callers.

    Uploads wait as files, so memory does not grow with the queue. Only the event loop counts them.
    """

    def __init__(self, inspector: Inspector, token: str | None, limits: Limits) -> None:
        self._inspector, self._token, self._limits = inspector, token, limits
        self._capacity, self._in_hand = cores() + limits.queue, 0
        self._batcher = RequestBatcher(inspector)

    def app(self) -> FastAPI:
        """The ASGI application."""
        app = FastAPI(title="Flawlens", version=__version__, docs_url=None, redoc_url=None)
        app.exception_handler(HTTPException)(_refuse)
        app.post("/inspect", openapi_extra=INSPECT)(self.inspect)
        app.get("/health", openapi_extra=HEALTH)(self.health)
        page = templates().get_template("service.html").render(api=openapi_description(app, bool(self._token)))
        for path in ("/", "/docs"):
            app.get(path, include_in_schema=False)(lambda: HTMLResponse(page))
        return app

    async def health(self) -> Response:
        """Needs no token, and never waits in the queue."""
        return _as_json(Health("ok", __version__, self._in_hand))

    async def inspect(self, request: Request) -> Response:
        """Send one picture, as the body or as the one file of a form. Pass the part only if `verdict` is `pass`."""
        try:
            authorise(request.headers, self._token)
            if unknown := [key for key in request.query_params if key not in PARAMETERS]:
                reason = f"There is no parameter {unknown[0]!r}. Such settings are options of `flawlens serve`."
                raise HTTPException(HTTPStatus.BAD_REQUEST, reason)
            name, asset = (request.query_params.get(key, "") for key in PARAMETERS)
            return await self._queue_and_inspect(request, name, asset)
        except HTTPException:
            await drain_body(request)
            raise

    async def _queue_and_inspect(self, request: Request, name: str, asset: str) -> Response:
        if self._in_hand >= self._capacity:
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, "The queue is full.", {"Retry-After": "1"})
        self._in_hand += 1
        try:
            async with stored_upload(request, name, self._limits.upload) as (path, name):
                pages = partial(self._pages, path, name)
                photos = await asyncio.to_thread(pages) if may_have_pages(path) else pages()
                outcomes = await _unless_disconnected(request, self._batcher.inspect(photos))
                inspection = self._inspector.conclude(outcomes, asset or None)
                extra: dict[str, str | None] = {}
                if request.headers.get("prefer") == "preview":
                    extra["preview"] = await self._batcher.run(partial(preview_html, inspection, photos))
        finally:
            self._in_hand -= 1
        status = HTTPStatus.OK
        if not any(entry.width for entry in inspection.inputs):
            status, extra["detail"] = HTTPStatus.UNPROCESSABLE_ENTITY, inspection.inputs[0].reason
        return _as_json(msgspec.structs.asdict(inspection) | extra, status)

    def _pages(self, path: Path, name: str) -> list[Photo]:
        """The upload's pages. Their headers say whether they are within the pixel limit, before any is decoded."""
        photos, pixels = photos_in(path, name), 0
        for photo in photos:
            with suppress(UnreadablePictureError), header(path, photo.page) as image:  # its status will say why
                pixels += image.width * image.height
            if pixels > self._limits.pixels:
                limit = f"--max-megapixels {self._limits.pixels / 10**6:g}"
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"It has more pixels than the limit, {limit}.")
        return photos


async def _unless_disconnected(request: Request, work: Coroutine[None, None, list[Outcome]]) -> list[Outcome]:
    """Cancels the work if the caller goes. The body has been read, so the next message can only say that."""
    working, gone = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, gone], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "The caller has gone.")
        return working.result()
    finally:
        working.cancel()
        gone.cancel()


async def _refuse(_: Request, error: HTTPException) -> Response:
    return _as_json(Refusal("check", error.detail), error.status_code, error.headers)


def _as_json(value: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, headers, "application/json")


def serve(inspector: Inspector, host: str, port: int, token: str | None, limits: Limits) -> None:
    """Print the address, and run the `Service` at `host` and `port`. Any host but loopback needs a `token`.

    On Ctrl-C or SIGTERM it answers the requests that it has accepted, and returns.
    """
    token = (token or "").strip() or None
    app = Service(inspector, token, limits).app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", server_header=False, proxy_headers=False))
    for each in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it has stopped
        signal.signal(each, server.handle_exit)
    with _listen(host, port, bool(token)) as listener, one_thread_each():
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        print(f"Serving: {url}", flush=True)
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
