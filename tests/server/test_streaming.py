"""Clients that stall hold little of the server's memory, and those that read get everything."""

import asyncio
import io
import socket
import tempfile
import zipfile
from pathlib import Path

import pytest
from starlette.responses import Response

from roost.server.readers import BLOCK_BYTES
from roost.server.streaming import SpoolMiddleware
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
