"""The OpenEnv servers that an operator declares, each with `--env-server NAME=URL`.

Requests give only a server's name, so no request can choose an address. Workers get the
declarations in a variable, because a command line would show a URL's password to everyone.
"""

import base64
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from scrimmage.shared.contracts.errors import ScrimmageError

PREFIX = "openenv:"
VARIABLE = "SCRIMMAGE_ENV_SERVERS"
"""It holds declarations, separated by spaces."""

_DECLARATION = re.compile(r"(\w[\w.-]{0,79})=(https?://[!-~]+)", re.ASCII)
_FORM = "--env-server takes NAME=URL, as in wordle=http://localhost:8000, and the URL has no query."


@dataclass(frozen=True)
class EnvServer:
    name: str
    url: str = field(repr=False)
    """It may hold a password, so messages show `address` instead."""

    @property
    def id(self) -> str:
        return PREFIX + self.name

    @property
    def address(self) -> str:
        """The URL without its user and password."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")

    @property
    def headers(self) -> dict[str, str]:
        """The URL's user and password, as HTTP's basic authentication sends them."""
        parts = urlsplit(self.url)
        if parts.username is None:
            return {}
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        return {"Authorization": f"Basic {base64.b64encode(login).decode()}"}

    @property
    def digest(self) -> str:
        """Tells two servers of one name apart, as a plug-in's digest tells two plug-ins apart."""
        return hashlib.sha256(f"{self.name}={self.address}".encode()).hexdigest()[:12]

    def failure(self, cause: str) -> ScrimmageError:
        message = f"The server of {self.id}, at {self.address}, {cause}"
        return ScrimmageError("env_server_failed", message, 502)


EnvServers = Mapping[str, EnvServer]
"""By the id of each one's environment."""


def declared(declarations: Sequence[str] = ()) -> dict[str, EnvServer]:
    """The servers in `declarations` or, if there are none, in this process's variable."""
    if isinstance(declarations, str):
        raise ScrimmageError("bad_option", "env_servers is a list, each NAME=URL.")
    return _parse(declarations) if declarations else from_variables(os.environ)


def as_variable(servers: EnvServers) -> dict[str, str]:
    """What declares them to another process, as a part of its environment."""
    return {VARIABLE: " ".join(f"{server.name}={server.url}" for server in servers.values())}


def from_variables(variables: Mapping[str, str]) -> dict[str, EnvServer]:
    return _parse(variables.get(VARIABLE, "").split())


def digests(servers: EnvServers) -> list[str]:
    return [server.digest for server in servers.values()]


def _parse(declarations: Sequence[str]) -> dict[str, EnvServer]:
    """No error repeats a declaration, since it may hold a password."""
    servers: dict[str, EnvServer] = {}
    for declaration in declarations:
        found = _DECLARATION.fullmatch(declaration)
        if not found or not _is_base_url(found[2]):
            raise ScrimmageError("bad_option", _FORM)
        server = EnvServer(*found.groups())
        if servers.setdefault(server.id, server) != server:
            raise ScrimmageError("bad_option", f"Two servers are named {server.name}. Rename one.")
    return servers


def _is_base_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    # A password with a bare slash in it would be taken for a path, and then be shown.
    return has_host and "@" not in parts.path and not re.search(r"[?#]", url)
