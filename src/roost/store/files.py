"""File operations that stay correct when a process dies halfway or another host looks on.

Training's agents import this too, so it keeps to Python 3.9 and the standard library.
"""

import os
import re
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_UNSAFE_IN_NAME = re.compile(r"[^A-Za-z0-9_.+-]|^\.")
_LONGEST_NAME = 80


def safe_name(text: str) -> str:
    """A file name that is readable where it can be, and differs whenever the text does."""
    plain = _UNSAFE_IN_NAME.sub("_", text)
    if plain == text and 0 < len(text) <= _LONGEST_NAME:
        return text
    from hashlib import sha256

    digest = sha256(text.encode(errors="surrogateescape")).hexdigest()
    return f"{plain[-_LONGEST_NAME:].lstrip('.')}~{digest[:16]}"


def fresh(path: Path) -> Path:
    """Make this host forget what it has cached about a path that another may have written.

    A shared file system remembers for up to a minute that a name was missing, and a file's size,
    and one process's early look misleads all the others. Returns the path.
    """
    try:
        # A name that is to be created is looked up anew. Nothing is: a folder cannot be linked.
        # Taken from another file system, it is refused before auditd would log a denial.
        os.link("/dev", path)
    except FileExistsError:
        return path
    except OSError:
        pass
    try:
        # NFS believes that a name is missing until its folder has changed, which opening checks.
        os.close(os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY))
    except FileNotFoundError:
        fresh(path.parent)
    except OSError:
        pass
    return path


def refresh_tree(path: Path) -> None:
    """Make everything in a folder `fresh`, for a program that looks there by itself."""
    for folder, subfolders, names in os.walk(fresh(path)):
        for name in (*subfolders, *names):
            if not os.path.lexists(inner := Path(folder, name)):
                fresh(inner)


def temporary_sibling(path: Path) -> Path:
    return path.with_name(f".{os.urandom(6).hex()}.tmp")


def write_whole(path: Path, content: bytes, mode: int = 0o666, durable: bool = False) -> None:
    """Replace a file so that readers see the old content or the new, never a part.

    With `durable`, the new content also outlasts a power cut.
    """
    _publish(path, content, mode, durable, os.replace)


def write_once(path: Path, content: bytes, durable: bool = False) -> bool:
    """Create a file whole, or return False if it exists. Of several writers, one succeeds."""
    try:
        _publish(path, content, 0o666, durable, os.link)
    except FileExistsError:
        return False
    return True


def _publish(
    path: Path, content: bytes, mode: int, durable: bool, put: Callable[[Path, Path], None]
) -> None:
    draft = temporary_sibling(path)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        put(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def published_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which then appears at `path`, unless another got there first."""
    draft = temporary_sibling(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        try:
            draft.rename(path)
        except OSError:
            if not fresh(path).is_dir():
                raise
    finally:
        remove_tree(draft)


def list_folder(path: Path) -> list[str]:
    """Sorted names, without drafts. A missing folder is an empty one."""
    try:
        return sorted(name for name in os.listdir(fresh(path)) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_tree(path: Path) -> None:
    """Removes what it can, read-only folders included, and follows no symlink."""
    import shutil

    shutil.rmtree(fresh(path), ignore_errors=True)
    if path.is_symlink() or not path.exists():
        return
    for folder, subfolders, _ in os.walk(path):
        for inner in (folder, *(os.path.join(folder, name) for name in subfolders)):
            if not os.path.islink(inner):
                with suppress(OSError):
                    os.chmod(inner, stat.S_IRWXU)
    shutil.rmtree(path, ignore_errors=True)


def tree_size(path: Path) -> int:
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def disk_usage(path: Path) -> int:
    """The space that a file or folder takes, in whole blocks."""
    total = 0
    inside = (
        os.path.join(top, n) for top, folders, files in os.walk(path) for n in folders + files
    )
    for entry in (str(path), *inside):
        with suppress(OSError):
            total += os.lstat(entry).st_blocks * 512
    return total


def write_fully(fd: int, content: bytes) -> None:
    written = os.write(fd, content)
    while written < len(content):
        written += os.write(fd, content[written:])


def read_when_there(path: Path, seconds: float = 90) -> bytes:
    """Read a file that another node wrote, and that may show up here only a while later."""
    give_up = time.monotonic() + seconds
    while not fresh(path).exists() and time.monotonic() < give_up:
        time.sleep(0.2)
    return path.read_bytes()
