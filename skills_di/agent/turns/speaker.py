"""`Speaker`: an agent's part in a turn."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skills_di.agent.prompts import Prompt, load_prompt
from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.state.conversation import AgentConversation
from skills_di.agent.turns.meter import Meter
from skills_di.errors import SkillsError
from skills_di.injection.settings import Setting
from skills_di.tools.calling.frame import Frame
from skills_di.tools.calling.gates import InnerGate
from skills_di.tools.offer import Offer
from skills_di.tools.results import Effects


class Speaker:
    """The agent, the frame that it works in, and its prompts. A turn has a second one only after a handoff."""

    __slots__ = ("_checked", "_variables", "agent", "frame", "meter", "prompts")

    def __init__(
        self, agent: AgentRuntime, frame: Frame, conversation: AgentConversation, variables: Mapping[str, Any]
    ) -> None:
        self.agent = agent
        self.frame = frame
        self.meter = Meter(frame, conversation, agent.on_usage)
        self.prompts: list[str] | None = None
        self._variables = variables
        self._checked: Offer | None = None

    async def prepare(self) -> tuple[Offer, Effects | None]:
        """Check that everything can run, and make the prompts, once. Returns what the templates' calls did."""
        agent, frame = self.agent, self.frame
        if self.prompts is None:
            if agent.catalog.setups:
                await agent.catalog.set_up()
            self._check(agent.catalog.declared(read_only=frame.read_only))
            # Before any loader or tool runs, since that may leave this identity's values in the session.
            frame.conversation.claim(frame.identity)
            await frame.load_secrets()
        if (offer := await agent.catalog.offer(frame)) is not self._checked:
            self._check(offer)
        if self.prompts is not None:
            return offer, None
        if agent.fixed_prompts is not None:
            self.prompts = agent.fixed_prompts
            return offer, None
        gate = InnerGate([Effects()])
        self.prompts = [await self._text_of(prompt, offer, gate) for prompt in agent.prompts]
        return offer, gate.uncommitted[0]

    async def learn_callees_secrets(self) -> None:
        """Checking the agents behind its tools notes them. One that could not run must not stop a denial."""
        with suppress(SkillsError):
            self._check(await self.agent.catalog.candidates(self.frame))

    def _check(self, offer: Offer) -> None:
        self.agent.check(offer, self.frame.scope_now(), self.frame.read_only)
        self._checked = offer

    async def _text_of(self, prompt: Prompt, offer: Offer, gate: InnerGate) -> str:
        if isinstance(prompt, str):
            return prompt
        if isinstance(prompt, Setting):
            return await load_prompt(prompt, self.frame)
        return await prompt.render({**self.agent.variables, **self._variables}, self.frame, offer, gate)
