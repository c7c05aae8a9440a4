"""The HTTP service: post a picture, and get its findings."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from flawlens import __version__
from flawlens.core.errors import UnreadablePictureError
from flawlens.core.parallel import cores
from flawlens.inspection.inspector import Inspector
from flawlens.inspection.photos import Photo, photos_in
from flawlens.inspection.sightings import Outcome
from flawlens.media.decoding import header, may_have_pages
from flawlens.reporting.pages import templates
from flawlens.serving.access import admit
from flawlens.serving.description import HEALTH, INSPECT, PARAMETERS, Health, Refusal, complete
from flawlens.serving.request_batcher import RequestBatcher
from flawlens.serving.uploads import hear_out, stored


class Limits(NamedTuple):
    upload: int  # bytes
    pixels: int  # of all the pages of an upload together
    queue: int  # requests that may wait


class Service:
    """Uploads wait as files, so memory does not grow with the queue. Only the event loop counts them."""

    def __init__(self, inspector: Inspector, token: str | None, limits: Limits) -> None:
        self._inspector, self._token, self._limits = inspector, token, limits
        self._room, self._in_hand = cores() + limits.queue, 0
        self._batcher = RequestBatcher(inspector)

    def app(self) -> FastAPI:
        app = FastAPI(title="Flawlens", version=__version__, docs_url=None, redoc_url=None)
        app.exception_handler(HTTPException)(_refuse)
        app.post("/inspect", openapi_extra=INSPECT)(self.inspect)
        app.get("/health", openapi_extra=HEALTH)(self.health)
        page = templates().get_template("service.html").render(api=complete(app, bool(self._token)))
        for path in ("/", "/docs"):
            app.get(path, include_in_schema=False)(lambda: HTMLResponse(page))
        return app

    async def health(self) -> Response:
        """Needs no token, and never waits in the queue."""
        return _as_json(Health("ok", __version__, self._in_hand))

    async def inspect(self, request: Request) -> Response:
        """Send one picture, as the body or as the one file of a form. Pass the part only if `verdict` is `pass`."""
        try:
            admit(request.headers, self._token)
            if unknown := [key for key in request.query_params if key not in PARAMETERS]:
                reason = f"There is no parameter {unknown[0]!r}. Such settings are options of `flawlens serve`."
                raise HTTPException(HTTPStatus.BAD_REQUEST, reason)
            return await self._in_turn(request, *(request.query_params.get(key, "") for key in PARAMETERS))
        except HTTPException:
            await hear_out(request)
            raise

    async def _in_turn(self, request: Request, name: str, asset: str) -> Response:
        if self._in_hand >= self._room:
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, "The queue is full.", {"Retry-After": "1"})
        self._in_hand += 1
        try:
            async with stored(request, name, self._limits.upload) as (path, name):
                pages = partial(self._pages, path, name)
                photos = await asyncio.to_thread(pages) if may_have_pages(path) else pages()
                outcomes = await _while_caller_waits(request, self._batcher.inspect(photos))
        finally:
            self._in_hand -= 1
        inspection = self._inspector.conclude(outcomes, asset or None)
        if not any(entry.width for entry in inspection.inputs):
            unread = msgspec.to_builtins(inspection) | {"detail": inspection.inputs[0].reason}
            return _as_json(unread, HTTPStatus.UNPROCESSABLE_ENTITY)
        return _as_json(inspection)

    def _pages(self, path: Path, name: str) -> list[Photo]:
        """Their headers say whether they are within the limit, before any is decoded."""
        photos, pixels = photos_in(path, name), 0
        for photo in photos:
            with suppress(UnreadablePictureError), header(path, photo.page) as image:  # its status will say why
                pixels += image.width * image.height
            if pixels > self._limits.pixels:
                limit = f"--max-megapixels {self._limits.pixels / 10**6:g}"
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"It has more pixels than the limit, {limit}.")
        return photos


async def _while_caller_waits(request: Request, work: Coroutine[None, None, list[Outcome]]) -> list[Outcome]:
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
