"""The dashboard's pages and its JSON API, a file for each topic. Pages only read."""
