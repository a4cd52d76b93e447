"""Gets each image once, however many jobs ask for it at the same moment."""

import os
import re
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from msgspec import Struct

from roost.errors import RoostError
from roost.executors.container.base import Credentials, Runtime
from roost.executors.container.client import Progress
from roost.executors.container.image_lock import ImageLock, lock_image
from roost.executors.container.references import is_file
from roost.store.caches import find_cached
from roost.store.files import fresh, safe_name

_LATEST_SECONDS = 24 * 3600  # how long `latest` is taken to be where it was
_RETRY_SECONDS = (1, 5)  # GitHub's runner also tries three times.
_PASSING_FAULT = re.compile(
    r"connection reset|\bEOF\b|handshake timeout|too ?many ?requests|(status|code):? (429|5\d\d)",
    re.IGNORECASE,
)


class WantedImage(Struct, frozen=True):
    reference: str  # a full name, or a file
    credentials: Credentials | None = None
    # A fork may have only what anybody could pull, whatever else is on this machine.
    public_only: bool = False


class Images(Struct, frozen=True):
    """Finds, pulls and shares the images of one runtime."""

    runtime: Runtime
    cache: Path
    progress: Progress

    def get(self, wanted: WantedImage, for_other_nodes: bool = False) -> str:
        folder = self._folder(wanted)
        if for_other_nodes or not (image := self._current(wanted, folder)):
            with self.lock(folder.name, f"the image {wanted.reference}") as lock:
                if not (image := self._current(wanted, folder)):
                    self.runtime.receive(folder, lock.progress)
                image = image or self._current(wanted, folder) or self._pull(wanted, folder, lock)
                if for_other_nodes:
                    self.runtime.share(wanted.reference, folder, lock)
        with suppress(OSError):
            os.utime(folder)  # Pruning goes by last use.
        return image

    def lock(self, name: str, subject: str) -> AbstractContextManager[ImageLock]:
        node = "" if self.runtime.shares_images else os.uname().nodename
        return lock_image(self.cache, f"{name}{node}", subject, self.progress)

    def _folder(self, wanted: WantedImage) -> Path:
        name = wanted.reference
        if is_file(name):
            if not os.path.exists(name):
                raise RoostError(f"roost.toml names the image {name}, which does not exist")
            name += f"@{os.stat(name).st_mtime_ns}"
        kind = f"{self.runtime.name}+public" if wanted.public_only else self.runtime.name
        return find_cached(self.cache, Path("images", safe_name(f"{kind}+{name}")))

    def _current(self, wanted: WantedImage, folder: Path) -> str | None:
        pulled = fresh(folder / "pulled")
        if pulled.exists():
            age = time.time() - pulled.stat().st_mtime
            if wanted.reference.endswith(":latest") and age > _LATEST_SECONDS:
                return None
        elif wanted.public_only:
            return None
        return self.runtime.find(wanted.reference, folder)

    def _pull(self, wanted: WantedImage, folder: Path, lock: ImageLock) -> str:
        reference, pulled, progress = wanted.reference, folder / "pulled", lock.progress
        progress.say(f"Pulling {reference}")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._pull_patiently(wanted, folder, lock)
        except RoostError as error:
            if not (pulled.exists() and self.runtime.find(reference, folder)):
                with suppress(OSError):
                    folder.rmdir()
                hint = "[containers.images] in roost.toml can map it to a mirror or a file"
                raise RoostError(f"cannot get the image {reference}: {error}; {hint}") from None
            progress.warn(f"Using the earlier copy of {reference}, since the pull failed: {error}")
        pulled.touch()
        if not (image := self.runtime.find(reference, folder)):
            raise RoostError(f"{self.runtime.name} pulled {reference}, but does not have it")
        return image

    def _pull_patiently(self, wanted: WantedImage, folder: Path, lock: ImageLock) -> None:
        credentials = Credentials() if wanted.public_only else wanted.credentials
        for seconds in (*_RETRY_SECONDS, 0):
            try:
                self.runtime.pull(wanted.reference, folder, credentials, lock)
                return
            except RoostError as error:
                if not (seconds and _PASSING_FAULT.search(str(error))):
                    raise
            lock.progress.say(f"The pull failed. Trying again in {seconds} s")
            for _ in range(10 * seconds):
                lock.progress.check()
                time.sleep(0.1)
