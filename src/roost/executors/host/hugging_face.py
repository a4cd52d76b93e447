"""Finds the user's own Hugging Face caches, by the rules of its libraries."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

LEAD_TO_TOKEN = ("HF_HOME", "XDG_CACHE_HOME")  # unless HF_TOKEN_PATH names another file
_OLDER_NAMES = ("TRANSFORMERS_CACHE", "PYTORCH_TRANSFORMERS_CACHE")


def own_caches(user: Mapping[str, str]) -> dict[str, str]:
    """The variables that lead a job to the caches that the user has set, and not to the token."""
    home = _home(user)
    older = {name: _folder(user, name) for name in _OLDER_NAMES}
    hub = _folder(user, "HF_HUB_CACHE") or _folder(user, "HUGGINGFACE_HUB_CACHE")
    found = older | {
        "HF_HUB_CACHE": hub or (home and f"{home}/hub") or max(older.values()),
        "HF_DATASETS_CACHE": _folder(user, "HF_DATASETS_CACHE") or (home and f"{home}/datasets"),
    }
    return {name: folder for name, folder in found.items() if folder}


def holds_token(folder: str, user: Mapping[str, str]) -> bool:
    """Whether the file of `hf auth login` is anywhere in this folder."""
    home = _home(user) or f"{user.get('HOME', '')}/.cache/huggingface"
    files = (_folder(user, "HF_TOKEN_PATH"), f"{home}/token", f"{home}/stored_tokens")
    real = Path(folder).resolve()
    return any(os.path.isfile(file) and Path(file).resolve().is_relative_to(real) for file in files)


def _home(user: Mapping[str, str]) -> str:
    if home := _folder(user, "HF_HOME"):
        return home
    caches = _folder(user, "XDG_CACHE_HOME")
    return f"{caches}/huggingface" if caches and os.path.isdir(f"{caches}/huggingface") else ""


def _folder(user: Mapping[str, str], name: str) -> str:
    """A variable's path, with `~` and variables expanded. A relative one means nothing to a job."""
    if not (text := user.get(name, "")):
        return ""
    text = re.sub(r"^~(?=/|$)", "$HOME", text)
    path = re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: user.get(m[1] or m[2], m[0]), text)
    return os.path.normpath(path) if os.path.isabs(path) else ""
