"""Token counts, as Chat Completions and Responses servers report them."""

from skills_di.messages import Usage
from skills_di.models.replies import count


def usage_of(usage: object, read: str, written: str) -> Usage:
    """One request's usage. `read` and `written` are the API's names for the two totals."""
    input, output = count(usage, read), count(usage, written)
    cached = (
        count(usage, f"{read}_details", "cached_tokens")
        or count(usage, "prompt_cache_hit_tokens")
        or count(usage, "num_cached_tokens")
        or count(usage, "cached_tokens")
    )
    reasoning = count(usage, f"{written}_details", "reasoning_tokens")
    # Gemini counts its thinking, which is billed as output, only in the total.
    if input and (unlisted := count(usage, "total_tokens") - input - output) > 0:
        output, reasoning = output + unlisted, reasoning or unlisted
    stored = count(usage, f"{read}_details", "cache_write_tokens")
    return Usage(1, input, output, min(cached, input), min(reasoning, output), min(stored, input))
