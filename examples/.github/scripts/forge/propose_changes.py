"""Offers the working tree's changes as a pull request into the branch under test."""

import subprocess
import sys

from forge_api import post, pull_request, require_token

IDENTITY = ["-c", "user.name=Format bot", "-c", "user.email=format-bot@localhost"]

if subprocess.run(["git", "diff", "--quiet"]).returncode == 0:
    print("There is nothing to fix.")
    sys.exit(0)
require_token()
pull = pull_request()
branch, title = f"format/{pull['number']}", f"Fix the formatting of #{pull['number']}"
subprocess.run(["git", *IDENTITY, "commit", "--quiet", "--all", "-m", title], check=True)
subprocess.run(["git", "push", "--force", "origin", f"HEAD:refs/heads/{branch}"], check=True)
opened = post("pulls", {"title": title, "head": branch, "base": pull["head"]["ref"]})
print(f"Opened {opened['html_url']}" if opened else f"Updated the pull request from {branch}.")
