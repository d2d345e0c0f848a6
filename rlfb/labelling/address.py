"""Where the page is served. Any address but loopback gets a token."""

import ipaddress
import secrets
import socket

from rlfb.errors import ConfigError

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Address:
    """Listening from the start, so the link works as soon as it is printed."""

    def __init__(self, host: str, port: int) -> None:
        try:
            self.socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, OverflowError) as error:
            raise ConfigError(f"Cannot serve on {host}, port {port}: {error}") from error
        bound, port = self.socket.getsockname()[:2]
        self.token = None if is_loopback(bound) else secrets.token_urlsafe(24)
        name = socket.gethostname() if ipaddress.ip_address(bound).is_unspecified else bound
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}/" + f"?token={self.token}" * bool(self.token)
