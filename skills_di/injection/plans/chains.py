"""Drawing the path from a function down to the loader that an error is about."""

from skills_di.errors import DeclarationError, UnboundError

Chain = tuple[tuple[str, str], ...]
"""For each step: what it is, and its file and line."""
REQUEST = ("the HTTP request", "")
"""The last step for a parameter that FastAPI would fill."""


def draw(chain: Chain) -> str:
    steps = [(f"    {'  ' * depth}{'-> ' if depth else ''}{text}", where) for depth, (text, where) in enumerate(chain)]
    width = max((len(text) for text, where in steps if where), default=0) + 4
    return "\n".join(f"{text:{width}}{where}".rstrip() for text, where in steps)


def cycle(chain: Chain) -> DeclarationError:
    return DeclarationError(f"these loaders depend on each other in a cycle.\n\n{draw(chain)}")


def no_identity(loader: str, chain: Chain) -> DeclarationError:
    return DeclarationError(
        f"`{loader}` has the identity lifetime, but declares no identity to keep its values apart by.\n\n{draw(chain)}"
        "\n\nGive it a parameter such as `IgnoreDepends(org)`, where `org` is an Implicit with identity=True. "
        'Calling `org.get()` does not declare it. If all tenants may share one value, use @lifetime("agent").'
    )


def unbound(subject: str, name: str, chain: Chain, *, shared: bool = False) -> UnboundError:
    """The error for an implicit with no value. It is `shared` if a loader with the agent lifetime needs it."""
    if chain[-1:] == (REQUEST,):
        return UnboundError(
            f"{subject} needs the HTTP request, which only FastAPI has: `{name}` reads it.\n\n{draw(chain)}\n\n"
            "Override that dependency, or one above it, with agent.session(scopes={dependency: lambda: value}) or "
            "`with scope(...)`."
        )
    bind = f"scopes=[{name}.bind(...)]"
    if shared:
        fix = (
            "A loader with the agent lifetime sees only the agent's own bindings, so that it cannot keep one caller's "
            f"value for the next. Bind it with SkillsAgent({bind}), or shorten the lifetime."
        )
    else:
        fix = f"Bind it with agent.session({bind}), SkillsAgent(scopes=...) or `with scope(...)`."
    return UnboundError(f"{subject} needs `{name}`, which is not bound.\n\n{draw(chain)}\n\n{fix}")
