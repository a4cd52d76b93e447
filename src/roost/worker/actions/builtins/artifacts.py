"""actions/upload-artifact and actions/download-artifact."""

import os
import re
import shutil
from collections.abc import Iterable, Set
from pathlib import Path, PurePosixPath

from roost.errors import RoostError, suggest
from roost.store.artifacts import (
    Artifact,
    artifact_folder,
    describe_artifact,
    list_artifacts,
    read_artifact,
)
from roost.store.files import published_folder, remove_tree
from roost.worker.actions.builtins import Inputs
from roost.worker.actions.builtins.copying import CHUNK_BYTES, StoppableReader
from roost.worker.actions.builtins.name_patterns import matches_name
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess

_FORBIDDEN_IN_NAME = re.compile(r'[":<>|*?\r\n\\/]')
_FORBIDDEN_IN_PATH = re.compile(r'[":<>|*?\r\n]')
_IMMUTABLE_SINCE = (4, 0)  # Before this version, uploads of one name were merged.
_FLAT_IF_ALONE_SINCE = (5, 0)


def upload(process: StepProcess, inputs: Inputs) -> None:
    behaviour = inputs.text("if-no-files-found", "warn")
    if behaviour not in ("warn", "error", "ignore"):
        raise RoostError(f'if-no-files-found is "{behaviour}"; write warn, error or ignore')
    glob = process.job.glob(inputs.required("path"), check=process.check_stop)
    found, roots = list(glob.files()), glob.roots()
    root = PurePosixPath(os.path.commonpath(roots)) if roots else PurePosixPath()
    if [path for path, _ in found] == [root]:
        root = root.parent

    def is_hidden(path: PurePosixPath) -> bool:
        return any(name.startswith(".") for name in glob.names_from_root(path))

    with_hidden = _takes_hidden_files(inputs)
    files = [(p.relative_to(root), host) for p, host in found if with_hidden or not is_hidden(p)]
    if files:
        name = inputs.text("name", "artifact")
        if not inputs.flag("archive", default=True):
            if len(files) > 1:
                raise RoostError(f"archive: false takes one file, and {len(files)} match")
            name = files[0][0].name
            files = [(PurePosixPath(name), files[0][1])]
        _store(process, inputs, name, files)
        return
    message = f"No files match {', '.join(inputs.lines('path'))}, so nothing was uploaded."
    if found:
        message += " Hidden files need include-hidden-files: true."
    if behaviour == "error":
        raise RoostError(message)
    (process.log.say if behaviour == "ignore" else process.log.warn)(message)


def _takes_hidden_files(inputs: Inputs) -> bool:
    is_old = inputs.version < (3, 2) or (4, 0) <= inputs.version < (4, 4)
    return inputs.flag("include-hidden-files", default=is_old)


def _store(
    process: StepProcess, inputs: Inputs, name: str, files: list[tuple[PurePosixPath, Path]]
) -> None:
    spec = process.job.spec
    if forbidden := _FORBIDDEN_IN_NAME.search(name):
        raise RoostError(f'the artifact name "{name}" may not have {forbidden[0]!r} in it')
    for path, _ in files:
        if forbidden := _FORBIDDEN_IN_PATH.search(str(path)):
            raise RoostError(f'GitHub refuses to upload "{path}", for its {forbidden[0]!r}')
    stored_name = process.log.masker.disguise(name)
    folder = artifact_folder(spec.run, spec.key, stored_name)
    earlier = read_artifact(folder)
    retried = earlier and earlier.about.job == spec.key and earlier.about.attempt != spec.marker
    with published_folder(folder) as draft:
        _copy(process, ((host, draft / "files" / path) for path, host in files))
        describe_artifact(draft, stored_name, spec.key, spec.marker)
        uploaded = read_artifact(draft)
        if retried or inputs.flag("overwrite"):  # Only now, since the copy may be cancelled.
            remove_tree(folder)
    stored = read_artifact(folder)
    assert stored and uploaded
    if stored.about != uploaded.about:
        if inputs.version >= _IMMUTABLE_SINCE:
            hint = "give each upload its own name, or set overwrite: true"
            raise RoostError(f'this run has an artifact "{name}" already; {hint}')
        _copy(process, ((host, stored.root / path) for path, host in files))
    process.job.artifact_folders[str(stored.id)] = folder
    run_url = f"{spec.github('server_url')}/{spec.github('repository')}/actions/runs"
    process.outputs["artifact-id"] = str(stored.id)
    process.outputs["artifact-url"] = f"{run_url}/{spec.github('run_id')}/artifacts/{stored.id}"
    process.log.say(f'Uploaded {len(files)} {"file" if len(files) == 1 else "files"} as "{name}"')


def _copy(process: StepProcess, pairs: Iterable[tuple[Path, Path]]) -> None:
    """Copies files. As on GitHub, permissions are not kept."""
    for source, target in pairs:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        with StoppableReader(source, process.check_stop) as content, open(target, "xb") as file:
            shutil.copyfileobj(content, file, CHUNK_BYTES)


def _listed(job: JobContext, ids: Set[str]) -> list[Artifact]:
    """The artifacts, oldest first: all of them, or only these ids if the job has seen each."""
    known = job.artifact_folders
    seen = (read_artifact(known[id]) for id in ids if id in known)
    stored = sorted(filter(None, seen), key=lambda artifact: artifact.about.created)
    if not ids or ids != {str(artifact.id) for artifact in stored}:
        stored = list_artifacts(job.spec.run, job.spec.key)
        known.update({str(artifact.id): artifact.folder for artifact in stored})
    return stored


def _matching(
    process: StepProcess, pattern: str = "", ids: Set[str] = frozenset()
) -> dict[str, Artifact]:
    """The matching artifacts by name; without a pattern, all that are `_listed`."""
    stored = _listed(process.job, ids)
    named = ((process.log.masker.reveal(artifact.about.name), artifact) for artifact in stored)
    return {name: found for name, found in named if not pattern or matches_name(pattern, name)}


def _wanted(process: StepProcess, inputs: Inputs) -> dict[str, Artifact]:
    name, ids = inputs.text("name"), set(inputs.text("artifact-ids").replace(",", " ").split())
    if name and ids:
        raise RoostError("name and artifact-ids cannot be given together")
    if not (name or ids):
        return _matching(process, inputs.text("pattern"))
    spec, masker = process.job.spec, process.log.masker
    folder = artifact_folder(spec.run, spec.key, masker.disguise(name))
    if name and (named := read_artifact(folder)):  # which spares reading all the others
        return {masker.reveal(named.about.name): named}
    every = _matching(process, ids=ids)
    found = {n: a for n, a in every.items() if n.lower() == name.lower() or str(a.id) in ids}
    if name and not found:
        hint = suggest(name, every) or "no job before this one uploaded any"
        raise RoostError(f'this run has no artifact "{name}"; {hint}')
    if missing := sorted(ids - {str(artifact.id) for artifact in found.values()}):
        message = f"no artifact of this run has the id {', '.join(missing)}"
        if not found:
            raise RoostError(message)
        process.log.warn(message)
    return found


def download(process: StepProcess, inputs: Inputs) -> None:
    job, this_run = process.job, process.job.spec.github("run_id")
    if inputs.text("github-token") and inputs.text("run-id", this_run) != this_run:
        raise RoostError("Roost downloads artifacts of this run only, and run-id names another")
    artifacts = _wanted(process, inputs)
    destination = inputs.text("path", inputs.text("name") if inputs.version < (2, 0) else ".")
    alone = len(artifacts) == 1 and inputs.version >= _FLAT_IF_ALONE_SINCE
    flat = alone or inputs.text("name") or inputs.flag("merge-multiple")
    for name, artifact in artifacts.items():
        folder = destination if flat else f"{destination}/{name}"
        pairs = (
            (file, job.locate(f"{folder}/{file.relative_to(artifact.root)}"))
            for file in artifact.files()
        )
        _copy(process, pairs)
        process.log.say(f'Downloaded "{name}" to {folder}')
    process.outputs["download-path"] = job.executor.inside(job.locate(destination))


def merge(process: StepProcess, inputs: Inputs) -> None:
    if not (artifacts := _matching(process, inputs.text("pattern"))):
        raise RoostError(f"no artifact matches {inputs.text('pattern', '*')}")
    apart, with_hidden = inputs.flag("separate-directories"), _takes_hidden_files(inputs)
    found = [
        (PurePosixPath(artifact.about.name if apart else "", file.relative_to(artifact.root)), file)
        for artifact in artifacts.values()
        for file in artifact.files()
    ]
    files = [(path, file) for path, file in found if with_hidden or "/." not in f"/{path}"]
    _store(process, inputs, inputs.text("name", "merged-artifacts"), files)
    for artifact in artifacts.values() if inputs.flag("delete-merged") else ():
        remove_tree(artifact.folder)
