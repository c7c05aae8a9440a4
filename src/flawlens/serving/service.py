"""The HTTP service: post a picture, and get its findings."""

import asyncio
from http import HTTPStatus

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from flawlens import __version__
from flawlens.core.parallel import cores
from flawlens.inspection.photos import photos_in
from flawlens.reporting.pages import templates
from flawlens.serving.access import admit
from flawlens.serving.description import HEALTH, INSPECT, PARAMETERS, Health, complete
from flawlens.serving.turns import Turns
from flawlens.serving.uploads import hear_out, stored
from flawlens.workflows.inspector import Inspector


class Service:
    """Uploads wait as files, so memory does not grow with the queue. Only the event loop counts them."""

    def __init__(self, inspector: Inspector, token: str | None, largest_upload: int, queue: int) -> None:
        self._inspector, self._token, self._largest_upload = inspector, token, largest_upload
        self._room, self._in_hand = cores() + queue, 0
        self._turns = Turns(inspector.examiner())

    def app(self) -> FastAPI:
        app = FastAPI(title="Flawlens", version=__version__, docs_url=None, redoc_url=None)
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
        """Send one picture, as the body or as the one file of a form. Without findings, its status may not be clear."""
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
            async with stored(request, name, self._largest_upload) as (path, name):
                photos = await asyncio.to_thread(photos_in, path, name) if path.suffix else photos_in(path, name)
                outcomes = await self._turns.examine(photos)
        finally:
            self._in_hand -= 1
        inspection = self._inspector.conclude(outcomes, asset or None)
        if not any(entry.width for entry in inspection.inputs):
            raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, inspection.inputs[0].reason)
        return _as_json(inspection)


def _as_json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
