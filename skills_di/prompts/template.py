"""`Template`: a prompt that reads variables and calls view actions under the session's scope."""

from collections.abc import Callable, Iterable
from typing import Any

from skills_di.plain_arguments import require_values
from skills_di.prompts.rendering import CompiledTemplate
from skills_di.tools.tool import Tool


class Template:
    """A prompt or personality in Jinja's sandbox: `Template('Write in this tone: {{ house_style("tone") }}')`.

    A name that the template calls is a view action, and any other name is a variable. The template gets results and
    variables as JSON values, with secrets hidden. Text that it inserts is never rendered again. Needs the `templates`
    extra.

    Args:
        source: Jinja, from an author whom you trust. Pass anyone else's text as a variable.
        tools: View actions and `Snippets` for this template alone, which the model is not offered. The template may
            also call the agent's own view actions.
    """

    def __init__(self, source: str, *, tools: Iterable[Tool | Callable[..., Any]] = ()) -> None:
        require_values(source=source)
        self._compiled = CompiledTemplate(source, tools)


def compiled(template: Template) -> CompiledTemplate:
    return template._compiled  # noqa: SLF001
