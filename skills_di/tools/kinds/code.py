"""A tool from Python source that runs in a sandbox."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from skills_di.errors import DeclarationError, ToolError
from skills_di.injection.callables.casting import Caster
from skills_di.injection.callables.signatures import Parameter
from skills_di.injection.markers import IgnoreDepends
from skills_di.injection.plans.injector import Injector
from skills_di.injection.running.shares import Place, current_share, one_level_deeper
from skills_di.json_values import to_json_value
from skills_di.limits import require_positive
from skills_di.messages import ToolDefinition
from skills_di.plain_arguments import require_values
from skills_di.tools.audit.logs import report
from skills_di.tools.blueprint import Blueprint
from skills_di.tools.calling.frame import active
from skills_di.tools.calling.gates import InnerGate
from skills_di.tools.calling.inner import by_name, call_for_value
from skills_di.tools.kinds.code_reading import Function, read_source
from skills_di.tools.kinds.sandbox import Sandbox
from skills_di.tools.kinds.schema import Keywords, with_keywords
from skills_di.tools.offer import Offer
from skills_di.tools.options import Access, Options, legal_name
from skills_di.tools.results import UNKNOWN
from skills_di.tools.schemas.docstrings import read_docstring
from skills_di.tools.schemas.typed import TypedParameters

Loaders = Mapping[str, Callable[..., Any]]
SECONDS = 5


def code_blueprint(
    source: str, inject: Loaders, chosen: Iterable[Blueprint], memory: int, keywords: Keywords
) -> Blueprint:
    require_values(source=source)
    require_positive("memory", memory, whole=True)
    if not isinstance(inject, Mapping):
        raise DeclarationError('inject= maps parameters to loaders, as in inject={"who": patient}.')
    function = read_source(source, inject)
    tools = by_name(chosen, f"`{function.name}`")
    options = _options(function, tools, keywords)
    name = legal_name(options.name or function.name)
    _check_names(function, inject, tools)
    documentation = read_docstring(function.docstring, inject)
    if not (description := options.description or documentation.description):
        raise DeclarationError(f"`{function.name}` needs a docstring, or description=, to tell a model what it does.")
    visible = [parameter for parameter in function.parameters if parameter.name not in inject]
    hidden = [parameter for parameter in function.parameters if parameter.name in inject]
    parameters = TypedParameters(name, visible, documentation.parameters)
    sandbox = Sandbox(function, tools, options.timeout, memory)
    sandbox.check()
    return Blueprint(
        definition=ToolDefinition(name, description, parameters.schema),
        parameters=parameters,
        options=options,
        injector=Injector(_handler(name, sandbox, hidden, inject, tools), subject=f"tool `{name}`"),
        positional=1,
        keywords=tuple(parameter.name for parameter in visible),
        takes_dict=True,
        # An approval of this code is also an approval of what it calls.
        source=function.source + "".join(f"\n# calls {key} {tool.version}" for key, tool in sorted(tools.items())),
        declared_in=f"the code of {function.name}",
        calls=tuple(tools.values()),
    ).checked()


def _options(function: Function, tools: Mapping[str, Blueprint], keywords: Keywords) -> Options:
    """The code can change nothing by itself, so it only reads unless one of its tools may write."""
    writer = next((tool for tool in tools.values() if tool.writes), None)
    options = with_keywords(Options(access=Access.WRITE if writer else Access.VIEW, timeout=SECONDS), keywords)
    if writer and options.access is Access.VIEW:
        raise DeclarationError(f"`{function.name}` has writes=False, but is given `{writer.name}`, which may write.")
    return options


def _check_names(function: Function, inject: Loaders, tools: Mapping[str, Blueprint]) -> None:
    names = [parameter.name for parameter in function.parameters]
    for name in inject:
        if name not in names:
            raise DeclarationError(
                f"inject= has `{name}`, but `{function.name}` takes: {', '.join(names) or 'nothing'}."
            )
    for name in tools:
        if name == function.name:
            raise DeclarationError(f"`{name}` is given a tool of its own name. Rename one of them.")
        if name in function.awaited:
            raise DeclarationError(f"`{function.name}` awaits `{name}`. In the sandbox a tool is a plain function.")


def _handler(
    name: str, sandbox: Sandbox, hidden: list[Parameter], inject: Loaders, tools: Mapping[str, Blueprint]
) -> Callable[..., Any]:
    casters = {p.name: Caster(p.hint, f"parameter `{p.name}` of tool `{name}`") for p in hidden}
    offer = Offer(tools)

    async def run(arguments: dict[str, Any], /, **loaded: Any) -> Any:
        call = active.get()
        assert call is not None
        # By way of JSON, so that the code gets data and never a live object.
        values = {key: casters[key].check(to_json_value(value)) for key, value in loaded.items()}
        call_tool = partial(call_for_value, call.frame, offer, InnerGate(call.effects))
        place, call.is_queued = Place(current_share.get(), "sandboxes_per_identity"), True
        await place.take()
        call.is_queued = False
        try:
            with one_level_deeper():
                return await sandbox.run(arguments | values, call_tool)
        except Exception as error:
            if not call.has_written:
                raise
            if not isinstance(error, ToolError):
                report(f"tool `{name}` failed", error, call.frame.secrets)
            # The warning comes first, where a long message cannot push it past the limit of a result.
            reason = f" The error: {error}" if isinstance(error, ToolError) else ""
            raise ToolError(f"The code failed after it had started a write. {UNKNOWN}{reason}") from error
        finally:
            place.leave()

    first = inspect.Parameter("_host_arguments", inspect.Parameter.POSITIONAL_ONLY)
    marked = (inspect.Parameter(key, first.KEYWORD_ONLY, default=IgnoreDepends(inject[key])) for key in casters)
    vars(run)["__signature__"] = inspect.Signature([first, *marked])
    run.__name__ = run.__qualname__ = name
    return run
