"""The HTTP side: who may call, how a request's fields are read, and how it is refused."""

import json
import traceback
from hmac import compare_digest
from typing import Any
from urllib.parse import parse_qs

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request

from nmt.console import log
from nmt.errors import UserError
from nmt.serving.service import Query, Service

LOCAL_HOSTS, MAX_BYTES = ("127.0.0.1", "localhost", "::1"), 1_000_000


def serve(service: Service, host: str, port: int, key: str) -> None:
    """Answers requests until it is interrupted. An empty `key` means that none is needed."""
    app = FastAPI(openapi_url=None, dependencies=[] if key else [Depends(_refuse_web_pages)])
    # We read past our limit, since a client that is cut off while it sends misses the refusal.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=20 * MAX_BYTES)
    app.add_api_route("/languages", service.languages, methods=["GET", "POST"])  # needs no key

    @app.post("/translate")
    async def translate(request: Request) -> JSONResponse:
        fields = await _fields(request)
        if key and not compare_digest(str(fields.get("api_key", "")).encode(), key.encode()):
            raise HTTPException(403 if "api_key" in fields else 400, "api_key: missing or wrong")
        return JSONResponse(await run_in_threadpool(_answer, service, fields))

    @app.exception_handler(HTTPException)
    async def refusal(_: Request, error: HTTPException) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    options: dict[str, Any] = {"ws": "none", "lifespan": "off", "limit_concurrency": 500}
    try:  # an access log would hold the texts and keys that clients put in the URL
        uvicorn.run(app, host=host, port=port, access_log=False, log_level=log.level, **options)
    except (SystemExit, OverflowError):
        raise UserError(f"cannot listen on {host}:{port}; change --host or --port") from None


async def _refuse_web_pages(request: Request) -> None:
    """Any page can make a browser post to 127.0.0.1, and read the answer by rebinding its name."""
    host = request.headers.get("host", "").removesuffix(f":{request.url.port}").strip("[]")
    if "origin" in request.headers or host not in LOCAL_HOSTS:
        raise HTTPException(403, "web pages and other host names need a server with NMT_API_KEY")


async def _fields(request: Request) -> dict[str, Any]:
    """Returns those that have a value, from JSON or a form."""
    content_type = request.headers.get("content-type", "").lower()
    try:
        body = await request.body()
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"send at most {MAX_BYTES:,} bytes in one request")
        is_json = content_type.startswith("application/json") or body.startswith(b"{")
        fields = {**json.loads(body)} if is_json else await _form(request, content_type)
        json.dumps(fields, ensure_ascii=False).encode()  # JSON can spell half a character
    except (ValueError, TypeError, RecursionError, ClientDisconnect):
        raise HTTPException(400, "send a JSON object or a form, in UTF-8") from None
    return {name: value for name, value in fields.items() if value not in (None, "", [])}


async def _form(request: Request, content_type: str) -> dict[str, Any]:
    """Returns a form's fields. One that comes several times is a list."""
    if content_type.startswith("multipart/"):
        parts = await request.form(max_files=0)
        form: dict[str, list[Any]] = {name: parts.getlist(name) for name in parts}
    else:  # Starlette would read the unescaped `ö` of `curl -d` as Latin-1
        text = f"{request.url.query}&{(await request.body()).decode()}"
        form = parse_qs(text, keep_blank_values=True, errors="strict", max_num_fields=2000)
    return {name: values if len(values) > 1 else values[0] for name, values in form.items()}


def _answer(service: Service, fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the service's answer, or raises its failure as an HTTP error."""
    try:
        return service.translate(Query(**fields))
    except ValidationError as error:
        fault = error.errors()[0]
        raise HTTPException(400, f"{fault['loc'][0]}: {fault['msg']}") from None
    except UserError as error:
        raise HTTPException(400, str(error)) from None
    except Exception as error:  # its message may quote a text, which the log must not hold
        stack = "".join(traceback.format_tb(error.__traceback__))
        log.warning("a request failed with %s\n%s", type(error).__name__, stack)
        raise HTTPException(500, f"cannot translate this request: {error!r}") from None
