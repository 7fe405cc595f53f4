"""The offer of a frame that has shelves: with what its conversation has revealed, and the shelves' instructions."""

from skills_di.errors import DeclarationError
from skills_di.tools.calling.frame import Frame
from skills_di.tools.offer import MountedShelf, Offer
from skills_di.tools.revealed import MOST_TOOLS, revealed_in
from skills_di.tools.shelf import instructing


async def disclosed(candidates: Offer, frame: Frame, *, whole: bool) -> Offer:
    """With `whole`, as if every tool were revealed."""
    offer = await (candidates.whole.narrowed(frame.holds) if whole else _with_revealed_tools(candidates, frame))
    texts = []
    for shelf in offer.shelves:
        if shelf.instructions is not None and (
            not shelf.skill_tools or not offer.tools.keys().isdisjoint(shelf.skill_tools)
        ):
            texts += await _instructions(shelf, frame)
    return offer.with_texts(tuple(texts))


async def _with_revealed_tools(candidates: Offer, frame: Frame) -> Offer:
    """Only their conditions are asked, so a request costs the same however many tools are still on the shelves."""
    times = {entry.name: entry.time for entry in revealed_in(frame) if candidates.shelf_of(entry.name) == entry.shelf}
    offer = await candidates.showing(tuple(times)).narrowed(frame.holds)
    if len(offer.tools) <= MOST_TOOLS:
        return offer
    names = [name for name in times if name in offer.tools]
    others = len(offer.tools) - len(names)
    # If the others alone are too many for most models, this agent's model must accept more.
    room = MOST_TOOLS - others if others <= MOST_TOOLS else MOST_TOOLS
    latest = set(sorted(names, key=times.__getitem__, reverse=True)[:room])
    return await candidates.showing(tuple(name for name in names if name in latest)).narrowed(frame.holds)


async def _instructions(shelf: MountedShelf, frame: Frame) -> list[str]:
    assert shelf.instructions is not None
    context = frame.new_context()
    context.run(instructing.set, shelf)
    given = await shelf.instructions.load(context)
    texts = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise DeclarationError(f"the instructions of the shelf `{shelf.name}` must be a string or a list of strings.")
    return [text for text in texts if text]
