"""The clients of GitHub and Gitea. A forge is the server that hosts a repository."""
