"""One turn: the loop, and what its steps do."""
