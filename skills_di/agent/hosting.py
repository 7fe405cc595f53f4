"""How integrations and the command line use agents. They import nothing else of this package."""

from skills_di.agent.agent import SkillsAgent, agent_around, runtime_of
from skills_di.agent.dialogue import Dialogue, OutOfStep, Telling, Verdict
from skills_di.agent.exchanges import Exchange, Part, was_cancelled
from skills_di.agent.following import TurnReader, error_of, stop_elsewhere
from skills_di.agent.loop import Progress, Status, run_turn
from skills_di.agent.runtime import AgentRuntime
from skills_di.agent.session import Session
from skills_di.agent.state import rows
from skills_di.agent.state.journal import CallState
from skills_di.agent.state.queue import run_sync
from skills_di.agent.state.running import RunningTurn, interruption
from skills_di.agent.state.stored import StoredConversation
from skills_di.agent.turns.decisions import no_json_form
from skills_di.agent.turns.gates import CallingTurn, JournalGate
from skills_di.agent.turns.outputs import Output, output_for
from skills_di.agent.turns.questions import Question, checked_question
from skills_di.agent.turns.reviews import WAITS
from skills_di.agent.turns.turn import Turn

__all__ = [
    "WAITS",
    "AgentRuntime",
    "CallState",
    "CallingTurn",
    "Dialogue",
    "Exchange",
    "JournalGate",
    "OutOfStep",
    "Output",
    "Part",
    "Progress",
    "Question",
    "RunningTurn",
    "Session",
    "SkillsAgent",
    "Status",
    "StoredConversation",
    "Telling",
    "Turn",
    "TurnReader",
    "Verdict",
    "agent_around",
    "checked_question",
    "error_of",
    "interruption",
    "no_json_form",
    "output_for",
    "rows",
    "run_sync",
    "run_turn",
    "runtime_of",
    "stop_elsewhere",
    "was_cancelled",
]
