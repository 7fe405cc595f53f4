"""An agent's `prompt=` and `personality=`: text, a template, or a loader of text."""

from typing import Any

from skills_di.errors import DeclarationError
from skills_di.injection.settings import Setting, is_loader
from skills_di.prompts.rendering import CompiledTemplate
from skills_di.prompts.template import Template, compiled
from skills_di.tools.calling.frame import Frame

Prompt = str | CompiledTemplate | Setting


def read_prompt(name: str, given: Any) -> Prompt:
    if isinstance(given, str):
        return given
    if isinstance(given, Template):
        return compiled(given)
    if not is_loader(given):
        raise DeclarationError("prompt= and personality= each take a string, a Template or a loader of a string.")
    return Setting(given, name)


async def load_prompt(setting: Setting, frame: Frame) -> str:
    """What a loader gives may come from a tenant, so it is never rendered as a template."""
    if not isinstance(text := await setting.load(frame.new_context()), str):
        raise DeclarationError(
            f'the loader of {setting.name}= gave a {type(text).__name__}. It must give a string, or "" for none.'
        )
    return text
