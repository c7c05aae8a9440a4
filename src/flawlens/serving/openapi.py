"""The service's OpenAPI description. service.html shows it, since FastAPI's own page loads scripts from elsewhere."""

from typing import Any, Literal

import msgspec
from fastapi import FastAPI

from flawlens.core.schemas.findings import Inspection


class Refusal(msgspec.Struct):
    """The body of every error response."""

    verdict: Literal["check"]
    detail: str


class Health(msgspec.Struct):
    """The body of the response to GET /health."""

    status: str
    version: str
    in_hand: int  # requests that are being received, are waiting or are being inspected


def _response(description: str, kind: type) -> dict[str, Any]:
    schema = {"$ref": f"#/components/schemas/{kind.__name__}"}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


_REFUSALS = {
    "400": "An unknown parameter, or a form that does not hold exactly one file",
    "401": "The token is missing or wrong",
    "403": "There is no token, and the request is not from a program on this computer",
    "408": "The upload stalled",
    "413": "The upload has too many bytes, or too many pixels",
    "422": "The picture cannot be read. The answer also has the fields of Inspection",
    "429": "The queue is full. Try again after Retry-After seconds",
    "503": "The service has no room to store the upload",
}
PARAMETERS = {"name": "What to call the picture. By default its file's name", "asset": "What was inspected"}
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"], "additionalProperties": False}

HEALTH = {"responses": {"200": _response("The service is up", Health)}}
INSPECT = {
    "parameters": [
        {"name": name, "in": "query", "description": meaning, "schema": {"type": "string"}}
        for name, meaning in PARAMETERS.items()
    ],
    "requestBody": {
        "required": True,
        "content": {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}},
    },
    "responses": {
        "200": _response("What findings.json would hold", Inspection),
        **{status: _response(cause, Refusal) for status, cause in _REFUSALS.items()},
    },
}


def openapi_description(app: FastAPI, has_token: bool) -> dict[str, Any]:
    """Add the msgspec schemas, and bearer authentication if `has_token`, to the description that `app` serves."""
    description = app.openapi()
    _, schemas = msgspec.json.schema_components(
        [Inspection, Refusal, Health], ref_template="#/components/schemas/{name}"
    )
    description["components"] = {"schemas": schemas}
    if has_token:
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["paths"]["/inspect"]["post"]["security"] = [{"token": []}]
    return description
