"""Requests a review from everyone in reviewers.txt but the pull request's author."""

from pathlib import Path

from forge_api import post, pull_request, require_token

require_token()
pull = pull_request()
lines = Path(__file__).with_name("reviewers.txt").read_text().splitlines()
logins = {line.partition("#")[0].strip() for line in lines}
reviewers = sorted(logins - {"", pull["user"]["login"]})
if reviewers:
    post(f"pulls/{pull['number']}/requested_reviewers", {"reviewers": reviewers})
print(f"Asked {', '.join(reviewers) or 'nobody'} for a review.")
