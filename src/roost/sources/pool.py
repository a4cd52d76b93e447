"""A pool: the git objects of one checkout's snapshots, in a folder under ROOST_HOME/sources.

Runs that start and sweeps that delete share a pool without a lock, so that neither waits for a
suspended other. Each first makes a folder in the pool, and then looks for the other's. A sweep
that finds a run's gives up. A run that finds a sweep's removes it, which stops the sweep, because
a sweep deletes a file only by moving it into its folder first.
"""

import errno
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from roost.errors import RoostError
from roost.processes import ProcessId
from roost.sources.git import GitError, RunningGit, git, store_env
from roost.store.files import disk_usage, list_folder, remove_tree, safe_name
from roost.store.home import Home
from roost.store.record import RunRecord, Snapshot

_USE, _SWEEP = "use+", "sweep+"
_ELSEWHERE_SECONDS = 6 * 3600  # how long another host's process is taken to be starting its run
_LONGEST_POINTER = 1024  # in bytes, by the specification of Git LFS


def pool_of(home: Home, root: Path, object_format: str) -> Path:
    suffix = "" if object_format == "sha1" else f"+{object_format}"
    return home.sources / safe_name(f"{root}{suffix}")


@contextmanager
def in_use(pool: Path) -> Iterator[Path]:
    """Keeps sweeps out of a pool, and yields a folder in it for temporary files.

    Hold it until the run that needs the pool is stored.
    """
    name = "+".join(map(str, (*astuple(ProcessId.current()), os.urandom(4).hex())))
    own = pool / f"{_USE}{name}"
    while not own.is_dir():
        pool.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # A sweep has just removed the empty pool.
            own.mkdir()
    try:
        _stop_sweeps(pool)
        yield own
    finally:
        remove_tree(own)


def needed_by(record: RunRecord) -> Snapshot | None:
    """The run's snapshot, with a ref for each commit that its event, inputs or workflows name.

    A job may fetch those by id, even if no branch leads to them.
    """
    if not (snapshot := record.snapshot):
        return None
    text = msgspec.json.encode(replace(record, snapshot=None)).decode()
    named = re.findall(rf"\b[0-9a-f]{{{len(snapshot.commit)}}}\b", text)
    return replace(snapshot, refs=snapshot.refs | {sha: sha for sha in named})


class Garbage(Struct, frozen=True):
    """What a pool holds that none of some snapshots needs."""

    pool: Path
    snapshots: tuple[Snapshot, ...]
    size: int

    def remove(self) -> int:
        """Deletes it, and returns the bytes that went.

        It spares what any run that is stored by now needs, so delete runs first. It stops early,
        and harmlessly, if a run of that repository is starting.
        """
        pool, sweep = self.pool, self.pool / f"{_SWEEP}{os.urandom(6).hex()}"
        before = disk_usage(pool)
        try:
            sweep.mkdir()
        except FileNotFoundError:
            return 0
        try:
            _stop_sweeps(pool, sweep.name)
            if not _is_in_use(pool) and (stored := _stored_snapshots(pool)) is not None:
                _sweep(pool, [*self.snapshots, *stored], sweep)
        except (OSError, GitError):
            if sweep.is_dir():
                raise
        finally:
            remove_tree(sweep)
        with suppress(OSError):
            pool.rmdir()
        return max(0, before - disk_usage(pool))


def unreferenced(pool: Path, snapshots: Iterable[Snapshot]) -> Garbage:
    """Measures what a pool holds beyond these snapshots. Those of other pools are ignored.

    Nothing is garbage in a pool that git cannot read. In one that a starting run is using, it has
    to wait for a later prune, but still counts, so that nothing of more value goes in its place.
    """
    own = tuple(snapshot for snapshot in snapshots if _is_in(pool, snapshot.objects))
    size = 0
    with suppress(FileNotFoundError, GitError):  # also if another sweep gets ahead
        plan = _plan(pool, own)
        size = sum(map(disk_usage, plan.unneeded)) - plan.rescued_size
    return Garbage(pool, own, size)


class _Plan(Struct, frozen=True):
    unneeded: list[Path]  # in the order in which to delete them
    rescued: set[str] = set()  # needed objects of those packs, which get a new pack first
    rescued_size: int = 0


def _is_in(pool: Path, objects: str) -> bool:
    return Path(objects).parent.name == pool.name  # ROOST_HOME may have several paths.


def _is_in_use(pool: Path) -> bool:
    return any(_is_held(pool / name) for name in list_folder(pool))


def _is_held(entry: Path) -> bool:
    """Whether this is the folder of a run that is starting."""
    if not entry.name.startswith(_USE):
        return False
    host, boot, pid, started, _ = entry.name.removeprefix(_USE).rsplit("+", 4)
    if (is_alive := ProcessId(host, boot, int(pid), started).is_alive()) is not None:
        return is_alive
    with suppress(FileNotFoundError):
        return time.time() - entry.stat().st_mtime < _ELSEWHERE_SECONDS
    return False


def _stop_sweeps(pool: Path, spared: str = "") -> None:
    for name in list_folder(pool):
        while name.startswith(_SWEEP) and name != spared:
            remove_tree(pool / name)
            try:
                (pool / name).rmdir()
            except FileNotFoundError:
                break
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise
                # It may hold a file that NFS keeps for its last reader.
                with suppress(FileNotFoundError):
                    (pool / name).rename(pool / f".{name}")


def _stored_snapshots(pool: Path) -> list[Snapshot] | None:
    """The snapshots of all stored runs in a pool. None if one of those runs cannot be read."""
    home, found = Home(pool.parent.parent), []
    for run in map(home.run, home.run_ids()):
        with suppress(FileNotFoundError, NotADirectoryError):
            borrowed = os.fsdecode((run.source / "objects/info/alternates").read_bytes())
            if _is_in(pool, borrowed.removesuffix("\n")):
                try:
                    found.append(needed_by(run.read_record()))
                except RoostError:
                    return None
    return [snapshot for snapshot in found if snapshot]


def _sweep(pool: Path, snapshots: Collection[Snapshot], sweep: Path) -> None:
    plan = _plan(pool, snapshots)
    new = _repack(pool, plan.rescued, sweep) if plan.rescued else []
    for path in plan.unneeded:
        if path not in (sweep, *new):
            doomed = path.rename(sweep / "doomed")
            if doomed.is_dir():
                remove_tree(doomed)
            else:
                doomed.unlink()


def _repack(pool: Path, objects: set[str], sweep: Path) -> list[Path]:
    listing = "".join(f"{sha}\n" for sha in objects)
    options = ("--quiet", "--window=0", "--delta-base-offset")
    names = git(
        pool, "pack-objects", *options, str(sweep / "pack"), env=store_env(pool), stdin=listing
    )
    files = [f"pack-{name}{suffix}" for name in names.split() for suffix in (".pack", ".idx")]
    return [(sweep / file).rename(pool / "objects/pack" / file) for file in files]


def _plan(pool: Path, snapshots: Collection[Snapshot]) -> _Plan:
    """Keeps one copy of each needed object. The rest goes, with what killed processes left."""
    names = sorted(os.listdir(pool), key=lambda name: name != "config")
    entries = [pool / name for name in names if not _is_held(pool / name)]
    if not snapshots:
        return _Plan(entries)  # Without its config, a half-deleted pool is created anew.
    needed = reachable(pool, snapshots)
    unneeded = [path for path in entries if path.name.startswith((".", _USE, _SWEEP))]
    unneeded += _unneeded_large_files(pool, needed)
    packs = _plan_packs(pool, needed)
    for folder in (pool / "objects").glob("??"):
        unneeded += (file for file in folder.iterdir() if folder.name + file.name not in needed)
    unneeded += (pool / "objects").glob("tmp_*")
    return _Plan(unneeded + packs.unneeded, packs.rescued, packs.rescued_size)


def reachable(pool: Path, snapshots: Iterable[Snapshot]) -> set[str]:
    """The objects that the snapshots' commits and refs lead to, even those that the pool lacks."""
    tips: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for snapshot in snapshots:
        tips[snapshot.shallow] |= {snapshot.commit, snapshot.head, *snapshot.refs.values()}
    options = ("--objects", "--no-object-names", "--missing=print", "--ignore-missing")
    found: set[str] = set()
    for shallow, shas in tips.items():
        with ExitStack() as stack:
            env, stdin = store_env(pool), "".join(f"{sha}\n" for sha in shas)
            if shallow:
                from tempfile import NamedTemporaryFile

                file = stack.enter_context(NamedTemporaryFile("w"))
                print(*shallow, sep="\n", file=file, flush=True)
                env["GIT_SHALLOW_FILE"] = file.name
            listing = git(pool, "rev-list", *options, "--stdin", env=env, stdin=stdin)
            found.update(listing.replace("?", "").split())
    return found


def _plan_packs(pool: Path, needed: set[str]) -> _Plan:
    """Chooses the packs to keep, and takes what they provide out of `needed`.

    Each `git gc` in the checkout brings the pool a new pack, which repeats most of the old ones.
    """
    folder = pool / "objects/pack"
    packs = [index.with_suffix(".pack") for index in folder.glob("pack-*.idx")]
    about = {pack: pack.stat() for pack in packs if pack.exists()}
    kept, rescued, rescued_size = set(), set[str](), 0
    # A pack that is still hard-linked from the checkout takes no space of its own.
    for pack in sorted(about, key=lambda p: (about[p].st_nlink == 1, -about[p].st_mtime)):
        sizes = _packed_sizes(pool, pack)
        provided = needed & sizes.keys()
        needed -= provided
        size = sum(sizes[sha] for sha in provided)
        if provided and (about[pack].st_nlink > 1 or 2 * size >= sum(sizes.values())):
            kept.add(pack.stem)
        else:
            rescued |= provided
            rescued_size += size
    unneeded = [file for file in folder.glob("*") if file.stem not in kept]
    # An index must go before the pack that it announces.
    return _Plan(sorted(unneeded, key=lambda file: file.suffix != ".idx"), rescued, rescued_size)


def _packed_sizes(pool: Path, pack: Path) -> dict[str, int]:
    index = pack.with_suffix(".idx").read_bytes()
    listing = RunningGit(pool, "show-index", env=store_env(pool)).output_bytes(index).decode()
    rows = sorted((int(offset), sha) for offset, sha, *_ in map(str.split, listing.splitlines()))
    ends = [*(offset for offset, _ in rows[1:]), pack.stat().st_size]
    return {sha: end - offset for (offset, sha), end in zip(rows, ends, strict=False)}


def possible_pointers(pool: Path, blobs: Iterable[tuple[str, int]]) -> str:
    """The texts of the blobs, given by id and size, that are small enough to point into Git LFS."""
    small = "\n".join(sha for sha, size in blobs if size <= _LONGEST_POINTER)
    return git(pool, "cat-file", "--batch", env=store_env(pool), stdin=small)


def _unneeded_large_files(pool: Path, needed: set[str]) -> list[Path]:
    """The files of Git LFS to which no needed object points."""
    files = [Path(top, name) for top, _, names in os.walk(pool / "lfs") for name in names]
    if not files:
        return []
    columns = "--batch-check=%(objectname) %(objecttype) %(objectsize)"
    listing = git(pool, "cat-file", columns, env=store_env(pool), stdin="\n".join(needed))
    blobs = (line.split() for line in listing.splitlines() if " blob " in line)
    texts = possible_pointers(pool, ((sha, int(size)) for sha, _, size in blobs))
    wanted = set(re.findall(r"sha256:([0-9a-f]{64})", texts))
    return [file for file in files if file.name not in wanted]
