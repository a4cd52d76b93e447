import pytest

from tests.slurm.newcomer import Newcomer, running_site


@pytest.fixture(scope="session")
def changeable_site():
    with running_site() as site:
        yield site


@pytest.fixture
def newcomer(changeable_site):
    """A new user of a site that has limits, and hides nothing yet."""
    changeable_site.hide("")
    user = Newcomer(changeable_site)
    yield user
    user.close()
