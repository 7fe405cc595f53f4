"""Drawing the path from a function down to the loader that an error is about."""

from typing import NamedTuple

from skills_di.errors import DeclarationError, UnboundError


class Link(NamedTuple):
    text: str
    where: str


Chain = tuple[Link, ...]


def draw(chain: Chain) -> str:
    lines = [f"    {'  ' * depth}{'-> ' if depth else ''}{link.text}" for depth, link in enumerate(chain)]
    width = max((len(line) for line, link in zip(lines, chain, strict=True) if link.where), default=0) + 4
    return "\n".join(f"{line:{width}}{link.where}".rstrip() for line, link in zip(lines, chain, strict=True))


def cycle(chain: Chain) -> DeclarationError:
    return DeclarationError(f"these loaders depend on each other in a cycle.\n\n{draw(chain)}")


def unbound(subject: str, name: str, chain: Chain, lifetime: str | None = None) -> UnboundError:
    """The error for an implicit with no value. `lifetime` is that of the loader that needs it, if it has one."""
    bind = f"scopes=[{name}.bind(...)]"
    if lifetime is None:
        fix = f"Bind it with agent.session({bind}), SkillsAgent(scopes=...) or `with scope(...)`."
    else:
        owner = f"SkillsAgent({bind})" if lifetime == "agent" else f"agent.session({bind})"
        fix = (
            f"A loader with the {lifetime} lifetime sees only the {lifetime}'s own bindings, so that it cannot keep "
            f"one caller's value for the next. Bind it with {owner}, or shorten the lifetime."
        )
    return UnboundError(f"{subject} needs `{name}`, which is not bound.\n\n{draw(chain)}\n\n{fix}")
