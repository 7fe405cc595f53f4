"""Reading a callable: its parameters, their hints, and how to convert values to them."""
