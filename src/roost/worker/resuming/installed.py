"""Finds wheels, and the Python packages that were installed from local files, and removes them.

    python installed.py find OUTPUT    writes those of the system's own folders to a file, as JSON
    python installed.py remove INFO...

In a container it runs under the image's Python, back to 3.6, and so imports nothing of Roost's.
"""

import csv
import glob
import json
import os
import shutil
import sys
import zipfile
from contextlib import suppress
from pathlib import PurePath
from urllib.parse import unquote, urlsplit

_DEEPEST = 10
_PASSED_OVER = (".git", "node_modules", "__pycache__", "pkgs")
_SYSTEM = "/usr/lib /usr/lib64 /usr/local /opt /root /tmp"


def find(folders: "list[str]") -> "list[dict[str, object]]":
    """The fields of a `Package` for each one below the folders."""
    found = []
    pending = [(folder, 0) for folder in folders]
    while pending:
        folder, depth = pending.pop()
        holds_packages = folder.endswith("-packages")
        goes_deeper = depth < _DEEPEST and not holds_packages
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                suffix = os.path.splitext(entry.name)[1]
                if suffix in _READERS and (holds_packages or "egg" not in suffix):
                    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile):
                        found.append({"info": entry.path, **_READERS[suffix](entry.path)})
                elif goes_deeper and entry.is_dir(follow_symlinks=False):
                    pending += [] if entry.name in _PASSED_OVER else [(entry.path, depth + 1)]
    return found


def remove(info: str) -> None:
    """Removes a package, so that no installer can take it for up to date."""
    with suppress(OSError):
        if info.endswith(".whl"):
            os.unlink(info)
            return
        top, files = os.path.dirname(info), _files(info)
        for file in files:
            with suppress(OSError):
                os.unlink(os.path.join(top, file))
        shutil.rmtree(info)
        # `pip install --target` leaves a folder as it is, even an empty one.
        folders = {str(up) for file in files for up in PurePath(file).parents} - {"."}
        for folder in sorted((f for f in folders if not f.startswith("..")), reverse=True):
            shutil.rmtree(os.path.join(top, folder, "__pycache__"), ignore_errors=True)
            with suppress(OSError):
                os.rmdir(os.path.join(top, folder))


def _read_installed(info: str) -> "dict[str, object]":
    with open(f"{info}/direct_url.json", encoding="utf-8") as file:
        origin, time = json.load(file), os.fstat(file.fileno()).st_mtime_ns
    url = urlsplit(origin["url"])
    if url.scheme != "file":
        raise ValueError
    files = _files(info)
    return {
        "times": [time],
        "names": _top_names(files),
        "project": unquote(url.path) if "dir_info" in origin else "",
        "is_editable": origin.get("dir_info", {}).get("editable", False),
        "is_compiled": any(file.endswith(".so") for file in files),
    }


def _read_egg(info: str) -> "dict[str, object]":
    """What `setup.py install` leaves, which does not say where it came from."""
    folder = f"{info}/EGG-INFO" if info.endswith(".egg") else info
    with open(f"{folder}/top_level.txt", encoding="utf-8") as file:
        names = [name + suffix for name in file.read().split() for suffix in ("", ".py")]
    return {"times": [os.stat(info).st_mtime_ns], "names": names}


def _read_wheel(path: str) -> "dict[str, object]":
    """A wheel that a step has copied may have kept the time at which it was built."""
    about = os.stat(path)
    with zipfile.ZipFile(path) as wheel:
        names = _top_names(wheel.namelist())
    return {"times": [about.st_mtime_ns, about.st_ctime_ns], "names": names}


_READERS = {
    ".dist-info": _read_installed,
    ".egg": _read_egg,
    ".egg-info": _read_egg,
    ".whl": _read_wheel,
}


def _top_names(files: "list[str]") -> "list[str]":
    """The first name in each module's path, and the last in that of a script."""
    return sorted({file.split("/")[-1 if file.startswith("../") else 0] for file in files})


def _files(info: str) -> "list[str]":
    with open(f"{info}/RECORD", encoding="utf-8", newline="") as file:
        return [row[0] for row in csv.reader(file) if row]


def _system_folders() -> "list[str]":
    above_path = {os.path.dirname(folder) for folder in os.environ["PATH"].split(":")}
    virtualenvs = map(os.path.dirname, glob.glob("/*/pyvenv.cfg"))
    libraries = [f"{prefix}/lib" for prefix in {*above_path, *virtualenvs} - {"", "/", "/usr"}]
    return [*_SYSTEM.split(), *libraries]


def main(order: str, *paths: str) -> None:
    if order == "find":
        with open(paths[0], "w") as file:
            json.dump(find(_system_folders()), file)
    else:
        for info in paths:
            remove(info)


if __name__ == "__main__":
    main(*sys.argv[1:])
