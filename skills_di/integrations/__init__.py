"""Skills in other hosts. Each module here needs an extra, and nothing imports one until you do."""
