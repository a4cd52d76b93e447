import pytest
from hypothesis import HealthCheck, settings

from tests.nvml.stand_in import Nvml
from tests.project import Project
from tests.slurm.sandbox import running_cluster

# Seeded, and without the checks that a busy machine can fail.
settings.register_profile(
    "steady",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("steady")


def pytest_collection_modifyitems(items):
    """Start with the tests that take minutes, so that no core idles while they end the suite."""
    items.sort(key=lambda item: not item.get_closest_marker("lengthy"))


@pytest.fixture(scope="session")
def slurm():
    """A real Slurm with three nodes of two GPU slots. Sets SLURM_CONF and yields its path."""
    with running_cluster() as conf, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(conf))
        yield conf


@pytest.fixture(scope="session")
def strict_slurm():
    """The slurm.conf of a Slurm that also has accounts and limits. No test may change those."""
    with running_cluster(accounting=True) as conf:
        yield conf


@pytest.fixture
def project(tmp_path):
    """A git repository to run `roost` in. Ask for `slurm` before it, if both are needed."""
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def nvml(project):
    """A stand-in for NVML, which `project` finds on each node."""
    return Nvml(project.folder / "nvml", project.env)


@pytest.fixture(params=["local", "slurm"])
def backend(request, project):
    """Each backend's name in turn, with `project` set up for it."""
    if request.param == "slurm":
        project.env["SLURM_CONF"] = str(request.getfixturevalue("slurm"))
    return request.param
