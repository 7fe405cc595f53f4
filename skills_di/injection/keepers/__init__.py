"""Holding long-lived values, and giving each only to the calls that it is right for."""
