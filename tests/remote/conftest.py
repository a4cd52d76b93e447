import shutil

import pytest

from tests.remote.far_side import Account, FarSide
from tests.remote.laptop import Laptop


@pytest.fixture(scope="session")
def account():
    account = Account()
    yield account
    shutil.rmtree(account.folder, ignore_errors=True)


@pytest.fixture
def far(account):
    far = FarSide(account)
    yield far
    far.close()


@pytest.fixture
def laptop(tmp_path, far):
    laptop = Laptop(tmp_path, far)
    yield laptop
    laptop.close()
