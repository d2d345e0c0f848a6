"""Who may talk to the labelling server."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlfb.labelling.address import is_loopback

MAX_BODY_BYTES = 2**15
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token
        self._cookie = f"rlfb_{secrets.token_hex(4)}"  # cookies are shared between the ports of a host

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot use ours or a bare address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if not self.token or is_loopback(name):
                return is_loopback(name)
            return name.removesuffix(".local") == socket.gethostname().lower().removesuffix(".local") or bool(
                ipaddress.ip_address(name)
            )
        except ValueError:
            return False

    def _refusal(self, request: HTTPConnection) -> tuple[int, str] | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_ours(host):
            return 403, "This server does not answer to that host name. Use the link that it printed."
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return 403, "Pages from elsewhere may not call this server."
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = [bearer, request.query_params.get("token", ""), request.cookies.get(self._cookie, "")]
        if self.token and not any(secrets.compare_digest(text.encode(), self.token.encode()) for text in given):
            return 401, "The token is missing or wrong. Use the link that the server printed."
        if "transfer-encoding" in request.headers:
            return 411, "Send a Content-Length."
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, "The body is over the limit of 32 KiB."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        refusal = self._refusal(request)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if self.token and not refusal and "token" in request.query_params:
                    headers.append("Set-Cookie", f"{self._cookie}={self.token}; HttpOnly; SameSite=Strict; Path=/")
            await send(message)

        app = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self.app
        await app(scope, receive, send_with_headers)
