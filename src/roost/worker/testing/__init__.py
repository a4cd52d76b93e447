"""Learns the results of a job's tests from its reports and its log, and changes no command."""
