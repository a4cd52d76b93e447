"""Builds the image of a Dockerfile action, once for each version of its files."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from roost.errors import RoostError
from roost.executors.container.images import Images, WantedImage
from roost.store.caches import find_cached

_FROM = re.compile(r"^([ \t]*FROM[ \t]+(?:--\S+[ \t]+)*)(\S+)(?:[ \t]+AS[ \t]+(\S+))?", re.I | re.M)
_ARG = re.compile(r"^[ \t]*ARG[ \t]+(\w+)=(\S*)", re.I | re.M)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})")
_HEREDOC = re.compile(r"<<-?['\"]?(\w+)['\"]?.*?^\s*\1$", re.M | re.S)


def with_bases(text: str, locate: Callable[[str], str]) -> str:
    """Replaces each image that a FROM names with what `locate` gives for it."""
    first = _FROM.search(text)
    defaults = {n: v.strip("\"'") for n, v in _ARG.findall(text[: first.start() if first else 0])}
    scripts = [range(*match.span()) for match in _HEREDOC.finditer(text)]
    stages = {"scratch"}

    def replaced(line: re.Match[str]) -> str:
        continues = text[: line.start()].rstrip().endswith("\\")
        if continues or any(line.start() in script for script in scripts):
            return line[0]  # Such as Python's `from x import y`.
        base = _VARIABLE.sub(lambda v: defaults.get(v[1] or v[2]) or v[3] or "", line[2])
        image = base if base.lower() in stages else locate(base)
        stages.add((line[3] or "scratch").lower())
        return line[1] + image + line[0][line.end(2) - line.start() :]

    return _FROM.sub(replaced, text)


def build_image(
    images: Images,
    dockerfile: Path,
    base_for: Callable[[str], WantedImage],
    on_host: bool,
    for_other_nodes: bool,
) -> str:
    runtime, context = images.runtime, dockerfile.parent
    text = dockerfile.read_text("utf-8-sig", "surrogateescape")
    digest = _digest(context, with_bases(text, lambda name: base_for(name).reference))
    tag = f"localhost/roost-action:{digest}"
    folder = find_cached(images.cache, f"images/{runtime.name}+action+{digest}")
    with images.lock(folder.name, f"the image of {dockerfile.name}") as lock:
        progress = lock.progress
        if not (image := runtime.find(tag, folder)):
            runtime.receive(folder, progress)
        if not (image := image or runtime.find(tag, folder)):
            bases, edited = replace(images, progress=progress), lock.scratch / "Dockerfile"
            text = with_bases(text, lambda name: bases.get(base_for(name)))
            edited.write_text(text, errors="surrogateescape")
            progress.say(f"##[group]Building {dockerfile.name}")
            try:
                runtime.build(edited, context, tag, on_host, progress)
            except RoostError as error:
                raise RoostError(f"cannot build {dockerfile.name}: {error}") from None
            finally:
                progress.say("##[endgroup]")
        if for_other_nodes:
            runtime.share(tag, folder, lock)
    return image or tag


def _digest(context: Path, dockerfile: str) -> str:
    digest = hashlib.sha256(os.fsencode(dockerfile))
    for folder, subfolders, names in os.walk(context):
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        for path in (Path(folder, name) for name in sorted(names + subfolders)):
            digest.update(os.fsencode(f"\0{path.relative_to(context)}\0{path.lstat().st_mode}"))
            if path.is_symlink():
                digest.update(os.fsencode(os.readlink(path)))
            elif path.is_file():
                with open(path, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:24]
