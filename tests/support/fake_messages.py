"""The scripted server's replies on Anthropic's Messages API."""

import json

from tests.support.anthropic_rules import signature_for


def reply(body, step, thinks, number):
    if isinstance(step, str):
        content, reason = [{"type": "text", "text": step}], "end_turn"
    else:
        content = [{"type": "tool_use", "id": id, "name": name, "input": json.loads(text)} for id, name, text in step]
        reason = "tool_use"
    if thinks:
        signature = signature_for(body, body["messages"])
        thought = {"type": "thinking", "thinking": f"Thought number {number}.", "signature": signature}
        content = [thought, {"type": "redacted_thinking", "data": signature}, *content]
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
    return head | {"content": content, "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 5}}


def events(message, cut):
    """The message as a stream. `cut` gives a text's pieces."""
    start = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        blank, deltas = _in_pieces(block, cut)
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


def _in_pieces(block, cut):
    match block:
        case {"text": text}:
            return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in cut(text)]
        case {"input": arguments}:
            pieces = ["", *cut(json.dumps(arguments))] if arguments else [""]
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        case {"thinking": text, "signature": signature}:
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in cut(text)]
            return {"thinking": "", "signature": ""}, [*deltas, {"type": "signature_delta", "signature": signature}]
    return {}, []
