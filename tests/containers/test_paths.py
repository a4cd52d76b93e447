"""Symlinks mean to the worker what they mean inside the container."""

import pytest

from roost.errors import RoostError
from roost.executors.container.base import Mount
from roost.executors.container.paths import MountTable


@pytest.fixture
def table(tmp_path):
    (tmp_path / "work/app").mkdir(parents=True)
    links = {"home": "/github/home", "up": "../../..", "host": tmp_path, "loop": "loop"}
    for name, target in links.items():
        (tmp_path / "work/app" / name).symlink_to(target)
    binds = [Mount(f"{tmp_path}/work", "/__w"), Mount(f"{tmp_path}/home", "/github/home")]
    return MountTable([*binds, Mount("", "/__w/volume")])


@pytest.mark.parametrize(
    ("path", "host"),
    [("/__w/app/home/a", "home/a"), ("/__w/app/up/__w/b", "work/b"), ("/__w//app/../c", "work/c")],
)
def test_links_are_followed_from_mount_to_mount(table, tmp_path, path, host):
    assert table.outside(path)[0] == tmp_path / host


@pytest.mark.parametrize(
    "path",
    ["/__w/app/host/work", "/__w/app/up", "/__w/app/home/..", "/__w/volume/a", "/__w/app/loop"],
)
def test_no_link_leads_to_the_rest_of_the_host(table, path):
    with pytest.raises(RoostError):
        table.outside(path)


def test_only_a_whole_leading_path_is_translated(table, tmp_path):
    assert table.translate(f"{tmp_path}/work/app") == "/__w/app"
    assert table.translate(f"{tmp_path}/workshop") == f"{tmp_path}/workshop"
