"""The hosted API's documented rules for a request, written apart from the product so that tests can check it."""

import json
import re
from dataclasses import dataclass, field

MESSAGE_KEYS = {
    "system": {"name"},
    "developer": {"name"},
    "user": {"name"},
    "assistant": {"name", "tool_calls", "refusal", "audio", "function_call", "annotations"},
    "tool": {"tool_call_id", "name"},
}
ITEM_KEYS = {
    "message": {"role", "content", "phase"},
    "function_call": {"call_id", "name", "arguments", "namespace"},
    "function_call_output": {"call_id", "output"},
    "reasoning": {"summary", "content", "encrypted_content"},
}
CHAT_PARTS = {"text", "image_url", "input_audio", "file", "refusal"}
INPUT_PARTS = {"input_text", "input_image", "input_file", "input_audio"}


class Refused(Exception):
    """The hosted API would answer 400."""


def require(condition, message):
    if not condition:
        raise Refused(message)


@dataclass
class Turn:
    """The conversation since its last user message, built up while the whole history is checked."""

    question: str = ""
    replies: int = 0
    results: list = field(default_factory=list)
    open_calls: set = field(default_factory=set)
    all_calls: set = field(default_factory=set)

    def settled(self):
        require(not self.open_calls, f"no result follows the calls {sorted(self.open_calls)}")
        return self

    def ask(self, text):
        self.question, self.replies, self.results = text, 0, []

    def call(self, id, name, arguments):
        require(id and isinstance(id, str), "a call has no id")
        require(id not in self.all_calls, f"the call id {id} is repeated")
        check_name(name)
        try:
            json.loads(arguments)
        except (ValueError, TypeError):
            raise Refused(f"the arguments of {id} are not JSON text") from None
        self.open_calls.add(id)
        self.all_calls.add(id)

    def result(self, id, text):
        require(id in self.open_calls, f"the result {id} answers no open call")
        self.open_calls.remove(id)
        self.results.append(text)


def read_chat(body):
    """Check a Chat Completions request, and return its last turn."""
    _check_body(body, "messages", foreign={"input", "instructions", "max_output_tokens", "text", "include"})
    require(body.get("stream") or not body.get("stream_options"), "stream_options needs stream")
    require(body.get("tools") != [], "tools may not be empty")
    require(body.get("tools") or not {"tool_choice", "parallel_tool_calls"} & set(body), "tool settings need tools")
    _check_tools([tool["function"] for tool in body.get("tools") or ()])
    if format := (body.get("response_format") or {}).get("json_schema"):
        _check_schema(format, "schema")
    turn = Turn()
    for message in body["messages"]:
        role, calls = message["role"], message.get("tool_calls")
        unknown = message.keys() - MESSAGE_KEYS[role] - {"role", "content"}
        require(not unknown, f"unknown message keys: {sorted(unknown)}")
        require(calls != [], "tool_calls may not be empty")
        require(calls or message.get("content") is not None, "a message has no content")
        text = _text(message.get("content"), {"text"} if role == "tool" else CHAT_PARTS)
        if role == "tool":
            turn.result(message["tool_call_id"], text)
            continue
        turn.settled()
        if role == "user":
            turn.ask(text)
        turn.replies += role == "assistant"
        for call in calls or ():
            turn.call(call["id"], call["function"]["name"], call["function"]["arguments"])
    return turn.settled()


def strict_roles(body):
    """The rules of Mistral's API and of many chat templates, which OpenAI does not have."""
    roles = "".join(message["role"][0] for message in body["messages"])
    require(not re.search("d|.s", roles), "there may be one system message, at the beginning")
    require("tu" not in roles, "Unexpected role 'user' after role 'tool'")
    require(re.match("s?u", roles) and not re.search("uu|aa", roles), "conversation roles must alternate")


def read_responses(body):
    """Check a Responses request, and return its last turn."""
    _check_body(body, "input", foreign={"messages", "max_tokens", "max_completion_tokens", "response_format"})
    _check_tools([tool for tool in body.get("tools") or () if tool["type"] == "function"])
    if (format := (body.get("text") or {}).get("format")) and format["type"] == "json_schema":
        _check_schema(format, "schema")
    turn, replying, reasoned = Turn(), False, False
    for item in [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]:
        kind, role = item.get("type", "message"), item.get("role")
        unknown = item.keys() - ITEM_KEYS[kind] - {"type", "id", "status"}
        require(not unknown, f"unknown keys in a {kind} item: {sorted(unknown)}")
        from_model = role == "assistant" or kind in ("function_call", "reasoning")
        require(from_model or not reasoned, "a reasoning item lacks the item that followed it")
        turn.replies += from_model and not replying
        replying, reasoned = from_model, kind == "reasoning"
        if kind == "reasoning":
            require(item.get("encrypted_content") or body.get("store", True), "that reasoning item was not stored")
        elif kind == "function_call":
            turn.call(item["call_id"], item["name"], item["arguments"])
        elif kind == "function_call_output":
            turn.result(item["call_id"], _text(item["output"], INPUT_PARTS))
        else:
            require(role in ("system", "developer", "user", "assistant"), f"unknown role: {role}")
            text = _text(item["content"], {"output_text", "refusal"} if from_model else INPUT_PARTS)
            if role == "user":
                turn.settled().ask(text)
    require(not reasoned, "a reasoning item lacks the item that followed it")
    return turn.settled()


def _check_body(body, history, foreign):
    require(isinstance(body, dict), "the body is not a JSON object in UTF-8")
    require(body.get("model") and body.get(history), f"model and {history} are required")
    require(not foreign & body.keys(), f"unknown parameters: {sorted(foreign & body.keys())}")


def _text(content, kinds):
    if not isinstance(content, list):
        return content or ""
    require(all(part["type"] in kinds for part in content), f"content parts here must be of {sorted(kinds)}")
    return "".join(part.get("text", "") for part in content)


def check_name(name):
    require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), f"illegal name: {name!r}")


def _check_tools(tools):
    require(len(tools) <= 128, "more than 128 tools")
    require(len({tool["name"] for tool in tools}) == len(tools), "two tools have one name")
    for tool in tools:
        _check_schema(tool, "parameters")


def _check_schema(holder, key):
    check_name(holder["name"])
    if holder.get("strict"):
        require(holder[key].get("type") == "object" and "anyOf" not in holder[key], "strict: the root is no object")
        _check_strict(holder[key])


def _check_strict(schema):
    require({"type", "$ref", "anyOf"} & schema.keys(), "strict: a schema has no type")
    require(not {"allOf", "oneOf", "not", "if", "patternProperties"} & schema.keys(), "strict: unsupported keyword")
    require("$ref" not in schema or len(schema) == 1, "strict: $ref cannot have other keywords")
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        require(schema.get("additionalProperties") is False, "strict: additionalProperties must be false")
        require(set(schema.get("required", ())) == set(properties), "strict: every property must be required")
    items = [schema.get("items", {})] if schema.get("type") == "array" else []
    for inner in [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ()), *items]:
        _check_strict(inner)
