"""Markers, implicits, scopes and compiled plans. This layer knows nothing of models."""
