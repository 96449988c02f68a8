"""The listening socket, and its TLS."""

import hashlib
import ipaddress
import logging
import re
import socket
import ssl
import sys
from contextlib import suppress

from timebuckets.core.errors import TimebucketsError, bad_parameter, quote
from timebuckets.settings import Settings
from timebuckets.web.connections import BACKLOG

log = logging.getLogger(__name__)

_LISTEN = re.compile(r"(?:(?:\[(?P<v6>[^]]+)\]|(?P<host>[^:]*)):)?(?P<port>[0-9]{1,5})")
_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)
_OTHER_FILES = 256


def bind(listen: str) -> socket.socket:
    match = _LISTEN.fullmatch(listen)
    if not match or int(match["port"]) > 65535:
        message = f"{quote(listen)} is not HOST:PORT; write it like 127.0.0.1:8080"
        raise bad_parameter("listen", message, code="invalid_setting")
    host = match["v6"] or ("127.0.0.1" if match["host"] is None else match["host"] or "0.0.0.0")
    try:
        found = socket.getaddrinfo(host, int(match["port"]), type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(error).partition(" (while")[0]
        message = f"cannot listen on {listen}: {cause}; choose another with --listen"
        raise TimebucketsError(message, code="cannot_listen") from None


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def local_url(listener: socket.socket, settings: Settings) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    scheme, host = "https" if settings.tls_cert else "http", f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}:{port}{settings.path_prefix}"


def load_tls(settings: Settings) -> tuple[ssl.SSLContext, bytes] | tuple[None, None]:
    """The context, and the SHA-256 of its certificate."""
    if not (settings.tls_cert or settings.tls_key):
        return None, None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        if not settings.tls_cert:
            raise ValueError("it is missing")
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        own, *_ = _CERTIFICATE.findall(settings.tls_cert.read_text("latin-1"))
    except (OSError, ValueError) as error:
        message = (
            f"cannot be used ({error}); give a PEM certificate chain, and in --tls-key "
            "its private key, with no passphrase"
        )
        raise bad_parameter("tls_cert", message, code="invalid_setting") from None
    return context, hashlib.sha256(ssl.PEM_cert_to_DER_cert(own)).digest()


def make_room_for_connections(wanted: int) -> int:
    """Raises the limit on open files, and says how many connections leave some for the database."""
    if sys.platform == "win32":
        return wanted
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    needed = wanted + BACKLOG + _OTHER_FILES
    if 0 <= soft < needed:
        with suppress(ValueError, OSError):
            raised = needed if hard < 0 else min(needed, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    if 0 <= soft < wanted + _OTHER_FILES:
        wanted = max(soft // 2, soft - _OTHER_FILES)
        log.warning("Only %d files may be open, so max_connections is %d", soft, wanted)
    return wanted
