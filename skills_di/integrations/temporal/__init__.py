"""The same agents on Temporal workers: the one loop runs in a workflow, and each of its steps is an activity."""

from skills_di._extras import needs_extra

with needs_extra("Running agents on Temporal", "temporal"):
    from skills_di.integrations.temporal.client import TemporalAgent, TemporalSession
    from skills_di.integrations.temporal.worker import create_worker, run_worker

__all__ = ["TemporalAgent", "TemporalSession", "create_worker", "run_worker"]
