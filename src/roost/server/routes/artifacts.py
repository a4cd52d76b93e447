"""A run's artifacts."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from roost.server.app_state import find_run
from roost.server.readers.artifacts import artifacts_of, as_zip, find_artifact
from roost.server.routing import get, get_json
from roost.server.streaming import BlockFileResponse, attachment, download
from roost.store.artifacts import Artifact
from roost.store.files import fresh


def _artifact(request: Request) -> Artifact:
    artifact = find_artifact(find_run(request).folder, request.path_params["artifact"])
    if artifact is None:
        raise HTTPException(404, "the run has no such artifact")
    return artifact


def _artifact_zip(request: Request) -> Response:
    artifact = _artifact(request)
    return download(as_zip(artifact), f"{artifact.about.name}.zip", "application/zip")


def _artifact_file(request: Request) -> Response:
    if not (path := _artifact(request).file(request.path_params["path"])):
        raise HTTPException(404, "the artifact has no such file")
    # Never shown in the browser: a job wrote it, and it would have the dashboard's origin.
    headers = attachment(request.path_params["path"].rpartition("/")[2])
    return BlockFileResponse(fresh(path), headers=headers, media_type="application/octet-stream")


ROUTES = [
    get_json("/api/runs/{run}/artifacts", "guest", lambda r: artifacts_of(find_run(r).folder)),
    get("/api/runs/{run}/artifacts/{artifact}/zip", "guest", _artifact_zip),
    get("/api/runs/{run}/artifacts/{artifact}/files/{path:path}", "guest", _artifact_file),
]
