"""Anthropic's documented rules for a Messages request, written apart from the product so that tests can check it."""

import hashlib
import json
import re
from base64 import b64decode

from tests.support.api_rules import Turn, check_name, require

FIELDS = {"model", "messages", "max_tokens", "system", "tools", "tool_choice", "stream", "thinking", "metadata"}
FIELDS |= {"cache_control", "output_config", "temperature", "top_p", "top_k", "stop_sequences", "service_tier"}
BLOCK_KEYS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "document": {"source", "title"},
    "tool_use": {"id", "name", "input"},
    "tool_result": {"tool_use_id", "content", "is_error"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "server_tool_use": {"id", "name", "input"},
}
MEDIA_TYPES = {"image": {"image/png", "image/jpeg", "image/gif", "image/webp"}, "document": {"application/pdf"}}
FORMAT_KEYWORDS = {"type", "title", "description", "enum", "const", "anyOf", "format", "items", "properties"}
FORMAT_KEYWORDS |= {"required", "additionalProperties"}


def signature_for(body, messages):
    """What binds thinking to the prompt, the tools and the messages before it, as on the newest models."""
    prompt = "".join(block["text"] for block in _blocks(body.get("system", [])))
    return hashlib.sha256(json.dumps([prompt, body.get("tools"), messages]).encode()).hexdigest()


def read_messages(body, headers):
    """Check a Messages request, and return its last turn."""
    require(headers.get("anthropic-version") in ("2023-06-01", "2026-10-21"), "anthropic-version: header is required")
    require(body.keys() <= FIELDS, f"{sorted(body.keys() - FIELDS)}: Extra inputs are not permitted")
    require(body.get("model") and body.get("messages"), "model and messages are required")
    budget = body.get("thinking", {}).get("budget_tokens", 0)
    require((body.get("max_tokens") or 0) > budget, "max_tokens is required, and must be greater than the budget")
    require(json.dumps(body).count('"cache_control":') <= 4, "A maximum of 4 blocks with cache_control may be provided")
    require(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
    for tool in body.get("tools", ()):
        check_name(tool["name"])
        schema = tool["input_schema"]
        require(schema.get("type") == "object", "input_schema.type: Input should be 'object'")
        require(not {"anyOf", "oneOf", "allOf"} & schema.keys(), "input_schema has a combiner at the top level")
        for name in schema.get("properties", ()):
            require(re.fullmatch("[a-zA-Z0-9_.-]{1,64}", name), "input_schema.properties: keys should match a pattern")
    if format := body.get("output_config", {}).get("format"):
        require(_optional_in(format["schema"]) <= 24, "Schemas contains too many optional parameters")
    _text(body.get("system", []))
    turn = Turn()
    for number, message in enumerate(body["messages"]):
        require(message.keys() == {"role", "content"}, f"messages.{number}: Extra inputs are not permitted")
        require(message["role"] == ("user", "assistant")[number % 2], "roles must be user and assistant, in turn")
        require(message["content"], f"messages.{number}: content must be non-empty")
        if message["role"] == "user":
            _read_user(turn, _blocks(message["content"]))
        else:
            _read_assistant(turn, body, number)
    if budget and turn.results:
        first = _blocks(body["messages"][-2 * turn.replies]["content"])[0]["type"]
        require("thinking" in first, f"Expected `thinking` or `redacted_thinking`, but found `{first}`.")
    return turn.settled()


def _read_user(turn, blocks):
    results = [block for block in blocks if block["type"] == "tool_result"]
    require(blocks[: len(results)] == results, "tool results come first in their message")
    text = _text(blocks)
    for result in results:
        require(result.get("content") or not result.get("is_error"), "content cannot be empty if is_error is true")
        turn.result(result["tool_use_id"], _text(result.get("content") or []))
    turn.settled()
    if len(blocks) > len(results):
        turn.ask(text)


def _read_assistant(turn, body, number):
    blocks = _blocks(body["messages"][number]["content"])
    _text(blocks)
    require("thinking" not in blocks[-1]["type"], "The final block in an assistant message cannot be `thinking`")
    turn.replies += 1
    for block in blocks:
        if block["type"] == "tool_use":
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: String should match pattern")
            require(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
            turn.call(block["id"], block["name"], "{}")
        elif "thinking" in block["type"]:
            bound = block.get("signature", block.get("data")) == signature_for(body, body["messages"][:number])
            require(bound, f"messages.{number}: Invalid `signature`. The block is bound to a different conversation.")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content):
    for block in _blocks(content):
        unknown = block.keys() - BLOCK_KEYS[block["type"]] - {"type", "cache_control"}
        require(not unknown, f"{sorted(unknown)}: Extra inputs are not permitted")
        require(block.get("text", "x").strip(), "text content blocks must contain non-whitespace text")
        if (source := block.get("source")) and source["type"] == "base64":
            require(source["media_type"] in MEDIA_TYPES[block["type"]], "media_type is not one of those allowed")
            require(b64decode(source["data"], validate=True), "the file is empty")
    return "".join(block.get("text", "") for block in _blocks(content))


def _optional_in(schema):
    """Check a schema for typed output, and count its optional properties."""
    require(schema.keys() <= FORMAT_KEYWORDS, f"bad keyword: {sorted(schema.keys() - FORMAT_KEYWORDS)}")
    require({"type", "anyOf", "enum", "const"} & schema.keys(), "a schema has no type")
    require(schema.get("type") != "object" or schema.get("additionalProperties") is False, "an object is not closed")
    properties = schema.get("properties", {})
    inner = [*properties.values(), *schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else [])]
    return len(properties.keys() - set(schema.get("required", ()))) + sum(map(_optional_in, inner))
