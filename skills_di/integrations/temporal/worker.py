"""Serving agents from a Temporal task queue."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from skills_di.agent.hosting import AgentRuntime, SkillsAgent, runtime_of
from skills_di.errors import DeclarationError, SkillsError
from skills_di.integrations.temporal.activities import Activities
from skills_di.integrations.temporal.wire import TASK_QUEUE
from skills_di.integrations.temporal.workflow import RequestWorkflow
from skills_di.plain_arguments import require_values
from skills_di.stores import MemoryStore


class Unreachable(SkillsError):
    """The server or the namespace cannot be used. The command line has an exit code for this."""


def create_worker(
    client: Client, agents: Mapping[str, SkillsAgent], *, task_queue: str = TASK_QUEUE, **options: Any
) -> Worker:
    """Make a Temporal worker that serves the agents. Run it with `async with` or `await worker.run()`.

    Every worker on a task queue needs the same agents, on a database that they all share. You close the agents
    yourself.

    Args:
        agents: Each agent, under the name that clients use.
        **options: Options of `temporalio.worker.Worker`. By default, running steps get 30 seconds to end at shutdown.

    Raises:
        DeclarationError: An agent keeps its sessions in memory.
    """
    require_values(client=client, task_queue=task_queue)
    activities = Activities(_runtimes(agents))
    defaults: dict[str, Any] = {
        "graceful_shutdown_timeout": timedelta(seconds=30),
        # A step hears of its cancellation in the reply to a heartbeat, which Temporal would otherwise hold back.
        "max_heartbeat_throttle_interval": timedelta(seconds=activities.heartbeat_seconds),
    }
    return Worker(
        client,
        task_queue=task_queue,
        workflows=[RequestWorkflow, *options.pop("workflows", ())],
        activities=[*activities.definitions(), *options.pop("activities", ())],
        **defaults | options,
    )


async def run_worker(
    agents: Mapping[str, SkillsAgent],
    *,
    address: str | None = None,
    namespace: str | None = None,
    task_queue: str = TASK_QUEUE,
    **options: Any,
) -> None:
    """Connect to Temporal and serve the agents until cancelled. Then let running steps end, and close the agents.

    Args:
        agents: Each agent, under the name that clients use.
        address: The server's `host:port`. The default comes from Temporal's own configuration (`TEMPORAL_ADDRESS` or
            its profile file, which also give TLS and an API key), or else is `localhost:7233`.
        namespace: The default comes from the same configuration, or else is `default`.
        **options: As for `create_worker`.

    Raises:
        DeclarationError: An agent keeps its sessions in memory.
        SkillsError: The server cannot be reached, or refuses the namespace.
    """
    require_values(address=address, namespace=namespace, task_queue=task_queue)
    _runtimes(agents)
    async with AsyncExitStack() as stack:
        for agent in agents.values():
            await stack.enter_async_context(agent)
        async with create_worker(await _connect(address, namespace), agents, task_queue=task_queue, **options):
            await asyncio.Event().wait()


async def _connect(address: str | None, namespace: str | None) -> Client:
    config = ClientConfig.load_client_connect_config()
    config["target_host"] = address = address or config.get("target_host") or "localhost:7233"
    if namespace is not None:
        config["namespace"] = namespace
    try:
        client = await Client.connect(**config)
    except RuntimeError as error:
        raise Unreachable(f"cannot connect to Temporal at {address}. Is it running there? {error}") from error
    # The SDK's worker makes this check too, but reports it as a bare RuntimeError.
    try:
        await client.workflow_service.describe_namespace(
            DescribeNamespaceRequest(namespace=client.namespace), retry=True
        )
    except RPCError as error:
        if error.status is not RPCStatusCode.UNIMPLEMENTED:
            raise Unreachable(
                f"cannot use the namespace {client.namespace!r} of Temporal at {address}: {error.message}"
            ) from error
    return client


def _runtimes(agents: Mapping[str, SkillsAgent]) -> dict[str, AgentRuntime]:
    require_values(agents=agents)
    if not (isinstance(agents, Mapping) and agents):
        raise DeclarationError('a worker takes its agents by name, as in {"support": agent}.')
    for name, agent in agents.items():
        if not (isinstance(name, str) and isinstance(agent, SkillsAgent)):
            raise DeclarationError(f"a worker serves SkillsAgent objects by name, and {name!r} does not name one.")
        if isinstance(agent.store, MemoryStore):
            raise DeclarationError(
                f"the agent {name!r} keeps its sessions in memory, where other workers cannot reach them. "
                'Give it a database that they all share: SkillsAgent(store="postgresql://...").'
            )
    return {name: runtime_of(agent) for name, agent in agents.items()}
