"""Prompt templates, and the snippets that they share."""
