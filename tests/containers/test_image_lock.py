"""One job at a time gets an image, and one that dies at it holds nobody up."""

import os
import subprocess
import sys

import pytest

from roost.errors import RoostError
from roost.executors.container.base import Credentials
from roost.executors.container.client import Progress
from roost.executors.container.image_lock import lock_image
from roost.executors.container.images import Images, WantedImage
from roost.executors.container.logins import login_file
from roost.executors.container.podman import Podman
from tests.project import write

DIES_WITH_THE_LOCK = """
import os, pathlib, sys
from roost.executors.container.client import Progress
from roost.executors.container.image_lock import lock_image
with lock_image(pathlib.Path(sys.argv[1]), "app", "it", Progress()) as lock:
    (lock.scratch / "half-an-image").touch()
    os._exit(0)
"""
# A registry cannot be made to fail on cue, so this stands in for the client.
FAILS_ONCE = """
    #!/bin/sh
    case $2 in
      pull) [ -e "$0.tried" ] || { : >"$0.tried"; echo "$FAULT"; exit 125; }; : >"$0.pulled" ;;
      image) [ -e "$0.pulled" ] && echo 0123 ;;
    esac
"""


def give_up():
    raise TimeoutError


def test_a_dead_holders_lock_is_taken_at_once_and_its_files_go(tmp_path):
    subprocess.run([sys.executable, "-c", DIES_WITH_THE_LOCK, tmp_path], check=True)
    assert list(tmp_path.rglob("half-an-image"))
    with lock_image(tmp_path, "app", "it", Progress(check=give_up)):
        assert not list(tmp_path.rglob("half-an-image"))
    assert os.listdir(tmp_path / "locks") == []


def test_a_live_holder_keeps_its_lock_however_long_it_is_silent(tmp_path):
    with lock_image(tmp_path, "app", "it", Progress()) as lock:
        os.utime(lock.scratch, (0, 0))
        with (
            pytest.raises(TimeoutError),
            lock_image(tmp_path, "app", "it", Progress(check=give_up)),
        ):
            pass


def test_a_holder_on_another_host_loses_its_lock_only_by_silence(tmp_path):
    (holder := tmp_path / "locks/app/elsewhere+boot+1+1+0").mkdir(parents=True)
    with pytest.raises(TimeoutError), lock_image(tmp_path, "app", "it", Progress(check=give_up)):
        pass
    os.utime(holder, (0, 0))
    with lock_image(tmp_path, "app", "it", Progress(check=give_up)):
        assert not holder.exists()


def test_a_password_is_on_no_disk_even_during_the_pull(tmp_path):
    file = tmp_path / "config.json"
    with login_file("ghcr.io/a:1", Credentials("ada", "pw"), file) as (fd,):
        assert file.read_text() == '{"auths":{"ghcr.io":{"auth":"YWRhOnB3"}}}'
        assert os.readlink(file) == f"/proc/self/fd/{fd}"


def images_that_fail_once(folder, fault):
    (client := write(folder / "podman", FAILS_ONCE)).chmod(0o755)
    return Images(Podman(str(client), {"FAULT": fault}, "5", rootless=True), folder, Progress())


def test_a_pull_is_tried_again_after_a_passing_fault(tmp_path):
    images = images_that_fail_once(tmp_path, "received unexpected HTTP status: 503 Unavailable")
    assert images.get(WantedImage("docker.io/library/app:1")) == "docker.io/library/app:1"


def test_a_pull_that_is_refused_is_not_tried_again(tmp_path):
    with pytest.raises(RoostError, match="manifest unknown"):
        images_that_fail_once(tmp_path, "manifest unknown").get(WantedImage("quay.io/a/b:1"))
