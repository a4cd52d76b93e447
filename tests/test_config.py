import pytest

from roost.config import load_config
from roost.errors import RoostError
from tests.project import write


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOST_CONFIG", str(tmp_path / "site.toml"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return tmp_path / "site.toml"


def test_the_users_file_goes_over_the_sites(site):
    runner = '[[runner]]\nname = "{}"\ngpus = {}\n'
    write(site, '[vars]\nA = "1"\nB = "1"\n' + runner.format("x", 1) + runner.format("y", 1))
    write(site.parent / "roost/roost.toml", '[vars]\nB = "2"\n' + runner.format("y", 2))
    config = load_config()
    assert config.vars == {"A": "1", "B": "2"}
    assert [(runner.name, runner.gpus) for runner in config.runner] == [("y", 2), ("x", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n[host\n", "site.toml:2: invalid TOML"),
        ("[host]\n\nprivate_home = true", 'site.toml:3: .*did you mean "private-home"'),
        (
            '[[runner]]\nname = "a"\ngpus = 1\n[[runner]]\nname = "b"\ngpus = "2"',
            "site.toml:6: .*int",
        ),
        ('[[runner]]\nname = "a"\npartiton = "x"', 'site.toml:3: .*did you mean "partition"'),
        ("[containers]\nfork_image = 'x'", 'site.toml:2: .*did you mean "fork-image"'),
        ('[[runner]]\nname = "a"\nnodes = 0', "site.toml:3: .*>= 1"),
        ('[[runner]]\nname = "a"\nhealth = "a\\u0000"', "site.toml:3: .*health"),
        ("[environments.p]\nvar = {}", 'site.toml:2: .*did you mean "vars"'),
    ],
)
def test_a_bad_setting_is_reported_at_its_line(site, text, message):
    site.write_text(text)
    with pytest.raises(RoostError, match=message):
        load_config()


def test_an_empty_lease_folder_is_the_default_and_not_the_current_folder(site):
    site.write_text('[gpus]\nleases = ""')
    assert str(load_config().gpus.lease_folder) == "/tmp/roost-gpus"
