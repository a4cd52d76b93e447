"""Clients that stall hold little of the server's memory, and those that read get everything."""

import asyncio
import io
import socket
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import pytest
from starlette.requests import Request
from starlette.responses import Response

from roost.server.principals import Principal
from roost.server.readers import BLOCK_BYTES
from roost.server.routing import get
from roost.server.streaming import BlockResponse, SpoolMiddleware
from tests.project import wait_until
from tests.server.served import TOKEN

STEPS = r"""
    - run: for n in $(seq 300); do printf '%07000d\n' $n; done
    - run: |
        printf '%0900000d' 1 > "$GITHUB_STEP_SUMMARY"
        mkdir -p out/many; seq 500000 > out/model; (cd out/many; seq 250 | xargs touch)
    - {uses: actions/upload-artifact@v4, with: {name: out, path: out}}
"""
PATHS = ("artifacts/ci:out/zip", "artifacts/ci:out/files/model", "log/text?job=ci/a", "summaries")


def test_stalled_clients_leave_nothing_behind_and_others_get_everything(served, project):
    project.steps(STEPS)
    run = f"/api/runs/{project.run()['id']}"

    def open_files():
        return len(list(Path(f"/proc/{served.process.pid}/fd").iterdir()))

    served.get(run)
    before = open_files()
    stalled = []
    for path in PATHS * 3:
        stalled.append(
            client := socket.create_connection(("127.0.0.1", served.client.base_url.port))
        )
        head = f"GET {run}/{path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
        client.sendall(f"{head}\r\n\r\n".encode())
        assert client.recv(12) == b"HTTP/1.1 200"

    archive, model, log, summaries = (served.client.get(f"{run}/{path}") for path in PATHS)
    files = zipfile.ZipFile(io.BytesIO(archive.content))
    assert sorted(files.namelist()) == sorted(["model", *(f"many/{n}" for n in range(1, 251))])
    assert files.read("model") == model.content and model.text.split()[-1] == "500000"
    assert summaries.json()[0]["markdown"] == f"{1:0900000}"
    lines = served.get(f"{run}/log/lines", job="ci/a", step="1", start=2, count=250)
    assert [line["number"] for line in lines] == list(range(2, 252))
    assert "\n".join(line["text"] for line in lines) in log.text

    for client in stalled:
        client.close()
    wait_until(lambda: open_files() <= before, seconds=20)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_large_reply_goes_out_in_blocks_if_there_is_room_for_it(monkeypatch, has_room):
    content, sent = bytes(range(256)) * 1000, []
    if not has_room:
        monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "w+b"))  # noqa: SIM115

    async def send(message):
        sent.append(message.get("body", b""))

    asyncio.run(SpoolMiddleware(Response(content))({"type": "http"}, None, send))
    assert b"".join(sent) == content
    assert max(map(len, sent)) == (BLOCK_BYTES if has_room else len(content))


def test_few_replies_of_a_route_are_made_at_once():
    at_work, counts = set(), []

    def endpoint(_):
        at_work.add(threading.get_ident())
        time.sleep(0.01)
        counts.append(len(at_work))
        at_work.remove(threading.get_ident())

    async def ask_at_once():
        route = get("/", "viewer", endpoint)
        request = Request({"type": "http", "user": Principal(role="viewer")})
        await asyncio.gather(*(route.endpoint(request) for _ in range(30)))

    asyncio.run(ask_at_once())
    assert len(counts) == 30 and max(counts) <= 4


def test_blocks_are_large_only_while_few_downloads_are_under_way():
    async def stall(clients):
        held = asyncio.Queue()

        async def send(message):
            if "body" in message:
                held.put_nowait(len(message["body"]))
                await asyncio.Event().wait()

        def download():
            response = BlockResponse((bytes(BLOCK_BYTES) for _ in range(100)), "text/plain")
            return asyncio.create_task(response({"type": "http"}, asyncio.Event().wait, send))

        async with asyncio.timeout(20):
            _under_way = [download() for _ in range(clients)]
            return [await held.get() for _ in range(clients)]

    assert sum(asyncio.run(stall(100))) < 1.5 * 100 * BLOCK_BYTES
    assert asyncio.run(stall(1))[0] >= 8 * BLOCK_BYTES
