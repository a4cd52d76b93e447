"""Docker's options, volumes and ports, names of images, and the FROM lines of Dockerfiles."""

import re

import pytest

from roost.errors import RoostError
from roost.executors.container.base import Health, Mount, Option, Port
from roost.executors.container.dockerfile import with_bases
from roost.executors.container.options import (
    apply_health,
    parse_mount,
    parse_options,
    parse_ports,
    parse_volume,
    split_words,
)
from roost.executors.container.references import full_name, substitute

DIGEST = "@sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("--gpus all --rm --ipc=host -v /dev/shm", "--gpus=all --rm --ipc=host --volume=/dev/shm"),
        ("-itu 1000 -eA=b -m=1g", "--interactive --tty --user=1000 --env=A=b --memory=1g"),
        ("--privileged=false --init=true --net host", "--init --network=host"),
        ("""--gpus '"device=0,1"'\n--shm-size "16gb" """, '--gpus="device=0,1" --shm-size=16gb'),
        ("-e NAME=it's", "--env=NAME=it's"),
        (r"-e A='b' -e C=d\e --init=True", r"--env=A='b' --env=C=d\e --init"),
        ("--health-cmd='pg_isready -q'", "--health-cmd=pg_isready -q"),
    ],
)
def test_options_get_their_long_names(text, options):
    assert " ".join(map(str, parse_options(text))) == options


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_volume, "/data/:/data/", Mount("/data", "/data")),
        (parse_volume, "cache:/c:ro,z", Mount("cache", "/c", read_only=True)),
        (parse_volume, "/dev/shm", Mount("", "/dev/shm")),
        (parse_mount, 'type=bind,"src=/a,b",dst=/c,readonly', Mount("/a,b", "/c", read_only=True)),
        (parse_mount, "type=tmpfs,target=/t,tmpfs-size=1g", Option("tmpfs", "/t:size=1g")),
        (parse_ports, "6379/tcp", [Port(6379)]),
        (parse_ports, "0.0.0.0::53/udp", [Port(53, None, "0.0.0.0", "udp")]),
        (parse_ports, "8080-8081:80-81", [Port(80, 8080), Port(81, 8081)]),
        (
            split_words,
            r"""-c "a \"b\"" '' "" x"y z" a\b""",
            ["-c", 'a "b"', "''", "", "xy z", r"a\b"],
        ),
        (split_words, r'"a""b" "c\\" "open', ['a"b', "c\\", "open"]),
        (parse_volume, "/a:/b:rprivate", Mount("/a", "/b")),
        (full_name, "ubuntu", "docker.io/library/ubuntu:latest"),
        (full_name, "docker://acme/app:1.0", "docker.io/acme/app:1.0"),
        (full_name, f"localhost:5000/a/b:1{DIGEST}", f"localhost:5000/a/b{DIGEST}"),
        (full_name, "oci:folder", "docker.io/library/oci:folder"),
    ],
)
def test_each_form_is_read_as_docker_reads_it(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_options, "--user", "needs a value"),
        (parse_options, "--rm ubuntu", '"ubuntu" is not an option'),
        (parse_options, "-Z", "Docker has no option -Z"),
        (parse_volume, "$HOME/a:/a", "no shell reads it"),
        (parse_volume, "/a:b", "needs an absolute path"),
        (parse_volume, "/a:/..", "needs an absolute path"),
        (parse_volume, "/a:/b:/c", "is not [SOURCE:]TARGET"),
        (parse_ports, "70000", "is not a port"),
        (parse_ports, "1-3:1-2", "is not a port"),
        (full_name, "--privileged", "is not the name of an image"),
        (full_name, "/images/a.sif", "is not the name of an image"),
    ],
)
def test_bad_input_is_explained(parse, text, message):
    with pytest.raises(RoostError, match=re.escape(message)):
        parse(text)


def test_health_options_change_the_images_own_check():
    own = Health(("check",), retries=7)
    changed = apply_health(own, parse_options("--health-interval 1m30s --health-timeout=500ms"))
    assert changed == Health(("check",), interval=90, timeout=0.5, retries=7)
    assert not apply_health(own, parse_options("--no-healthcheck")).command
    with pytest.raises(RoostError, match="needs a time"):
        apply_health(own, parse_options("--health-interval 10"))


def test_an_exact_mapping_wins_and_a_mirror_does_not_vouch_for_an_image():
    mapping = {"docker.io/*": "mirror.example/hub/*", "python:3": "/images/python.sif"}
    assert substitute("docker.io/library/python:3", mapping) == ("/images/python.sif", True)
    assert substitute("redis", mapping) == ("mirror.example/hub/library/redis:latest", False)
    assert substitute("quay.io/a/b:1", mapping) == ("quay.io/a/b:1", False)


def test_only_the_images_of_a_dockerfile_are_replaced():
    text = """ARG V=3
        from --platform=linux/amd64 python:$V as Build
        RUN python -c "\\
        from os import path"
        RUN python <<END
        from sys import argv
        END
        FROM build
        FROM scratch
        FROM ${BASE:-alpine}
    """
    expected = text.replace("python:$V", "<python:3>").replace("${BASE:-alpine}", "<alpine>")
    assert with_bases(text, "<{}>".format) == expected
