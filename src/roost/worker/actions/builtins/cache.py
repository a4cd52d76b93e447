"""actions/cache, with GitHub's rules for keys and for which branch may read whose entries."""

import hashlib
import os
import shutil
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.store.caches import drop_if_purged, places
from roost.store.files import fresh, list_folder, published_folder, remove_tree, safe_name
from roost.worker.actions.builtins import Inputs, PostStep
from roost.worker.actions.builtins.copying import CHUNK_BYTES, StoppableReader
from roost.worker.runtime.job_context import JobContext
from roost.worker.runtime.step_process import StepProcess

_MAX_KEY_LENGTH = 512
_MAX_KEYS = 10
_MAX_RELOCATED_BYTES = 64 * 1024


class _Entry(Struct, frozen=True):
    key: str
    created: int
    job_folder: str  # of the job that saved it


def restore_and_save(process: StepProcess, inputs: Inputs) -> PostStep:
    matched = _restore(process, inputs)

    def post(process: StepProcess) -> None:
        if matched == _key(inputs):
            process.log.say("The cache was hit exactly, so it is not saved again.")
        else:
            save(process, inputs)

    return post


def restore(process: StepProcess, inputs: Inputs) -> None:
    process.outputs["cache-primary-key"] = _key(inputs)
    if (matched := _restore(process, inputs)) is not None:
        process.outputs["cache-matched-key"] = matched


def _key(inputs: Inputs) -> str:
    return _checked(inputs.required("key"))


def _checked(key: str) -> str:
    if len(key) > _MAX_KEY_LENGTH or "," in key:
        raise RoostError(f"a cache key may have no comma and at most {_MAX_KEY_LENGTH} characters")
    return key


def _entries_folders(job: JobContext, inputs: Inputs, ref: str, trusted: bool) -> list[Path]:
    """The folders of the entries that one ref has saved for these paths, the current first."""
    paths = "\n".join(inputs.lines("path")) or inputs.required("path")
    for name, folder in _anchors(job).items():
        paths = paths.replace(folder, name) if folder != "/" else paths
    scope = repr((job.spec.github("repository").lower(), ref, trusted, paths))
    return places(job.spec.home.cache, f"entries/{hashlib.sha256(scope.encode()).hexdigest()[:24]}")


def _anchors(job: JobContext) -> dict[str, str]:
    """The folders that entries' paths are relative to, since they differ from job to job."""
    work = job.executor.inside(job.spec.folders.work)
    return {"work": work, "home": job.executor.home(), "root": "/"}


def _restore(process: StepProcess, inputs: Inputs) -> str | None:
    keys = [_key(inputs), *map(_checked, inputs.lines("restore-keys"))]
    if len(keys) > _MAX_KEYS:
        raise RoostError(f"a cache may have at most {_MAX_KEYS - 1} restore-keys")
    if found := _find(process, inputs, keys):
        folder, entry = found
        try:
            if not inputs.flag("lookup-only"):
                _extract(process, folder, entry)
            os.utime(folder)
        except (RoostError, OSError, tarfile.TarError) as error:  # As on GitHub, only a miss.
            process.log.warn(f"The cache could not be restored: {error}")
            if isinstance(error, tarfile.TarError):
                remove_tree(folder)  # It would keep a sound one from being saved.
            drop_if_purged(folder, "files.tar")
        else:
            process.log.say(f"Cache restored from key: {entry.key}")
            process.outputs["cache-hit"] = str(entry.key == keys[0]).lower()
            return entry.key
    if inputs.flag("fail-on-cache-miss"):
        raise RoostError(f"no cache has the key {keys[0]}, and fail-on-cache-miss is set")
    process.log.say(f"No cache for: {', '.join(keys)}")
    return None


def _find(process: StepProcess, inputs: Inputs, keys: list[str]) -> tuple[Path, _Entry] | None:
    spec = process.job.spec
    bases = (spec.github("base_ref"), spec.github("event", "repository", "default_branch"))
    scopes = [(spec.github("ref"), spec.trusted), *((f"refs/heads/{b}", True) for b in bases if b)]
    for ref, trusted in scopes:
        parents = _entries_folders(process.job, inputs, ref, trusted)
        exact = (parent / safe_name(process.log.masker.disguise(keys[0])) for parent in parents)
        if found := next(_entries(process, (one for one in exact if fresh(one).is_dir())), None):
            return found
        likely = (one for top in parents for one in _likely_folders(process, top, tuple(keys)))
        entries = dict(_entries(process, likely))
        for key in keys:
            if fitting := [path for path, entry in entries.items() if entry.key.startswith(key)]:
                best = max(fitting, key=lambda f: (entries[f].key == key, entries[f].created))
                return best, entries[best]
    return None


def _likely_folders(process: StepProcess, parent: Path, keys: tuple[str, ...]) -> Iterator[Path]:
    """The entries' folders, less those whose key the job has read before, and which do not fit."""
    known, reveal = process.job.cache_keys, process.log.masker.reveal
    for name in list_folder(parent):
        if name not in known or reveal(known[name]).startswith(keys):
            yield parent / name


def _entries(process: StepProcess, folders: Iterable[Path]) -> Iterator[tuple[Path, _Entry]]:
    for folder in folders:
        try:
            entry = msgspec.json.decode(fresh(folder / "entry.json").read_bytes(), type=_Entry)
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            remove_tree(folder)
            continue
        process.job.cache_keys[folder.name] = entry.key
        yield folder, msgspec.structs.replace(entry, key=process.log.masker.reveal(entry.key))


def save(process: StepProcess, inputs: Inputs) -> None:
    """Saves the cache. As on GitHub, failing to do so never fails a job."""
    try:
        _save(process, inputs)
    except (RoostError, OSError) as error:
        process.log.warn(f"The cache was not saved: {error}")


def _save(process: StepProcess, inputs: Inputs) -> None:
    job, key = process.job, process.log.masker.disguise(_key(inputs))
    parents = _entries_folders(job, inputs, job.spec.github("ref"), job.spec.trusted)
    folder = parents[0] / safe_name(key)
    if any(fresh(parent / folder.name).exists() for parent in parents):
        process.log.say(f"A cache with the key {_key(inputs)} exists already, and is kept.")
        return
    # As on GitHub, a folder that matches is saved whole, so `!` cannot reach into it.
    tops = job.glob(inputs.required("path"), descendants=False, check=process.check_stop).matches()
    if not (matches := _with_contents(tops, process.check_stop)):
        process.log.warn("None of the paths to cache exists, so nothing is saved.")
        return
    anchors = _anchors(job)
    with published_folder(folder) as draft:
        with tarfile.TarFile(draft / "files.tar", "w", copybufsize=CHUNK_BYTES) as archive:
            for path, host in matches.items():
                name = next(name for name, top in anchors.items() if path.is_relative_to(top))
                _add(archive, host, str(name / path.relative_to(anchors[name])), process.check_stop)
        entry = _Entry(key, time.time_ns(), str(job.spec.folders.root))
        (draft / "entry.json").write_bytes(msgspec.json.encode(entry))
    process.log.say(f"Cache saved with key: {_key(inputs)}")


def _with_contents(
    tops: Iterable[tuple[PurePosixPath, Path]], check: Callable[[], None]
) -> dict[PurePosixPath, Path]:
    """These paths and all below them, depth first, each with its path on the host."""
    found: dict[PurePosixPath, Path] = {}
    pending = list(tops)[::-1]
    while pending:
        check()
        path, host = pending.pop()
        if path not in found and not host.is_symlink() and host.is_dir():
            pending += ((path / n, host / n) for n in sorted(os.listdir(host), reverse=True))
        found[path] = host
    return found


def _add(archive: tarfile.TarFile, host: Path, name: str, check: Callable[[], None]) -> None:
    check()
    member = archive.gettarinfo(host, name)
    if member and member.isreg():
        with StoppableReader(host, check) as content:
            archive.addfile(member, content)
    elif member:  # A socket has none.
        archive.addfile(member)


def _extract(process: StepProcess, folder: Path, entry: _Entry) -> None:
    job = process.job
    anchors, old, new = _anchors(job), entry.job_folder, str(job.spec.folders.root)
    # tarfile would search the whole archive for each hard link's file.
    files: dict[str, tarfile.TarInfo] = {}
    written: dict[tuple[str, bool], Path] = {}  # by that file's name, and whether it was relocated
    with (
        StoppableReader(folder / "files.tar", process.check_stop) as stored,
        tarfile.TarFile(fileobj=stored) as archive,
    ):
        for member in archive:
            anchor, _, relative = member.name.partition("/")
            path = PurePosixPath(anchors[anchor], relative)
            if member.isdir():
                job.locate(str(path)).mkdir(parents=True, exist_ok=True)
                continue
            target = job.locate(str(path.parent)) / path.name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            if member.issym():
                target.symlink_to(member.linkname.replace(old, new))
                continue
            source = files.get(member.linkname) if member.islnk() else member
            if source is None:
                raise tarfile.ReadError(f"{member.name} is a link to a file that it lacks")
            files[member.name] = source
            relocate = _may_name_its_folder(path) and 0 < source.size < _MAX_RELOCATED_BYTES
            if _link(written.get((source.name, relocate)), target):
                continue
            if content := archive.extractfile(source):
                with open(target, "xb") as file:
                    if relocate:
                        file.write(_relocated(content.read(), old, new))
                    shutil.copyfileobj(content, file, CHUNK_BYTES)
                target.chmod(member.mode & 0o777)
                os.utime(target, (member.mtime, member.mtime))
                written[source.name, relocate] = target


def _link(existing: Path | None, target: Path) -> bool:
    """Makes a hard link, if there is a file to link to and the file system allows it."""
    if existing:
        with suppress(OSError):
            os.link(existing, target, follow_symlinks=False)
            return True
    return False


def _may_name_its_folder(path: PurePosixPath) -> bool:
    """On GitHub every job has the same paths, and cached virtualenvs rely on that."""
    is_editable_hook = path.name.startswith("__editable__")
    return path.parent.name == "bin" or path.suffix in (".pth", ".cfg") or is_editable_hook


def _relocated(content: bytes, old: str, new: str) -> bytes:
    return content if b"\0" in content else content.replace(os.fsencode(old), os.fsencode(new))
