"""Reads the options, volumes and ports that a workflow writes for `docker create`."""

import csv
import posixpath
import re
import shlex
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from roost.errors import RoostError, nearest
from roost.executors.container.base import Health, Mount, Option, Port

_SHORT = {
    "a": "attach", "c": "cpu-shares", "d": "detach", "e": "env", "h": "hostname",
    "i": "interactive", "l": "label", "m": "memory", "P": "publish-all", "p": "publish",
    "q": "quiet", "t": "tty", "u": "user", "v": "volume", "w": "workdir",
}  # fmt: skip
_SYNONYMS = {"net": "network", "net-alias": "network-alias", "dns-opt": "dns-option"}
_SWITCHES = """detach disable-content-trust init interactive no-healthcheck oom-kill-disable
    privileged publish-all quiet read-only rm sig-proxy tty use-api-socket"""
_WITH_VALUE = """add-host annotation attach blkio-weight blkio-weight-device cap-add cap-drop
    cgroup-parent cgroupns cidfile cpu-period cpu-quota cpu-rt-period cpu-rt-runtime cpu-shares cpus
    cpuset-cpus cpuset-mems device device-cgroup-rule device-read-bps device-read-iops
    device-write-bps device-write-iops dns dns-option dns-search domainname entrypoint env env-file
    expose gpus group-add health-cmd health-interval health-retries health-start-interval
    health-start-period health-timeout hostname ip ip6 ipc isolation kernel-memory label label-file
    link link-local-ip log-driver log-opt mac-address memory memory-reservation memory-swap
    memory-swappiness mount name network network-alias oom-score-adj pid pids-limit platform publish
    pull restart runtime security-opt shm-size stop-signal stop-timeout storage-opt sysctl tmpfs
    ulimit user userns uts volume volume-driver volumes-from workdir"""
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(ns|us|ms|s|m|h)")
_TRUE = ("true", "t", "1")
_VOLUME_MODES = """ro rw z Z cached delegated consistent nocopy shared slave private rshared rslave
    rprivate"""
_RANGE = r"(\d{1,5})(?:-(\d{1,5}))?"
_PORT = re.compile(rf"(?:(?:(\[.*\]|[\d.]+):)?(?:{_RANGE})?:)?{_RANGE}(?:/(tcp|udp|sctp))?")


def split_words(text: str) -> list[str]:
    """As GitHub's runner splits a command line: only double quotes group words."""
    words: list[str] = []
    word: str | None = None
    is_quoted = False
    pieces = deque(re.findall(r'\\*"|\s|[^"\s\\]+|\\+', text))
    while pieces:
        piece = pieces.popleft()
        if piece.isspace() and not is_quoted:
            words += [] if word is None else [word]
            word = None
            continue
        if piece.endswith('"'):  # Backslashes mean something only before a quote.
            pairs, is_escaped = divmod(len(piece) - 1, 2)
            piece = "\\" * pairs
            if is_escaped:
                piece += '"'
            elif is_quoted and pieces and pieces[0] == '"':
                piece += pieces.popleft()
            else:
                is_quoted = not is_quoted
        word = (word or "") + piece
    return words if word is None else [*words, word]


def _option_words(text: str) -> list[str]:
    """A value in single quotes means nothing to GitHub, and is read as a shell would read it."""
    if re.search(r"(\s|--[\w-]+=)'", re.sub(r'"[^"]*"', "", text)):
        with suppress(ValueError):
            return shlex.split(text)
    return split_words(text)


def parse_options(text: str) -> list[Option]:
    words = iter(_option_words(text))
    switches, options = _SWITCHES.split(), []
    for word in words:
        for name, value in _spelled_out(word, switches):
            if name in switches:
                options += [Option(name)] if value is None or value.lower() in _TRUE else []
                continue
            if name not in _WITH_VALUE.split():
                match = nearest(name, [*switches, *_WITH_VALUE.split()])
                hint = f"; did you mean --{match}?" if match else ""
                raise RoostError(f"Docker has no option {word.partition('=')[0]}{hint}")
            if value is None and (value := next(words, None)) is None:
                raise RoostError(f"the option {word} needs a value")
            options.append(Option(name, value))
    return options


def _spelled_out(word: str, switches: list[str]) -> Iterator[tuple[str, str | None]]:
    if word.startswith("--"):
        name, equals, value = word[2:].partition("=")
        yield _SYNONYMS.get(name, name), value if equals else None
        return
    if not word.startswith("-") or word == "-":
        raise RoostError(f'"{word}" is not an option; put a value that has spaces in double quotes')
    for index, letter in enumerate(word[1:], 2):
        name, rest = _SHORT.get(letter, letter), word[index:]
        if name not in switches or rest.startswith("="):
            yield name, rest.removeprefix("=") or None
            return
        yield name, None


def parse_volume(text: str) -> Mount:
    parts = text.split(":")
    modes = parts[-1].split(",")
    has_modes = len(parts) > 1 and set(modes) <= set(_VOLUME_MODES.split())
    *source, target = parts[:-1] if has_modes else parts
    if len(source) > 1:
        raise RoostError(f'the volume "{text}" is not [SOURCE:]TARGET[:ro]')
    return _mount(text, "".join(source), target, has_modes and "ro" in modes)


def parse_mount(text: str) -> Mount | Option:
    """The value of `--mount`. A tmpfs becomes the option that means the same."""
    try:
        given = dict(field.partition("=")[::2] for field in next(csv.reader([text]), []))
    except csv.Error:
        raise RoostError(f'the mount "{text}" is not one line of KEY=VALUE,...') from None
    target = given.get("target") or given.get("destination") or given.get("dst", "")
    if given.get("type") == "tmpfs":
        size = given.get("tmpfs-size")
        return Option("tmpfs", f"{target}:size={size}" if size else target)
    read_only = given.get("readonly", given.get("ro", "false")).lower() in ("", *_TRUE)
    return _mount(text, given.get("source") or given.get("src", ""), target, read_only)


def _mount(text: str, source: str, target: str, read_only: bool) -> Mount:
    if not target.startswith("/") or not target.strip("/."):
        raise RoostError(f'the volume "{text}" needs an absolute path, below /, in the container')
    if source.startswith("/"):
        source = posixpath.normpath(source)
    elif source and not re.fullmatch(r"\w[\w.-]*", source, re.ASCII):
        hint = "no shell reads it, so write an absolute path"
        raise RoostError(f'"{source}" in "{text}" is neither a path nor a name; {hint}')
    return Mount(source, posixpath.normpath(target), read_only)


def parse_ports(text: str) -> list[Port]:
    if match := _PORT.fullmatch(text.strip()):
        address, first_outside, last_outside, first, last, protocol = match.groups()
        inside = range(int(first), int(last or first) + 1)
        start = int(first_outside or 0)
        fits = not start or int(last_outside or start) - start + 1 == len(inside)
        if inside and fits and inside[0] > 0 and max(inside[-1], start + len(inside) - 1) < 65536:
            return [
                Port(port, start + offset if start else None, address or "", protocol or "tcp")
                for offset, port in enumerate(inside)
            ]
    raise RoostError(f'"{text}" is not a port; write it like 5432, 8080:80 or 53:53/udp')


def is_about_health(option: Option) -> bool:
    return option.name.startswith("health-") or option.name == "no-healthcheck"


def apply_health(health: Health, options: Sequence[Option]) -> Health:
    """The image's own check, as the options change it."""
    for option in options:
        value = option.value or ""
        if option.name == "no-healthcheck":
            return Health()
        if option.name == "health-cmd":
            health = replace(health, command=("/bin/sh", "-c", value))
        elif option.name == "health-retries":
            if not re.fullmatch(r"[0-9]{1,9}", value):
                raise RoostError(f"{option} needs a whole number")
            health = replace(health, retries=int(value) or health.retries)
        elif option.name in ("health-interval", "health-timeout", "health-start-period"):
            if _DURATION.sub("", value) not in ("", "0"):
                raise RoostError(f"{option} needs a time such as 10s or 1m30s")
            seconds = sum(float(n) * _SECONDS[unit] for n, unit in _DURATION.findall(value))
            field = option.name.removeprefix("health-").replace("-", "_")
            health = replace(health, **{field: seconds}) if seconds else health
    return health
