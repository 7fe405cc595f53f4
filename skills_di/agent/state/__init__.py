"""A session's rows, and the state that follows from them."""
