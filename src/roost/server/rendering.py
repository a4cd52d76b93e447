"""Templates, and how they write times, sizes and addresses. All text in them is escaped."""

import time
from pathlib import Path
from urllib.parse import quote, urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from roost import __version__
from roost.admission.line import memory_size
from roost.expressions.values import to_string
from roost.planning.runners import count_of
from roost.server.principals import principal_of
from roost.times import clock_time, timestamp


def make_templates(prefix: str) -> jinja2.Environment:
    """Set up Jinja. `prefix` is the path of the dashboard's public address."""

    def url(*parts: str, **query: object) -> str:
        path = quote("/".join(parts), errors="replace")
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{prefix}/{path}?{given}" if given else f"{prefix}/{path}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(url=url, version=__version__, duration=duration, count_of=count_of)
    templates.filters.update(
        ago=ago, stamp=timestamp, size=size, figure=figure, time_span=time_span
    )
    templates.filters.update(as_text=to_string, memory_size=memory_size, clock_time=clock_time)
    templates.tests["web_address"] = lambda text: text.startswith(("http://", "https://"))
    return templates


def render(request: Request, template: str, **values: object) -> Response:
    templates: jinja2.Environment = request.app.state.templates
    page = templates.get_template(template).render(values, principal=principal_of(request))
    return HTMLResponse(page.encode(errors="replace"))


def duration(start: float | None, end: float | None) -> str:
    return "" if start is None else time_span(max(0, (end or time.time()) - start))


def time_span(length: float) -> str:
    minutes, seconds = divmod(round(length), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def ago(moment: float) -> str:
    passed = time.time() - moment
    if passed > 30 * 86400:
        return timestamp(moment)[:10]
    for seconds, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if passed >= seconds:
            return f"{count_of(int(passed // seconds), unit)} ago"
    return "just now"


def size(count: int) -> str:
    for least, unit in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if count >= least:
            return f"{count / least:.1f} {unit}"
    return f"{count} B"


def figure(number: float) -> str:
    return f"{number:,.1f}" if number >= 10 else f"{number:.3g}"
