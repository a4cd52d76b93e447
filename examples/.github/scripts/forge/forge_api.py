"""The pull request that the job is for, and calls to its repository on GitHub or Gitea."""

import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path


def pull_request():
    return json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]


def require_token():
    """Without one, as in a plain `roost run`, the forge is left alone."""
    if not os.environ.get("GITHUB_TOKEN"):
        print("There is no GITHUB_TOKEN, so nothing is sent to the forge.")
        sys.exit(0)


def post(path, body):
    """The answer, or None if the forge says that the thing exists already."""
    request = urllib.request.Request(
        f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/{path}",
        data=json.dumps(body).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}",
            "Content-Type": "application/json",
        },
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        text = error.read().decode(errors="replace")
        if error.code in (409, 422) and "already exists" in text:
            return None
        sys.exit(f"POST {path}: {error.code} {text}")
