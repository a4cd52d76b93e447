import pytest

from tests.project import Project
from tests.slurm.sandbox import running_cluster


@pytest.fixture
def site(slurm, project):
    return project


@pytest.fixture
def own_site(tmp_path):
    """On a cluster of its own, which the test may break."""
    with running_cluster() as conf:
        project = Project(tmp_path)
        project.env["SLURM_CONF"] = str(conf)
        yield project
        project.close()
