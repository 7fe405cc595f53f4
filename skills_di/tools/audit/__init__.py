"""Logs and traces of calls."""
