"""The containers that a job asks for, and how much of that the site lets it have."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.config import expand_path
from roost.errors import RoostError
from roost.executors.container import options as docker
from roost.executors.container.base import (
    AMD_DRIVER,
    Credentials,
    Health,
    Mount,
    Option,
    Port,
    Runtime,
)
from roost.executors.container.images import WantedImage
from roost.executors.container.references import is_file, registry_of, site_image, substitute
from roost.expressions.values import Object, Value, lookup, to_string
from roost.worker.spec import JobSpec
from roost.workflow import schema
from roost.workflow.nodes import Node, entries, fields
from roost.workflow.problems import InvalidFileError, Problem
from roost.workflow.resolver import Resolver

# Roost does these anyway, or they make no difference to a container that it drives.
_IMPLIED = """attach detach disable-content-trust expose interactive quiet rm sig-proxy stop-signal
    stop-timeout tty"""
_ROOSTS_OWN = "cidfile env-file log-driver log-opt name network network-alias pull restart"
_ASKS_FOR_GPUS = re.compile(r"--gpus=|--runtime=(nvidia|amd)$|--device=(nvidia|amd)\.com/gpu=")


class Request(Struct, frozen=True):
    """One container that the job asks for, as far as the site grants it."""

    name: str  # a service's; empty for the job's own container
    image: WantedImage
    env: dict[str, str] = {}
    mounts: tuple[Mount, ...] = ()
    ports: tuple[Port, ...] = ()
    options: tuple[Option, ...] = ()
    entrypoint: str = ""
    arguments: tuple[str, ...] = ()
    wants_gpus: bool = False
    wants_host_network: bool = False
    warnings: tuple[str, ...] = ()


def wanted_image(spec: JobSpec, image: str, credentials: Credentials | None = None) -> WantedImage:
    reference, from_site = substitute(image, spec.containers.images)
    if registry_of(reference) != registry_of(substitute(image, {})[0]):
        credentials = None  # They were meant for another registry.
    return WantedImage(reference, credentials, public_only=not (spec.trusted or from_site))


def job_request(spec: JobSpec, resolver: Resolver) -> Request | None:
    if spec.plan.image:
        assert spec.job.container
        value = resolver.value(spec.job.container, schema.CONTAINER, "container")
        request = _read(spec, "", value, spec.job.container, resolver)
    elif image := spec.mode.default_image:
        reference = site_image(image) if is_file(image) else wanted_image(spec, image).reference
        request = Request("", WantedImage(reference))
    else:
        return None
    settings = spec.containers
    try:
        granted = docker.parse_options(settings.options if spec.trusted else settings.fork_options)
        own = _apply(Request("", request.image), granted)
        grants = () if spec.trusted else tuple(map(_grant, settings.fork_mounts))
    except RoostError as error:
        raise RoostError(f"in [containers] of roost.toml: {error}") from None
    return replace(
        request,
        env=own.env | request.env,
        mounts=(*own.mounts, *request.mounts, *grants),
        options=tuple(o for o in (*own.options, *request.options) if not docker.is_about_health(o)),
        wants_host_network=own.wants_host_network or request.wants_host_network,
        warnings=(*own.warnings, *request.warnings),
    )


def service_requests(spec: JobSpec, resolver: Resolver) -> list[Request]:
    if not (node := spec.job.services):
        return []
    nodes = {key.text: value for key, value in entries(node)}
    return [
        _read(spec, name, value, nodes.get(name, node), resolver)
        for name, value in resolver.mapping(node, schema.SERVICES, "services").items()
        if (lookup(value, "image") if isinstance(value, dict) else value)  # as on GitHub
    ]


def objection(
    spec: JobSpec, runtime: Runtime, requests: Sequence[Request], images: Mapping[str, str | Path]
) -> str | None:
    """Why the runtime does not suit the job, its containers, or its actions' `images`."""
    for character in (c for c in runtime.separators if c in str(spec.folders.root)):
        hint = "set scratch under [storage] to another folder"
        return f"it cannot work in {spec.folders.root}, whose path has {character!r} ({hint})"
    dockerfiles = [name for name, image in images.items() if isinstance(image, Path)]
    if dockerfiles and not runtime.builds:
        return f"it cannot build the Dockerfile of {dockerfiles[0]}"
    if spec.containers.runtime == "auto":
        for reference in _references(spec, requests, images):
            if is_file(reference) and not runtime.is_meant_for(reference):
                return f"it cannot run the file {reference}"
    on_host = spec.containers.network == "host" or not runtime.private_networks
    if not spec.trusted and on_host and spec.containers.network != "host":
        hint = 'network = "host" under [containers] in roost.toml accepts that'
        return f"it cannot keep a fork's job off this machine's own network ({hint})"
    return _port_objection([request for request in requests if request.name], runtime, on_host)


def _references(
    spec: JobSpec, requests: Sequence[Request], images: Mapping[str, str | Path]
) -> Iterator[str]:
    yield from (request.image.reference for request in requests)
    for image in images.values():
        if isinstance(image, str):
            with suppress(RoostError):  # The job reports a bad name, at the step that has it.
                yield wanted_image(spec, image).reference


def _port_objection(services: Sequence[Request], runtime: Runtime, on_host: bool) -> str | None:
    seen: dict[tuple[int, str], str] = {}
    for service in services:
        for port in service.ports:
            if on_host and port.outside != port.inside:
                hint = f"write {port.inside}:{port.inside} to use this machine's own"
                return f"it cannot give the service {service.name} a private port ({hint})"
            other = seen.setdefault((port.inside, port.protocol), service.name)
            if other != service.name and (on_host or not runtime.bridges):
                return (
                    f"the services {other} and {service.name} cannot both have port {port.inside}"
                )
    return None


def _read(spec: JobSpec, name: str, value: Value, node: Node, resolver: Resolver) -> Request:
    given: Object = value if isinstance(value, dict) else {"image": value}
    key = "image"
    try:
        login = [to_string(lookup(given, "credentials", part)) for part in ("username", "password")]
        credentials = Credentials(*login) if all(login) else None
        request = Request(
            name,
            wanted_image(spec, to_string(given["image"]), credentials),
            entrypoint=to_string(given.get("entrypoint")),
            arguments=tuple(docker.split_words(to_string(given.get("command")))),
        )
        for key, option in (("volumes", "volume"), ("ports", "publish"), ("options", "")):
            listed = given.get(key)
            if isinstance(listed, list):
                options = [Option(option, to_string(item)) for item in listed]
            else:
                options = docker.parse_options(to_string(listed))
            docker.apply_health(Health(), options)
            request = _apply(request, options) if spec.trusted else _confine(request, options)
    except RoostError as error:
        span = fields(node).get(key, node).span
        problem = Problem(resolver.source, span, "container", str(error), "")
        raise InvalidFileError([problem]) from None
    env = given.get("env")
    variables = {k: to_string(v) for k, v in env.items()} if isinstance(env, dict) else {}
    return replace(
        request,
        env=request.env | variables,
        mounts=tuple(_remap(mount, spec.containers.mounts) for mount in request.mounts),
    )


def _apply(request: Request, options: Iterable[Option]) -> Request:
    for option in options:
        name, value = option.name, option.value or ""
        if name in ("volume", "mount"):
            found = docker.parse_volume(value) if name == "volume" else docker.parse_mount(value)
            if isinstance(found, Mount):
                request = replace(request, mounts=(*request.mounts, found))
            else:
                request = replace(request, options=(*request.options, found))
        elif name == "publish":
            request = replace(request, ports=(*request.ports, *docker.parse_ports(value)))
        elif name == "env":  # Without a value, it would come from the runner's own environment.
            variable, equals, text = value.partition("=")
            request = replace(request, env=request.env | ({variable: text} if equals else {}))
        elif _ASKS_FOR_GPUS.match(str(option)):
            request = replace(request, wants_gpus=True)
        elif str(option).startswith(f"--device={AMD_DRIVER}"):
            request = replace(request, wants_gpus=True, options=(*request.options, option))
        elif option == Option("network", "host"):
            request = replace(request, wants_host_network=True)
        elif name == "entrypoint":
            request = replace(request, entrypoint=request.entrypoint or value)
        elif name in _ROOSTS_OWN.split():
            warning = f"The option --{name} is ignored, since Roost manages the container itself."
            request = replace(request, warnings=(*request.warnings, warning))
        elif name not in _IMPLIED.split():
            request = replace(request, options=(*request.options, option))
    return request


def _confine(request: Request, options: Sequence[Option]) -> Request:
    """Drops a fork's options, but for health checks. Its GPUs come from its runner."""
    health = tuple(filter(docker.is_about_health, options))
    ignored = [
        str(option) if option.name == "volume" else f"--{option.name}"
        for option in options
        if option not in health and option.name not in ("gpus", *_IMPLIED.split())
    ]
    warning = f"A fork's job has only what the site grants, so not: {' '.join(ignored)}"
    warnings = (*request.warnings, warning) if ignored else request.warnings
    return replace(request, options=(*request.options, *health), warnings=warnings)


def _grant(text: str) -> Mount:
    source, _, target = text.removesuffix(":ro").partition(":")
    path = str(expand_path(source))
    return replace(docker.parse_volume(f"{path}:{target or path}"), read_only=True)


def _remap(mount: Mount, replacements: Mapping[str, str]) -> Mount:
    for written in sorted(replacements, key=len, reverse=True):
        prefix = written.rstrip("/")
        if mount.source and f"{mount.source}/".startswith(f"{prefix}/"):
            source = f"{expand_path(replacements[written])}{mount.source[len(prefix) :]}"
            return replace(mount, source=os.path.normpath(source))
    return mount
