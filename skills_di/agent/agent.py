"""`SkillsAgent`."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from contextvars import Context
from dataclasses import replace
from typing import Any, Self, TypeVar, overload

from typing_extensions import TypeForm

from skills_di.agent.choice import ModelChoice
from skills_di.agent.prompts import read_prompt
from skills_di.agent.reviewers import Inbox, Reviewers
from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.session import Session
from skills_di.agent.turns.questions import Question
from skills_di.errors import DeclarationError, UsageError
from skills_di.events import Event
from skills_di.injection.implicit import Implicit
from skills_di.injection.scopes import Scopes, read_scopes
from skills_di.injection.state import NO_SCOPE, Loader, current_scope
from skills_di.limits import Limits, require_positive
from skills_di.models import Model
from skills_di.plain_arguments import require_values
from skills_di.prompts.template import Template
from skills_di.records import Review, SessionInfo
from skills_di.stores import MemoryStore, Store, open_store
from skills_di.tools.audit.logs import Log
from skills_di.tools.bundles import Addable
from skills_di.tools.calling.policy import read_hook
from skills_di.tools.options import Access, Approval, Options, When
from skills_di.tools.skillset import Skill
from skills_di.tools.tool import Tool
from skills_di.tools.toolbox import DEFAULT_LIMITS, Toolbox, view_of

T = TypeVar("T")
_ON_USAGE = "on_usage= is a function whose first parameter takes the request's row"


class SkillsAgent:
    """A model with skills. One agent serves any number of sessions at once.

    Close it, or use `async with`, if it has a database store, or a skill or long-lived loader that needs closing.

    Args:
        model: A `Model`, a model's name, or a loader that gives either before each request. The default is the name in
            `SKILLS_DI_MODEL`.
        skills: `SkillSet` instances, or classes, which the agent instantiates once. An `IgnoreDepends(loader)` item
            adds the skills and tools that the loader gives at each turn.
        tools: Functions and `Tool`s, and loaders as in `skills`.
        scopes: Overrides and bindings for every session.
        require: Implicits that must be bound. If one is not, every use of a session raises `UnboundError`.
        prompt: The start of the system prompt: text, a `Template`, or a loader that runs at each turn. A string is
            never read as a template.
        personality: The next part of the system prompt, in the same forms. The skills' docstrings follow it.
        variables: Values for the templates.
        read_only: Offer and run only view actions.
        policy: An injected function that gets each validated `ToolCall` and returns a `Decision`.
        store: A URL or a `Store`, for the sessions that have an id. By default they are kept in memory.
        log: True to record every run of a tool in the store. Or another store, or its URL, to record them in.
        tracing: Makes OpenTelemetry spans and metrics: True, a tracer provider, or a tuple of a tracer provider and a
            meter provider.
        max_steps: The most model requests in one turn.
        limits: All other limits.
        name: Names the agent in traces, in `as_tool` and `as_handoff`, and for the inbox of reviews. The default is the
            class's name.
        reviewers: Who decides the calls that `review=` or the policy sends to review.
        on_usage: An injected function that gets each row of `model_requests`, including those of nested agents.
        summarize: Summarise the turns that fall outside `Limits(history_messages=, history_chars=)`. True uses the
            agent's model. Another model, a name or a loader uses that model.

    Raises:
        DeclarationError: A skill, a tool or an option cannot work or is not safe.
    """

    def __init__(
        self,
        *,
        model: Model | str | Loader | None = None,
        skills: Iterable[Skill] = (),
        tools: Iterable[Tool | Callable[..., Any]] = (),
        scopes: Scopes | None = None,
        require: Iterable[Implicit[Any]] = (),
        prompt: str | Template | Loader = "",
        personality: str | Template | Loader = "",
        variables: Mapping[str, Any] | None = None,
        read_only: bool = False,
        policy: Callable[..., Any] | None = None,
        store: Store | str | None = None,
        log: Log | str | bool = False,
        tracing: object = False,
        max_steps: int = 25,
        limits: Limits = DEFAULT_LIMITS,
        name: str | None = None,
        reviewers: Reviewers | None = None,
        on_usage: Callable[..., Any] | None = None,
        summarize: Model | str | Loader | bool = False,
    ) -> None:
        require_values(variables=variables, name=name)
        require_positive("max_steps", max_steps, whole=True)
        choice, name = ModelChoice(model), name or type(self).__name__
        if summarize and limits.history_messages is None and limits.history_chars is None:
            raise DeclarationError("summarize= needs a window: give Limits(history_messages=) or (history_chars=).")
        prompts = tuple(
            read_prompt(key, part) for key, part in (("prompt", prompt), ("personality", personality)) if part
        )
        opened: list[Store] = []
        store = MemoryStore() if store is None else _open(store, opened)
        if not callable(getattr(store, "acquire", None)):
            require_values(store=store)
            raise DeclarationError('store= takes a Store or a URL, such as "sqlite:///sessions.db".')
        self._toolbox = Toolbox(
            skills=skills,
            tools=tools,
            scopes=scopes,
            require=require,
            read_only=read_only,
            policy=policy,
            log=store if log is True else None if log is False else _open(log, opened),
            tracing=tracing,
            limits=limits,
        )
        self._agent_runtime = AgentRuntime(
            name=name,
            catalog=view_of(self._toolbox).catalog,
            model=choice,
            store=store,
            opened=opened,
            prompts=prompts,
            variables=dict(variables or ()),
            max_steps=max_steps,
            on_usage=None if on_usage is None else read_hook(on_usage, "function", _ON_USAGE),
            summarize=bool(summarize) if summarize is True or not summarize else ModelChoice(summarize),
            inbox=None if reviewers is None else Inbox(reviewers, name, view_of(self._toolbox).runtime),
        )
        self._agent_runtime.declare_implicits(choice)
        if "model" not in vars(self) and type(self).model is SkillsAgent.model:
            vars(self)["model"] = choice.loader
        self._default_session = Session(self._agent_runtime, is_default=True)
        self._run_hook()

    def _load_implicits(self) -> None:
        """Override this to set context variables and implicits for this agent alone.

        It runs when the agent is constructed, in a context that holds only the agent's `scopes`. If both set an
        implicit, `scopes` wins.
        """

    def _run_hook(self) -> None:
        keeper, context = self._agent_runtime.tool_runtime.keeper, Context()
        context.run(current_scope.set, before := NO_SCOPE.under(keeper.overrides, "agent"))
        context.run(self._load_implicits)
        keeper.variables.update((key, value) for key, value in context.items() if key is not current_scope)
        entries = context[current_scope].entries
        if bindings := [entry.override for key, entry in entries.items() if entry is not before.entries.get(key)]:
            self._agent_runtime.tool_runtime.bind((*bindings, *keeper.overrides))

    @property
    def toolbox(self) -> Toolbox:
        """The `Toolbox` that holds and runs the agent's tools."""
        return self._toolbox

    @property
    def model(self) -> Any:
        """A loader of the model, to depend on or override. Assigning what `model=` takes replaces it for everyone.

        A subclass that sets `self.model` while it is constructed has a plain attribute of its own instead.
        """
        try:
            return vars(self)["model"]
        except KeyError:
            raise AttributeError("an agent has no model until SkillsAgent.__init__ has run.") from None

    @model.setter
    def model(self, model: Any) -> None:
        """A loader of the agent's model, which you can depend on or override in a scope.

        To replace the model for every session, assign anything that `model=` takes. If a subclass sets `self.model` in
        its constructor, that is a plain attribute, and does not change the agent's model.
        """
        if ModelChoice.behind(vars(self).get("model")) is not None and not _is_being_constructed(self):
            self._agent_runtime.declare_implicits(choice := ModelChoice.behind(model) or ModelChoice(model))
            self._agent_runtime.model, model = choice, choice.loader
        vars(self)["model"] = model

    @property
    def store(self) -> Store:
        """The store of the sessions that have an id."""
        return self._agent_runtime.store

    @property
    def default_session(self) -> Session:
        """The one conversation that `answer` and `stream` use. It is not stored.

        If two turns overlap on it, the second raises `SessionConflict`.
        """
        return self._default_session

    def add(self, skill_or_tool: Addable) -> None:
        """Add a skill, a tool or a loader of them, for every session, from the next model request on."""
        self._toolbox.add(skill_or_tool)

    def session(
        self,
        id: str | None = None,
        *,
        scopes: Scopes | None = None,
        history: Iterable[Mapping[str, Any]] = (),
        variables: Mapping[str, Any] | None = None,
    ) -> Session:
        """Open a conversation.

        Args:
            id: With an id, this is the stored session of that id, or a new one. With none, the session is not stored,
                and is freed when you drop the object.
            scopes: The session's overrides and bindings, which win over the agent's.
            history: Chat Completions messages for a new session to start from.
            variables: Values for templates, which win over the agent's.
        """
        return Session(self._agent_runtime, id, scopes, history, variables)

    async def sessions(
        self, *, scopes: Scopes | None = None, limit: int | None = None, after: SessionInfo | None = None
    ) -> list[SessionInfo]:
        """List the stored sessions of the identity in effect, the most recently changed first.

        Args:
            scopes: Binds that identity, if no enclosing `scope` does.
            limit: The most sessions to return.
            after: The last item of the previous page.
        """
        if limit is not None:
            _check_limit(limit)
        if not (after is None or isinstance(after, SessionInfo)):
            raise UsageError(f"after= takes the last item of the page before, not {type(after).__name__}.")
        owner = (await self._agent_runtime.tool_runtime.identity(read_scopes(scopes))).as_text()
        return await self._agent_runtime.backend.sessions(owner, limit, after)

    async def reviews(self, *, scopes: Scopes | None = None, limit: int = 100) -> list[Review]:
        """List the waiting calls that the identity in effect may decide, oldest first.

        Args:
            scopes: Binds the reviewer's identity, and whatever `Reviewers.when` needs.
            limit: The most reviews to return.

        Raises:
            UsageError: The agent has no `reviewers`.
        """
        _check_limit(limit)
        return await self._inbox().waiting(self._agent_runtime.backend, scopes, limit)

    async def decide(self, id: str, approve: bool, reason: str = "", *, scopes: Scopes | None = None) -> Review:
        """Approve or deny a review as the identity in effect. The owner's next turn acts on the decision.

        Args:
            id: The review's id.
            approve: True to approve the call, or False to deny it.
            reason: An explanation, which the model reads in the owner's session.
            scopes: As for `reviews`.

        Raises:
            UsageError: The review is unknown, decided, expired or not this identity's to decide. The message is the
                same in each case.
        """
        return await self._inbox().decide(self._agent_runtime.backend, scopes, id, approve, reason)

    def _inbox(self) -> Inbox:
        if (inbox := self._agent_runtime.inbox) is None:
            raise UsageError("this agent has no reviewers. Give it reviewers=Reviewers(within=[...], when=...).")
        return inbox

    @overload
    async def answer(self, text: Question) -> str: ...
    @overload
    async def answer(self, text: Question, *, output: TypeForm[T]) -> T: ...
    async def answer(self, text: Question, *, output: Any = None) -> Any:
        """Call `Session.answer` on the default session. A server should use `session()` instead.

        Unless an identity implicit is bound, each caller continues the previous caller's history.
        """
        return await self._default_session.answer(text, output=output)

    @overload
    def answer_sync(self, text: Question) -> str: ...
    @overload
    def answer_sync(self, text: Question, *, output: TypeForm[T]) -> T: ...
    def answer_sync(self, text: Question, *, output: Any = None) -> Any:
        """Run `answer` from code that has no event loop. Inside an event loop, this raises `UsageError`."""
        return self._default_session.answer_sync(text, output=output)

    def stream(
        self, text: Question | None = None, *, output: Any = None
    ) -> AbstractAsyncContextManager[AsyncIterator[Event]]:
        """Call `Session.stream` on the default session."""
        return self._default_session.stream(text, output=output)

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        output: Any = None,
        timeout: float | None = None,
        approval: Approval = False,
        when: When = True,
        review: Approval = False,
        pause: bool = False,
    ) -> Tool:
        """Make a tool through which another agent asks this agent a question.

        The tool's argument is `question` or, if this agent's templates have unset variables, those variables. Each call
        is a fresh session under the caller's scope, with this agent's scopes on top. It obeys the caller's read-only
        mode and policy, and adds to the caller's usage. `description`, `timeout`, `approval`, `when` and `review` are
        as for `tool_method`.

        Args:
            name: The tool's name. The default is the agent's name.
            output: A type for this agent's answer, as in `Session.answer`.
            pause: If True, this agent's calls that need approval pause the caller's turn, and all its calls appear in
                the caller's stream. If False, calls that need approval are refused.
        """
        from skills_di.agent.delegation import agent_blueprint

        require_values(functions_are_values=True, output=output)
        require_values(pause=pause)
        access = Access.VIEW if self._agent_runtime.tool_runtime.read_only else Access.DELEGATE
        options = Options(
            access=access,
            name=name,
            description=description,
            timeout=timeout,
            approval=approval,
            when=when,
            review=review,
            resumes=pause,
        )
        return Tool(agent_blueprint(self._agent_runtime, options, output))

    def as_handoff(
        self, *, name: str | None = None, description: str | None = None, approval: Approval = False, when: When = True
    ) -> Tool:
        """Make a tool that hands its caller's session to this agent, for the rest of the turn and for later turns.

        The session switches to this agent's prompt, tools and model. It keeps its history, owner, scope and store, and
        the first agent's policy and read-only mode still apply. `description`, `approval` and `when` are as for
        `tool_method`.

        Args:
            name: The tool's name. The default is `transfer_to_` and the agent's name.
        """
        from skills_di.agent.delegation import handoff_blueprint

        options = Options(
            access=Access.DELEGATE,
            name=name,
            description=description,
            approval=approval,
            when=when,
            parallel=False,
            hands_off=True,
        )
        return Tool(handoff_blueprint(self._agent_runtime, options))

    async def close(self) -> None:
        """Wait up to `Limits.drain_seconds` for running turns, interrupt the rest, and release everything.

        This closes the long-lived values of the agent and its sessions, tears the skills down, and closes any store
        that the agent opened from a URL.
        """
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self._agent_runtime.close)
            afterwards.push_async_callback(self._toolbox.close)
            await self._agent_runtime.drain()

    async def __aenter__(self) -> Self:
        """Run the skills' `setup`, and return the agent. Leaving the block calls `close`."""
        await self._toolbox.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _check_limit(limit: object) -> None:
    if type(limit) is not int or limit < 0:
        raise UsageError(f"limit= is the most items to give, so it cannot be {limit!r:.50}.")


def _is_being_constructed(agent: SkillsAgent) -> bool:
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        is_constructor = code.co_name in ("__init__", "__post_init__") and code.co_argcount > 0
        if is_constructor and frame.f_locals.get(code.co_varnames[0]) is agent:
            return True
        frame = frame.f_back
    return False


def _open(given: T | str, opened: list[Store]) -> T | Store:
    if not isinstance(given, str):
        return given
    opened.append(store := open_store(given))
    return store


def runtime_of(agent: SkillsAgent) -> AgentRuntime:
    return agent._agent_runtime  # noqa: SLF001


def agent_around(toolbox: Toolbox) -> SkillsAgent:
    """An agent with the default model and this very toolbox, whose scopes and policy therefore still hold."""
    agent = SkillsAgent()
    runtime = replace(runtime_of(agent), catalog=view_of(toolbox).catalog)
    vars(agent).update(_toolbox=toolbox, _agent_runtime=runtime, _default_session=Session(runtime, is_default=True))
    return agent
