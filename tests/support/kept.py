"""Comparing JSON that a release wrote with what today's code writes, which may have more."""


def lost_from(kept, now, place=""):
    """The places in `kept` whose values are not in `now`."""
    if isinstance(kept, dict) and isinstance(now, dict):
        return [lost for key, item in kept.items() for lost in lost_from(item, now.get(key, ...), f"{place}.{key}")]
    if isinstance(kept, list) and isinstance(now, list) and len(kept) == len(now):
        return [lost for at, item in enumerate(kept) for lost in lost_from(item, now[at], f"{place}[{at}]")]
    return [] if kept == now else [place]
