import pytest

from roost.ci.service import Service
from roost.ci.settings import ServeSettings
from roost.config import Config
from roost.store.home import Home

FORGE = '[[serve.forge]]\nname = "hub"\nkind = "github"\nurl = "http://127.0.0.1:1"\n'
WITH_TOKEN = f'{FORGE}token-file = "~/token"\n'
REPOSITORY = '[[serve.repository]]\nname = "team/models"\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (FORGE, "roost.toml:1: forge[0]: give either token-file, or app-id"),
        (f'{WITH_TOKEN}tokne = ""', 'roost.toml:6: there is no setting "tokne"'),
        (f'{FORGE}token-file = "~/absent"', "cannot read the credential"),
        (f'{FORGE}app-id = 1\napp-key-file = "~/token"', "is not an App's private key"),
        (REPOSITORY, "add a [[serve.forge]]"),
        (f'{WITH_TOKEN}{REPOSITORY}forge = "hbu"', 'the unknown forge "hbu"; did you mean "hub"?'),
        (WITH_TOKEN + REPOSITORY * 2, 'two [[serve.repository]] tables named "team/models"'),
        (WITH_TOKEN + REPOSITORY.replace("models", ".."), "roost.toml:7: repository[0].name"),
    ],
)
def test_a_wrong_setting_stops_the_server_at_its_start(project, text, complaint):
    (project.home / "token").write_text("a-token")
    project.config(text)
    assert complaint in project.roost("serve", "--port", "0", code=2).stderr


def test_with_no_forge_the_service_is_idle(tmp_path):
    service = Service(Home(tmp_path / "home"), Config(), ServeSettings())
    service.start()
    assert service.pending_approvals() == service.repositories == []
    assert service.receive_webhook("any", {}, b"")[0] == 404
    service.stop()
    assert not (tmp_path / "home").exists()
