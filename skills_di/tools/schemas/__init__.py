"""What a model sees of a tool's parameters, and checking what it sends for them."""
