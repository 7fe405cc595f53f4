"""A record of what a toolbox offers, to keep beside the code and compare with the next release.

    async with toolbox:  # A skill may add tools in its `setup`.
        current = Manifest.of(toolbox)
    for change in Manifest.read("tools.json").compare(current):
        print(change.severity, change)
    current.write("tools.json")

A manifest names hidden parameters, though never their values: do not show one to a model.
"""

from skills_di.manifest.manifest import Change, Manifest

__all__ = ["Change", "Manifest"]
