"""Serves the board on loopback, to this user's browser and to no other site."""

import asyncio
import contextlib
import os
import socket
import sys
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from randori.core.errors import RandoriError
from randori.web.views import BoardApi

DEFAULT_PORT = 8420
MAX_REQUEST_BYTES = 16 << 20
STATIC_DIRECTORY = Path(__file__).parent / "static"
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@web.middleware
async def _require_same_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Reject a foreign Host or Origin header. Any port is allowed, so that SSH tunnels work."""
    host = request.headers.get("Host", "")
    name, _, port = host.partition(":")
    is_loopback_host = name in ("127.0.0.1", "localhost") and (port.isdecimal() or not port)
    expected_origin = f"http://{host}"
    if not is_loopback_host or request.headers.get("Origin", expected_origin) != expected_origin:
        raise web.HTTPForbidden(text="This board answers only its own page, on 127.0.0.1.")
    response = await handler(request)
    response.headers.update(RESPONSE_HEADERS)
    return response


def create_application(api: BoardApi) -> web.Application:
    executor = ThreadPoolExecutor(1)  # One request at a time, since they share a search's arrays.

    async def get_page(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(STATIC_DIRECTORY / "index.html")

    async def handle_api_request(request: web.Request) -> web.StreamResponse:
        cancel_event = Event()
        handlers: dict[str, Callable[[bytes], object]] = {
            "config": api.get_config,
            "advance": api.advance_game,
            "position": api.describe_position,
            "analyze": partial(api.analyze_position, cancel_event=cancel_event),
            "review": api.review_game,
            "load": api.load_record,
            "save": api.save_record,
        }
        handler = handlers.get(request.match_info["endpoint"])
        if handler is None:
            raise web.HTTPNotFound
        body = await request.read()
        try:
            return web.json_response(await asyncio.wrap_future(executor.submit(handler, body)))
        except (RandoriError, msgspec.DecodeError) as error:
            return web.json_response({"error": str(error)}, status=400)
        finally:  # If the page aborted this request, its search must not delay the next one.
            cancel_event.set()

    app = web.Application(middlewares=[_require_same_origin], client_max_size=MAX_REQUEST_BYTES)
    app.router.add_get("/", get_page)
    app.router.add_static("/static", STATIC_DIRECTORY)
    app.router.add_post("/api/{endpoint}", handle_api_request)
    return app


def _create_listener(port: int | None) -> socket.socket:
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", DEFAULT_PORT))
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise RandoriError(f"cannot use port {port}; choose another with --port") from error


def serve_board(api: BoardApi, port: int | None, open_browser: bool) -> None:
    listener = _create_listener(port)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(f"Play at {url} (Ctrl-C ends it)", flush=True)
    has_display = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    if open_browser and has_display and sys.stdout.isatty():
        webbrowser.open(url)
    app = create_application(api)
    web.run_app(app, sock=listener, print=None, handler_cancellation=True)
