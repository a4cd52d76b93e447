from types import SimpleNamespace

import pytest

from roost.ci.settings import RepositorySettings
from roost.forges.base import Permission, RefusedError, UnavailableError
from roost.forges.oauth import Person
from roost.server.access import forge_roles
from roost.server.access.forge_roles import SECONDS_FRESH, SECONDS_STALE, ForgeRoles

ADA = Person("hub", "ada", 7)


class Forge:
    """Gives one answer to every question, or raises it."""

    def __init__(self):
        self.answer, self.asked, self.now = None, 0, 0
        settings = SimpleNamespace(name="hub")
        own = RepositorySettings("Lab/net", public=True)
        repo = SimpleNamespace(name=own.name, settings=own, forge_settings=settings, forge=self)
        self.roles = ForgeRoles([repo])

    def permission(self, *_):
        self.asked += 1
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    repository = permission


@pytest.fixture
def forge(monkeypatch):
    forge = Forge()
    monkeypatch.setattr(forge_roles, "time", SimpleNamespace(monotonic=lambda: forge.now))
    return forge


def test_a_role_follows_the_forge_without_asking_at_every_request(forge):
    for answer, roles in (
        (Permission("write", 7), {"lab/net": "operator"}),
        (Permission("none", 7), {}),
        (Permission("admin", 7), {"lab/net": "maintainer"}),
        (RefusedError("forbidden", 403), {}),
    ):
        forge.answer, forge.asked, forge.now = answer, 0, forge.now + SECONDS_FRESH
        assert [forge.roles.of_person(ADA) for _ in range(3)] == [roles] * 3
        assert forge.asked == 1


def test_the_same_login_on_another_forge_has_no_role(forge):
    forge.answer = Permission("admin", 7)
    assert forge.roles.of_person(Person("other", "ada", 7)) == {}


def test_a_role_outlasts_only_a_short_outage(forge):
    forge.answer = Permission("read", 7)
    roles = forge.roles.of_person(ADA)
    forge.answer, forge.now = UnavailableError("down"), SECONDS_STALE
    assert forge.roles.of_person(ADA) == roles == {"lab/net": "viewer"}
    forge.now += 1
    with pytest.raises(UnavailableError, match="what ada may do"):
        forge.roles.of_person(ADA)
    assert forge.asked == 2


@pytest.mark.parametrize(
    ("answer", "is_open"),
    [
        ({"private": False, "visibility": "public"}, True),
        ({"private": False, "owner": {"visibility": "public"}}, True),
        ({"private": False, "owner": {"visibility": "limited"}}, False),
        ({"private": False, "visibility": "internal"}, False),
        ({"private": True}, False),
        ({}, False),
        (UnavailableError("down"), False),
    ],
)
def test_guests_see_only_what_is_known_to_be_public(forge, answer, is_open):
    forge.answer = answer
    assert forge.roles.of_guests() == ({"lab/net": "guest"} if is_open else {})
