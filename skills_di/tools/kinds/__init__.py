"""Making a blueprint from a function, a JSON Schema or source code."""
