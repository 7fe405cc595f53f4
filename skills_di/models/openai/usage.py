"""Token counts, as Chat Completions and Responses servers report them."""

from skills_di.messages import Usage
from skills_di.models.replies import count, tokens

_VENDORS_CACHED = ("prompt_cache_hit_tokens", "num_cached_tokens", "cached_tokens")


def usage_of(usage: object, read: str, written: str) -> Usage:
    """One request's usage. `read` and `written` are the API's names for the two totals."""
    if not isinstance(usage, dict):
        return Usage(1)
    input, output = tokens(usage.get(read)), tokens(usage.get(written))
    cached = reasoning = stored = 0
    if of_input := usage.get(f"{read}_details"):
        cached, stored = count(of_input, "cached_tokens"), count(of_input, "cache_write_tokens")
    if not (cached or usage.keys().isdisjoint(_VENDORS_CACHED)):
        cached = next(filter(None, (count(usage, name) for name in _VENDORS_CACHED)), 0)
    if of_output := usage.get(f"{written}_details"):
        reasoning = count(of_output, "reasoning_tokens")
    # Gemini counts its thinking, which is billed as output, only in the total.
    if input and (unlisted := tokens(usage.get("total_tokens")) - input - output) > 0:
        output, reasoning = output + unlisted, reasoning or unlisted
    return Usage(1, input, output, min(cached, input), min(reasoning, output), min(stored, input))
