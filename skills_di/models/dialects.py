"""What differs between servers that speak the same API, and which servers differ how."""

import re
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from skills_di.errors import UsageError


@dataclass(frozen=True, slots=True, kw_only=True)
class Dialect:
    """How a server departs from its API's usual form. Pass it as a model's `dialect=`.

    A field that is None is chosen from the host and the model's name. "Chat" marks a field for `OpenAIChat`, and
    "Messages" a field for `AnthropicMessages`.

    Attributes:
        temperature: Whether the model takes a temperature.
        files: Whether the model can be shown images and PDFs.
        alternate_roles: Whether the user and the assistant must take turns, with the user first.
        call_id: A regular expression for the call ids that the server takes. Any other id is replaced with nine letters
            and digits.
        output_format: Chat and Messages: the strictest format that the server can enforce for a typed answer.
        token_limit: Chat: the name of the field that limits a reply's tokens.
        format_with_tools: Chat: whether the model can still call a tool while a response format is set.
        stream_options: Chat: whether to send `stream_options`, which asks a stream to report its usage.
        max_tools: Chat: a request with more tools raises `ModelError` before anything is sent.
        cache_control: Messages: whether the server takes marks for its prompt cache.
        default_max_tokens: Messages: the token limit to send when none is set, since that API requires one.
    """

    temperature: bool | None = None
    files: bool | None = None
    alternate_roles: bool | None = None
    call_id: str | None = None
    output_format: Literal["json_schema", "json_object", "none"] | None = None
    token_limit: Literal["max_completion_tokens", "max_tokens"] | None = None
    format_with_tools: bool | None = None
    stream_options: bool | None = None
    max_tools: int | None = None
    cache_control: bool | None = None
    default_max_tokens: int | None = None

    def __post_init__(self) -> None:
        if self.token_limit not in (None, "max_completion_tokens", "max_tokens"):
            raise UsageError(f'token_limit is "max_completion_tokens" or "max_tokens", not {self.token_limit!r}.')
        if self.output_format not in (None, "json_schema", "json_object", "none"):
            raise UsageError(f'output_format is "json_schema", "json_object" or "none", not {self.output_format!r}.')
        try:
            re.compile("" if self.call_id is None else self.call_id)
        except (re.error, TypeError) as error:
            raise UsageError(f"call_id is not a regular expression: {error}.") from error


class FullDialect(NamedTuple):
    """A `Dialect` with every field settled. The defaults suit a server of which nothing is known.

    Its last fields are single vendors' quirks, which may go away, so they are not public.
    """

    temperature: bool = True
    files: bool = True
    alternate_roles: bool = True
    call_id: str = ".+"
    output_format: str = "json_schema"
    token_limit: str = "max_completion_tokens"
    format_with_tools: bool = False
    stream_options: bool = True
    max_tools: int | None = None
    cache_control: bool = True
    default_max_tokens: int = 16_384
    replayed: tuple[str, ...] = ("reasoning_content", "reasoning_details", "extra_content")
    """Chat: the fields of a reply, and of its calls, that go back to the same model."""
    calls_need_reasoning: bool = False
    """Chat: a message with calls must have `reasoning_content`, even if another model wrote it."""
    calls_need_signature: bool = False
    """Chat: a message with calls must have Gemini's thought signature, even if another model wrote it."""
    reply_after_results: bool = False
    """Only the assistant may speak after a tool's result, so on Chat not even its files can follow directly."""
    developer_item: bool = False
    """Responses: the system prompt goes as the first item, because `instructions` would not be cached."""


class _Row(NamedTuple):
    differences: dict[str, Any]
    vendor: str = ""
    """What `dialect=` calls it."""
    server: str = ""
    """A pattern for the end of `host:port`."""
    model: str = ""
    """A pattern for the start of a model's name. It applies on any server, so it must do no harm behind a gateway."""


_OLD_LIMIT = {"token_limit": "max_tokens"}
_PLAIN_REASONING = {"replayed": (*FullDialect().replayed, "reasoning")}

# Every row that matches applies, and a later one wins.
_TABLE = (
    _Row(
        {"format_with_tools": True, "alternate_roles": False, "call_id": ".{1,40}", "max_tools": 128},
        "openai",
        server=r"(api\.openai\.com|openai\.azure\.com):\d+",
    ),
    _Row({"max_tools": 128}, model=r"gpt-\d|o\d"),
    _Row({"developer_item": True}, model=r"gpt-6\.[2-9]"),
    _Row({}, "anthropic", server=r"api\.anthropic\.com:\d+"),
    _Row({"default_max_tokens": 4096}, model=r"claude-3"),
    _Row({"temperature": False}, model=r"claude-(opus-4-[7-9](?!\d)|[a-z]+-[5-9])"),
    _Row(
        _OLD_LIMIT | {"output_format": "json_object", "calls_need_reasoning": True},
        "deepseek",
        server=r"api\.deepseek\.com:\d+",
        model=r"deepseek-(chat|reasoner|flash|v[4-9])",
    ),
    _Row({"calls_need_signature": True}, "gemini", server=r"(generativelanguage|aiplatform)\.googleapis\.com:\d+"),
    _Row({"max_tools": 128}, "groq", server=r"api\.groq\.com:\d+"),
    _Row(
        _OLD_LIMIT | {"call_id": "[A-Za-z0-9]{9}", "reply_after_results": True},
        "mistral",
        server=r"mistral\.ai:\d+",
        model=r"(open-)?(mi[sx]|mini|magi|code|dev|pix)s?tral",
    ),
    _Row({"stream_options": False}, "mistral", server=r"mistral\.ai:\d+"),
    _Row(_OLD_LIMIT | _PLAIN_REASONING, "ollama", server=r"ollama\.com:\d+|[^.]*:11434"),
    _Row(_OLD_LIMIT, "openrouter", server=r"openrouter\.ai:\d+"),
    _Row(_PLAIN_REASONING, "cerebras", server=r"api\.cerebras\.ai:\d+"),
    _Row(_OLD_LIMIT, "zai", server=r"(api\.z\.ai|open\.bigmodel\.cn):\d+"),
)

_REFUSED = "unsupported|not support|n't support|unavailable|deprecated|not permitted|not allowed|unknown|unrecognized"

COMPLAINTS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("temperature", f"{_REFUSED}|only be set to 1", {"temperature": False}),
    ("max_completion_tokens", _REFUSED, _OLD_LIMIT),
    ("stream_options", _REFUSED, {"stream_options": False}),
    ("cache_control", _REFUSED, {"cache_control": False}),
    ("response.format|json.schema", _REFUSED, {"output_format": "json_object"}),
    ("response.format|json.object|output.config|output.format", _REFUSED, {"output_format": "none"}),
    ("reasoning_content", "missing|must be passed", {"calls_need_reasoning": True}),
    ("thought.signature", "missing", {"calls_need_signature": True}),
    ("reasoning_content|reasoning_details|extra_content", _REFUSED, {"replayed": (), "calls_need_reasoning": False}),
    ("tool.call.?id", "length (of )?9", {"call_id": "[A-Za-z0-9]{9}"}),
    (r"tool_calls.{1,8}id\b", "too long", {"call_id": ".{1,40}"}),
    ("role .user. after role .tool|roles must alternate", "", {"reply_after_results": True}),
)
"""How a server that the table does not know shows its dialect: a refusal's subject and verdict, and what they mean."""

# Why a reply ended. Any other word means that it is whole.
CUT_OFF = frozenset({"length", "model_length", "max_tokens", "model_context_window_exceeded"})
FILTERED = frozenset({"content_filter", "sensitive", "safety", "recitation", "prohibited_content"})
FAILED = frozenset(
    {"error", "abort", "insufficient_system_resource", "network_error", "server_timeout", "timeout", "cancelled"}
    | {"schema_enforcement_failed", "function_call_filter", "malformed_function_call"}
)


def checked_dialect(given: object) -> Dialect | str | None:
    vendors = sorted({row.vendor for row in _TABLE if row.vendor})
    if given is None or isinstance(given, Dialect) or (isinstance(given, str) and given in vendors):
        return given
    raise UsageError(f"dialect= takes a Dialect or one of {', '.join(vendors)}, not {given!r:.80}.")


@lru_cache(maxsize=512)
def dialect_for(server: str, model: str, given: Dialect | str | None = None) -> FullDialect:
    """The dialect of a model at `host:port`. A vendor's name stands in for the server, and a `Dialect` goes on top."""
    vendor = given if isinstance(given, str) else None
    differences: dict[str, Any] = {}
    for row in _TABLE:
        serves = row.vendor == vendor if vendor else row.server and re.search(rf"(^|[.-])({row.server})$", server)
        if serves or (row.model and re.match(row.model, model)):
            differences |= row.differences
    if isinstance(given, Dialect):
        differences |= {name: value for name, value in asdict(given).items() if value is not None}
    return FullDialect(**differences)
