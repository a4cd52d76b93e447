"""Names of images."""

import re
from collections.abc import Mapping

from roost.config import expand_path
from roost.errors import RoostError

_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:(?P<registry>[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+|\.[A-Za-z0-9-]+)|localhost)/)?"
    rf"(?P<path>{_PART}(?:/{_PART})*)"
    r"(?P<tag>:\w[\w.-]{0,127})?(?P<digest>@[a-z0-9]+:[0-9a-f]{32,})?",
    re.ASCII,
)


def full_name(image: str) -> str:
    """The name as Docker reads it, which no runtime can take for a file, transport or option."""
    name = image.strip().removeprefix("docker://")
    if len(name) > 400 or not (match := _REFERENCE.fullmatch(name)):
        hint = "; map a name to the file under [containers.images] in roost.toml"
        raise RoostError(f'"{image}" is not the name of an image{hint if is_file(name) else ""}')
    registry, path = match["registry"] or "docker.io", match["path"]
    if registry in ("docker.io", "index.docker.io"):
        registry, path = "docker.io", path if "/" in path else f"library/{path}"
    return f"{registry}/{path}{match['digest'] or match['tag'] or ':latest'}"


def is_file(reference: str) -> bool:
    return reference.startswith(("/", "~", "$"))


def registry_of(reference: str) -> str:
    return reference.partition("/")[0]


def is_on_loopback(reference: str) -> bool:
    """Docker asks no certificate of such a registry, and so the other runtimes are told not to."""
    return bool(re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", registry_of(reference)))


def substitute(image: str, replacements: Mapping[str, str]) -> tuple[str, bool]:
    """The image to use, and whether the site named that very one.

    A key is a name, or ends in `*`; a `*` in its value then stands for the rest of the name.
    """
    full, written = full_name(image), image.strip().removeprefix("docker://")
    for key, value in replacements.items():
        if not key.endswith("*") and full_name(key) == full:
            return site_image(value), True
    for key in sorted((key for key in replacements if key.endswith("*")), key=len, reverse=True):
        for name in (full, written):
            if name.startswith(key[:-1]):
                value = replacements[key]
                return site_image(value.replace("*", name[len(key) - 1 :])), "*" not in value
    return full, False


def site_image(image: str) -> str:
    """The full name or path of an image in roost.toml, which alone may name a file."""
    return str(expand_path(image)) if is_file(image) else full_name(image)
