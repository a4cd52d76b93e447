"""Host lists, against what scontrol makes of them."""

import subprocess

import pytest

from roost.slurm.hostlist import expand_hostlist


@pytest.mark.parametrize(
    "hostlist",
    [
        "node1",
        "node[1-3]",
        "gpu[098-101,007],login,a[8-11]",
        "z[2,1],a1",
        "rack[1-2]-n[01-02,5]",
        "x1000c0s[0-1]b0n[0-1]",
        "10.0.0.[1-2],gpu.example.org",
    ],
)
def test_names_and_their_order_are_slurms(slurm, hostlist):
    told = subprocess.check_output(["scontrol", "show", "hostnames", hostlist], text=True)
    assert expand_hostlist(hostlist) == told.split()


def test_an_empty_list_names_no_node():
    assert expand_hostlist("") == []
