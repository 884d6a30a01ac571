"""The routes. All work is done on the event loop: what comes meanwhile forms the next group."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.metadata import version
from typing import Any, BinaryIO

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from omdkit_serve import limits
from omdkit_serve.bodies import Body, Example, LateLabel, Prediction, Question, Receipt
from omdkit_serve.guard import check_caller
from omdkit_serve.limits import Refusal
from omdkit_serve.monitoring import Monitor, status_of
from omdkit_serve.orders import Order, Route
from omdkit_serve.service import Service

_POSTS: dict[Route, tuple[str, Any, Any]] = {
    "predict": (
        "Score a row. With an id, keep a ticket for its label.",
        Question,
        Prediction | list[Prediction],
    ),
    "label": (
        "Learn the label of a row that was scored under this id.",
        LateLabel,
        Receipt | list[Receipt],
    ),
    "learn": ("Learn a row. With an id, a retry is harmless.", Example, Receipt | list[Receipt]),
}
_TURNS = 3
"""Of the event loop, in which requests that are already at the socket can join a group."""
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def _json(content: Any, status: int = 200) -> Response:
    text = to_json(content, inf_nan_mode="null")
    return Response(text, status, _HEADERS.get(status), "application/json")


def _refused(refusal: Refusal) -> Response:
    row = {} if refusal.row is None else {"row": refusal.row}
    return _json({"detail": refusal.cause, **row}, refusal.status)


class _PlainRoute(APIRoute):
    """The endpoint takes the request as it is, which spares FastAPI's search for its arguments."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        return self.endpoint


class _Desk:
    """Where POSTs wait for their turn."""

    def __init__(self, service: Service, monitor: Monitor) -> None:
        self._service, self._monitor, self._bytes = service, monitor, 0
        self._waiting: dict[Order, asyncio.Future[Any]] = {}

    def endpoint(self, route: Route, body: Body) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            began, content = time.perf_counter(), bytearray()
            try:
                await self._read(request, content)
                response = _json(await self._submit(Order(route, *body.read(bytes(content)))))
            except Refusal as refusal:
                response = _refused(refusal)
            finally:
                self._bytes -= len(content)
            self._monitor.note(route, response.status_code, began)
            return response

        return answer

    async def _read(self, request: Request, content: bytearray) -> None:
        too_long = 413, f"a body holds at most {limits.BODY_BYTES:,} bytes"
        if int(request.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise Refusal(*too_long)
        try:
            async with asyncio.timeout(limits.BODY_SECONDS):
                async for piece in request.stream():
                    content += piece
                    self._bytes += len(piece)
                    if len(content) > limits.BODY_BYTES:
                        raise Refusal(*too_long)
                    if self._bytes > limits.BYTES_AT_ONCE:
                        raise Refusal(503, "too many large bodies have come at once")
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, f"the body did not come within {limits.BODY_SECONDS} s") from None

    def _submit(self, order: Order) -> asyncio.Future[Any]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._serve, _TURNS)
        self._waiting[order] = future = loop.create_future()
        return future

    def _serve(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._serve, turns - 1)
            return
        waiting, self._waiting = self._waiting, {}
        for order, outcome in self._service.run(list(waiting)):
            if not (future := waiting[order]).cancelled():
                (future.set_exception if order.failure else future.set_result)(outcome)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 2**20), b"")


@asynccontextmanager
async def _lifespan(service: Service, _: FastAPI) -> AsyncIterator[None]:
    async def keep_house() -> None:
        while True:
            await asyncio.sleep(1)
            service.keep_house()

    task = asyncio.create_task(keep_house())
    yield
    task.cancel()
    with suppress(Refusal):  # the log has it all
        service.snapshot()


def make_app(service: Service, token: bytes | None) -> ASGIApp:
    app = FastAPI(
        title="omdkit serve",
        version=version("omdkit-serve"),
        lifespan=partial(_lifespan, service),
        redoc_url=None,
    )
    desk = _Desk(service, monitor := Monitor(service))
    security: dict[str, Any] = {"security": [{"bearer": []}]} if token else {}
    for route, (summary, asked, answered) in _POSTS.items():
        body = Body(asked)
        content = {"application/json": {"schema": body.schema()}}
        app.router.add_api_route(
            f"/{route}",
            desk.endpoint(route, body),
            methods=["POST"],
            route_class_override=_PlainRoute,
            name=route,
            summary=summary,
            response_model=answered,
            openapi_extra={"requestBody": {"required": True, "content": content}, **security},
        )

    @app.get("/status", summary="Counts, and the recent losses.", openapi_extra=security)
    async def status() -> Response:
        return _json(status_of(service))

    @app.get("/health", summary="200, or 503 while the disk takes no writes.")
    async def health() -> Response:
        return _refused(Refusal(503, service.trouble)) if service.trouble else _json({"ok": True})

    @app.get("/metrics", summary="For Prometheus.", openapi_extra=security)
    async def metrics() -> Response:
        return Response(monitor.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/model", summary="The current model, for omdkit.load.", openapi_extra=security)
    async def model() -> Response:
        try:
            service.snapshot()
        except Refusal as refusal:
            return _refused(refusal)
        path = service.folder.snapshot
        headers = {
            "Content-Disposition": 'attachment; filename="model.omd"',
            "Content-Length": str(path.stat().st_size),
        }
        # Opened now, since a later snapshot removes it.
        return StreamingResponse(_pieces(path.open("rb")), 200, headers, "application/octet-stream")

    if token:
        app.openapi()["components"]["securitySchemes"] = {
            "bearer": {"type": "http", "scheme": "bearer"}
        }

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                check_caller(scope["path"], dict(scope["headers"]), token)
        except Refusal as refusal:
            await _refused(refusal)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded
