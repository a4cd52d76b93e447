"""Pull-request CI for GitHub and Gitea: events in, runs started, statuses out."""
