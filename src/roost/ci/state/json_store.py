"""The server's state: folders of small JSON files, which outlast a crash or a power cut."""

from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from roost.ci import log
from roost.store.files import list_folder, safe_name, write_once, write_whole

_Item = TypeVar("_Item", bound=msgspec.Struct)


class JsonStore(Generic[_Item]):
    """A folder with a file for each item. A damaged file is set aside, and counts as missing."""

    def __init__(self, folder: Path, kind: type[_Item]) -> None:
        self.folder = folder
        self._kind = kind

    def names(self) -> list[str]:
        return list_folder(self.folder)

    def items(self) -> Iterator[tuple[str, _Item]]:
        return ((name, item) for name in self.names() if (item := self._read(name)))

    def has(self, name: str) -> bool:
        return (self.folder / safe_name(name)).exists()

    def get(self, name: str) -> _Item | None:
        return self._read(safe_name(name))

    def put(self, name: str, item: _Item) -> None:
        write_whole(self._file_to_write(name), msgspec.json.encode(item), durable=True)

    def add(self, name: str, item: _Item) -> bool:
        """Store an item. False if the name is taken: of several writers, exactly one succeeds."""
        return write_once(self._file_to_write(name), msgspec.json.encode(item), durable=True)

    def remove(self, name: str) -> None:
        (self.folder / safe_name(name)).unlink(missing_ok=True)

    def forget(self, before: float) -> None:
        for file in (self.folder / name for name in self.names()):
            if file.stat().st_mtime < before:
                file.unlink()

    def _read(self, file_name: str) -> _Item | None:
        file = self.folder / file_name
        try:
            return msgspec.json.decode(file.read_bytes(), type=self._kind)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            aside = file.rename(file.with_name(f".{file.name}.damaged"))
            log.error("%s is damaged (%s); it is now %s", file, error, aside.name)
            return None

    def _file_to_write(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / safe_name(name)
