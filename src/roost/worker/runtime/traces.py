"""What steps are seen to do with the repository's files, from which a resume finds stale ones."""

from collections.abc import Mapping
from string import Template

from msgspec import Struct

_LONGEST_PATH = 4096


class Mention(Struct, frozen=True, array_like=True):
    """A text in which a step may name files: its script, an input, a variable or a pattern."""

    text: str
    folder: str  # where its relative paths start, as the job sees it


class Checkout(Struct):
    """A folder into which a step has checked the run's own commit out."""

    folder: str  # below the job's folder
    commit: str
    is_head: bool  # It has a pull request's head, rather than the event's commit.


class Login(Struct, frozen=True):
    """The credentials that a checkout has left for later git commands."""

    server: str
    token: str
    in_own_file: bool
    git_dirs: dict[str, bool] = {}  # below the job's folder; whether worktrees have them too


class Traces(Struct):
    """Those of the steps since the last call of `take`."""

    mentions: list[Mention] = []
    checkouts: list[Checkout] = []
    logins: list[Login] = []

    def mention(self, text: str, folder: str, env: Mapping[str, str] = {}) -> None:
        if "$" in text:
            short = {name: value for name, value in env.items() if len(value) <= _LONGEST_PATH}
            text = Template(text).safe_substitute(short)
        self.mentions.append(Mention(text, folder))

    def take(self) -> "Traces":
        taken = Traces(self.mentions, self.checkouts, self.logins)
        self.mentions, self.checkouts, self.logins = [], [], []
        return taken
