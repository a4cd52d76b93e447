"""`--image`: which image that is, and which of the user's folders its container sees."""

import os
from collections.abc import Sequence
from pathlib import Path

from roost.config import Config
from roost.errors import RoostError
from roost.planning.runners import Placement
from roost.runs.training.checks import is_missing
from roost.sources.code_stamps import project_of
from roost.training.request.settings import Settings

# The host's would hide the image's own.
_OF_THE_SYSTEM = ("bin", "dev", "etc", "lib", "lib64", "opt", "proc", "run", "sbin", "sys", "usr")


def resolve_image(image: str, runner: Placement, config: Config) -> str:
    """The name of `--image`, or the absolute path of its file."""
    from roost.executors.container.references import full_name
    from roost.executors.container.runtimes import choose_runtime

    if config.containers.runtime == "host":
        raise RoostError('--image needs a container runtime, and roost.toml sets runtime = "host"')
    path = os.path.expanduser(image)
    if os.path.isfile(path) or path.startswith(("/", ".")) or path.endswith((".sif", ".sqsh")):
        image = os.path.abspath(path)
        if is_missing(path, runner, ""):
            raise RoostError(f"--image: there is no file {path}")
    else:
        full_name(image)
    if runner.backend == "local" and not runner.setup:
        try:
            choose_runtime(config.containers.runtime, os.environ)
        except RoostError as error:
            raise RoostError(f"--image: no container runtime works here ({error})") from None
    return image


def folders_to_share(jobs: Sequence[Settings]) -> tuple[str, ...]:
    """The user's project, and the folders that its links and the command lead to."""
    folder = Path.cwd()
    root = project_of(folder)
    if root == Path("/"):
        raise RoostError("--image cannot share all of / with its container; work in a folder")
    named = {entry.resolve() for top in {root, folder} for entry in _links_in(top)}
    for job in jobs:
        words = job.program.arguments if job.program.kind != "synthetic-benchmark" else ()
        values = [job.checkpoint_dir, *(word.rpartition("=")[2] for word in words)]
        paths = [os.path.abspath(value) for value in values if value.startswith(("/", "../"))]
        named.update(map(Path, [*paths, *map(os.path.realpath, paths)]))
    # What does not exist yet is an output, which must not be lost with the container.
    existing = {next(filter(os.path.isdir, (path, *path.parents))) for path in named}
    wanted = {root, *(f for f in existing if f.parts[1:] and f.parts[1] not in _OF_THE_SYSTEM)}
    return tuple(sorted(str(each) for each in wanted if wanted.isdisjoint(each.parents)))


def _links_in(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return [Path(e.path) for e in entries if e.is_symlink() and os.path.exists(e.path)]
