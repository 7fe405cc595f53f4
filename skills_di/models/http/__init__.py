"""HTTP for models. Each transport is an async generator of a response's body that raises `ModelError`."""
