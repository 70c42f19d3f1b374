"""Serve one atlas on loopback."""

import socket

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from nearfar.errors import BadInput, StoreError
from nearfar.report.atlas.site import SUFFIX, Site

LOOPBACK = "127.0.0.1"
HEADERS = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}


def listen(port: int) -> socket.socket:
    """Port 0 is any that is free."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise BadInput(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None


def server_of(site: Site) -> uvicorn.Server:
    """Start it with `run(sockets=[...])`."""

    def answer(request: Request) -> Response:
        path = request.path_params["path"]
        try:
            data = site.file(path)
        except StoreError as error:
            return PlainTextResponse(str(error), 500, HEADERS)
        if data is None:
            return PlainTextResponse("This atlas has no such file.", 404, HEADERS)
        if path.endswith(SUFFIX):
            lasting = {"Cache-Control": "private, max-age=31536000, immutable"}
            return Response(data, headers=HEADERS | lasting, media_type="application/octet-stream")
        return Response(data, headers=HEADERS, media_type="text/html")

    # Another site whose name is made to resolve to this machine still sends its own name as the Host.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    application = Starlette(routes=[Route("/{path:path}", answer)], middleware=[hosts])
    return uvicorn.Server(uvicorn.Config(application, log_config=None, access_log=False, lifespan="off"))
