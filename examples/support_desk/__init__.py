"""A support desk for two organisations, on one agent. Start it with `python -m examples.support_desk`."""
