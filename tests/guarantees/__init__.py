"""The same promises, for every kind of tool on every path by which a call can reach it.

A *cell* is one kind on one path. Each test is one promise, and runs in every cell where that promise can be made.

    To add        Write
    a kind        a function that declares it, and its entry in `kinds.KINDS`
    a path        a `paths.client.Client`, and its entry in `paths.PATHS`
    a promise     a test function under `@cells()`

Every model here is scripted. The other clients, frameworks and servers are real, and listen on loopback.
"""
