import pytest

from tests.containers.sandbox import (  # noqa: F401
    apptainer,
    boxed,
    container_site,
    daemonless,
    docker,
    engine,
    enroot,
    podman,
)
from tests.project import write

# bcrypt of "open-sesame"
LOGINS = "ada:$2b$04$cvEKi9ASJzZx/6//Igruuuf8VGn9alcnsZQ.8MJBUhqhx5CuObP3q\n"


@pytest.fixture(scope="session")
def _pushed_private_image(container_site):  # noqa: F811
    file = write(container_site.folder / "htpasswd", LOGINS)
    registry = container_site.start_registry(f"auth: {{htpasswd: {{realm: test, path: {file}}}}}")
    return container_site.image(name="private", registry=registry, login="ada:open-sesame")


@pytest.fixture
def private_image(container_site, _pushed_private_image):  # noqa: F811
    """An image that takes a password. No test leaves it pulled for the next."""
    yield _pushed_private_image
    container_site.call("podman", "rmi", "--force", _pushed_private_image, check=False)
    if container_site.docker:
        container_site.docker.call("rmi", "--force", _pushed_private_image, check=False)
