"""A client for a forge's API: conditional, paginated and within limits.

It never sleeps through a limit. It raises UnavailableError until the time is up, and the caller,
whose work is on disk, comes back later.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from roost import __version__
from roost.expressions.values import Object, Value, lookup, to_string
from roost.forges.base import NotSentError, RefusedError, UnavailableError

_TIMEOUT_SECONDS = 20
_CACHED_PAGES = 500
_FIRST_PENALTY, _LONGEST_PENALTY = 60.0, 3600.0


class _Page(Struct, frozen=True):
    etag: str
    content: bytes
    next_url: str
    total: int  # of all pages' items, if the forge says


class Client:
    """Sends requests for any thread, and keeps pages by their ETag.

    No lock is held while the forge answers, so a request that hangs holds up only its own thread.
    """

    def __init__(self, api_url: str, headers: Mapping[str, str], write_gap: float) -> None:
        self._base = api_url
        self._headers = {"User-Agent": f"roost/{__version__}", **headers}
        self._write_gap = write_gap
        self._http: httpx.Client | None = None
        self._lock = threading.Lock()
        self._pages: OrderedDict[str, _Page] = OrderedDict()
        self._next_write = 0.0
        self._limited_until = 0.0
        self._penalty = _FIRST_PENALTY

    def get(self, path: str, token: str, **query: str | int) -> Value:
        return _decode(self._page(self._url(path, query), token).content)

    def get_all(self, path: str, token: str, **query: str | int) -> list[Object]:
        found: list[Object] = []
        url, visited = self._url(path, query), set()
        while url and url not in visited:
            visited.add(url)
            page = self._page(url, token)
            items = _decode(page.content) or []
            if not isinstance(items, list):
                raise UnavailableError(f"{self._base}{path} did not answer with a list")
            found += (item for item in items if isinstance(item, dict))
            if not page.next_url and items and len(found) < page.total:
                # Some of Gitea's lists have a count but no links.
                url = str(httpx.URL(url).copy_set_param("page", len(visited) + 1))
            else:
                url = page.next_url
        return found

    def send(self, method: str, path: str, token: str, body: Object) -> Value:
        with self._lock:
            pause = max(0.0, self._next_write - time.monotonic())
            self._next_write = time.monotonic() + pause + self._write_gap
        time.sleep(pause)
        headers = {"Content-Type": "application/json"}
        response = self._request(method, self._base + path, token, headers, body)
        if response.request.method != method:  # A 301 or 302 has turned it into a GET.
            raise UnavailableError(f"{self._base} redirects to {response.url}; use that address")
        return _decode(response.content)

    def _url(self, path: str, query: Mapping[str, str | int]) -> str:
        return str(httpx.URL(self._base + path, params=query))

    def _page(self, url: str, token: str) -> _Page:
        with self._lock:
            known = self._pages.get(url)
        response = self._request("GET", url, token, {"If-None-Match": known.etag} if known else {})
        next_url = self._next_url(url, response)
        if known and response.status_code == 304:
            self._remember(url, known)
            return replace(known, next_url=next_url or known.next_url)
        count = response.headers.get("x-total-count", "")
        total = int(count) if count.isdigit() else 0
        page = _Page(response.headers.get("etag", ""), response.content, next_url, total)
        # A full last page stays the same when a further page appears, and a 304 has no links.
        self._remember(url, page if page.etag and (next_url or not _is_full(url, page)) else None)
        return page

    def _remember(self, url: str, page: _Page | None) -> None:
        with self._lock:
            self._pages.pop(url, None)
            if page:
                self._pages[url] = page
            if len(self._pages) > _CACHED_PAGES:
                self._pages.popitem(last=False)

    def _next_url(self, url: str, response: httpx.Response) -> str:
        if not (link := response.links.get("next", {}).get("url")):
            return ""
        if link.startswith(self._base + "/"):
            return link
        # A forge behind a proxy links to its public name. The token goes to no other address.
        return str(httpx.URL(url).copy_with(query=httpx.URL(link).query))

    def _request(
        self, method: str, url: str, token: str, headers: dict[str, str], body: Object | None = None
    ) -> httpx.Response:
        if time.time() < self._limited_until:
            raise NotSentError(self._about_limit())
        if not (token.isascii() and token.isprintable()):  # httpx's own error would quote it.
            raise UnavailableError("a token must be one line of ASCII; check the token's file")
        with self._lock:
            self._http = self._http or httpx.Client(
                headers=self._headers,
                timeout=_TIMEOUT_SECONDS,
                limits=httpx.Limits(max_connections=None),
                follow_redirects=True,
            )
        what = f"{method} {url.partition('?')[0]}"
        try:
            response = self._http.request(
                method,
                url,
                headers=headers | {"Authorization": f"Bearer {token}"},
                content=None if body is None else msgspec.json.encode(body),
            )
        except httpx.HTTPError as error:
            is_unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            kind = NotSentError if is_unsent else UnavailableError
            raise kind(f"{what}: {error or type(error).__name__}") from None
        code = response.status_code
        message = _error_message(response) if code >= 400 else ""
        if self._note_limit(response, message) and code >= 400:
            raise UnavailableError(self._about_limit())
        if code >= 500 or code in (401, 408):
            raise UnavailableError(f"{what}: {code} {message}")
        if code >= 400:
            raise RefusedError(f"{what}: {code} {message}", code)
        self._penalty = _FIRST_PENALTY
        return response

    def _note_limit(self, response: httpx.Response, message: str) -> bool:
        """Note any rate limit, in GitHub's order: Retry-After, reset time, a minute or more."""
        headers, code = response.headers, response.status_code
        reset = headers.get("x-ratelimit-reset", "")
        if code in (403, 429, 503) and (until := _retry_time(headers.get("retry-after", ""))):
            self._limited_until = until
        elif headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
            self._limited_until = int(reset)
        elif code == 429 or (code == 403 and "rate limit" in message.lower()):
            self._limited_until = time.time() + self._penalty
            self._penalty = min(2 * self._penalty, _LONGEST_PENALTY)
        else:
            return False
        return True

    def _about_limit(self) -> str:
        until = time.strftime("%H:%M:%S", time.localtime(self._limited_until))
        return f"{self._base} has set a rate limit until {until}"


def _is_full(url: str, page: _Page) -> bool:
    size, items = httpx.URL(url).params.get("per_page"), _decode(page.content)
    return isinstance(items, list) and str(len(items)) == size


def _retry_time(header: str) -> float | None:
    with suppress(ValueError):
        if header.isdigit():
            return time.time() + int(header)
        return parsedate_to_datetime(header).timestamp()
    return None


def _decode(content: bytes) -> Value:
    try:
        value: Value = msgspec.json.decode(content or b"null")
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise UnavailableError("the forge did not answer with JSON; check its url") from None
    return value


def _error_message(response: httpx.Response) -> str:
    with suppress(UnavailableError):
        if message := to_string(lookup(_decode(response.content), "message")):
            return " ".join(message.split())[:200]
    return response.reason_phrase
