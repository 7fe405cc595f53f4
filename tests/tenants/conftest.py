from tests.agent.conftest import no_task_is_left

__all__ = ["no_task_is_left"]
