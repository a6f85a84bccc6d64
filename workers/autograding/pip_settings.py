"""The package index and certificates that this machine's pip uses, for a pip in a sandbox."""

import configparser
import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from workers.sandbox import Workspace

_PLACES = ("index-url", "extra-index-url", "find-links")
_CERTIFICATES = ("cert", "client-cert")
_OPTIONS = (*_PLACES, *_CERTIFICATES, "no-index", "trusted-host", "proxy", "retries", "timeout")
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_CA_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
_SAMPLED_PAGES = 50


def online(workspace: Workspace) -> dict[str, str]:
    """Bind the files that the settings name, and give the settings as variables."""
    options = _options()
    _bind_local(workspace, " ".join(options.get(name, "") for name in _PLACES))
    for name in _CERTIFICATES:
        if (given := options.pop(name, "")) and (path := Path(given).expanduser()).exists():
            options[name] = f"/opt/callboard/{name}"
            workspace.bind(path, options[name])
    variables = {_variable(name): value for name, value in options.items()}
    return variables | {name: os.environ[name] for name in _PROXIES if name in os.environ}


def offline(workspace: Workspace) -> dict[str, str]:
    """Only this machine's folders of packages: the other settings may hold passwords."""
    folders = _bind_local(workspace, _options().get("find-links", ""))
    return {"PIP_FIND_LINKS": " ".join(folders), "PIP_NO_INDEX": "1", "PIP_RETRIES": "0"}


def _bind_local(workspace: Workspace, places: str) -> list[str]:
    """Gives those of the places that are on this machine."""
    local = {place: path for place in places.split() if (path := _local_path(place))}
    paths = {*local.values(), *(it for path in local.values() for it in _packages_beside(path))}
    for path in paths:
        if paths.isdisjoint(path.parents):
            workspace.bind(path, str(path))
    return list(local)


def _local_path(place: str) -> Path | None:
    address = urlsplit(place)
    path = Path(os.path.normpath(unquote(address.path) if address.scheme == "file" else place))
    return path if path.is_absolute() and path.name and path.exists() else None


def _packages_beside(index: Path) -> set[Path]:
    """A mirror's pages link to packages outside the index, as in `../../packages/`.

    They all follow one plan, so a few pages tell. What else lies beside the index stays unseen.
    """
    from bs4 import BeautifulSoup  # large, and few hosts have a mirror on disk

    folders: set[Path] = set()
    for page in islice(index.glob("*/index.html"), _SAMPLED_PAGES):
        link = BeautifulSoup(page.read_bytes(), "html.parser").select_one("a[href]")
        if link and (package := _local_path(urljoin(page.as_uri(), str(link["href"])))):
            folders |= {_top_apart(path, index) for path in (package, package.resolve())}
    return {folder for folder in folders if folder.name}


def _top_apart(package: Path, index: Path) -> Path:
    """The folder beside the index that holds the package, or else the package's own."""
    return next((it for it in package.parents if it.parent == index.parent), package.parent)


def _options() -> dict[str, str]:
    """In pip's own order: the machine's file, the user's, and then variables."""
    bundle = next(filter(None, map(os.environ.get, _CA_BUNDLES)), "")
    config = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeDecodeError):
        config.read(_config_files())
    options = {"cert": bundle}
    for section in filter(config.has_section, ("global", "install")):
        options |= {name.replace("_", "-"): value for name, value in config.items(section)}
    options |= {
        name: os.environ[_variable(name)] for name in _OPTIONS if _variable(name) in os.environ
    }
    return {name: options[name] for name in _OPTIONS if options.get(name)}


def _config_files() -> list[Path]:
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    machines = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf")]
    users = [Path.home() / ".pip/pip.conf", own / "pip/pip.conf"]
    return machines + users + ([Path(named)] if named else [])


def _variable(option: str) -> str:
    return "PIP_" + option.upper().replace("-", "_")
