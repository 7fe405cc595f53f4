"""The commands and their options. Each imports what it needs when it runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, Typer

from skills_di.cli.exits import Exit, Failure
from skills_di.cli.importing import find
from skills_di.cli.reporting import reported
from skills_di.cli.settings import Settings
from skills_di.cli.stores import existing_store
from skills_di.cli.targets import load
from skills_di.cli.variables import give_variables

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

MANIFEST = Path("skills-manifest.json")

Reference = Annotated[str, Argument(metavar="TARGET", help="An agent, toolbox or skill: module:name or file.py:name.")]
Values = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Bind an implicit. Repeatable.")]
Variables = Annotated[
    list[str] | None, Option("--set-env", metavar="NAME=VARIABLE", help="Bind one from the environment, for a secret.")
]
Files = Annotated[list[str] | None, Option("--set-file", metavar="NAME=PATH", help="Bind one from a file.")]
TemplateVariables = Annotated[
    list[str] | None, Option("--var", metavar="NAME=VALUE", help="Give a template's variable. Repeatable.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Approve every call that needs approval.")]
SetUp = Annotated[bool, Option("--setup/--no-setup", help="First run the skills' setup(), which may add tools.")]
ManifestFile = Annotated[Path, Option("--file", "-f", metavar="PATH", help="The manifest.")]
SessionId = Annotated[str | None, Option(metavar="ID", help="Start or go on with a stored session.")]
OtherStore = Annotated[str | None, Option(metavar="FILE_OR_URL", help="Keep sessions here, not in the agent's store.")]
ModelName = Annotated[str | None, Option(metavar="NAME", help="Ask the agent's endpoint for this model.")]
Attachments = Annotated[
    list[Path] | None, Option("--attach", metavar="PATH", help="Send a file with the first message. Repeatable.")
]
SaveFolder = Annotated[Path | None, Option("--save-files", metavar="FOLDER", help="Keep the files that tools return.")]
StorePlace = Annotated[str, Argument(metavar="STORE", envvar="SKILLS_DI_STORE", help="A SQLite file or a store's URL.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"skills-di {version('skills-di')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Inspect, call, chat with and serve skills."""


@app.command()
def inspect(
    reference: Reference,
    tools: Annotated[list[str] | None, Argument(metavar="TOOL", help="Only these tools.")] = None,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    setup: SetUp = False,
    as_json: AsJson = False,
) -> None:
    """Show what the model can set, and what is hidden.

    Only the loaders that decide which tools are offered run, and no secret is shown.
    """
    from skills_di.cli import inspection, outline

    with reported() as terminal:
        target = load(reference, Settings(values, variables, files), terminal)
        with target.listing(set_up=setup) as runner:
            report = inspection.report(target, tools or (), runner)
        if as_json:
            terminal.out.json(report)
        else:
            outline.draw(report, terminal.out)


@app.command()
def call(
    reference: Reference,
    tool: Annotated[str, Argument(metavar="TOOL", help="The tool's name.")],
    arguments: Annotated[str, Argument(metavar="ARGS", help="A JSON object, or - to read one from stdin.")] = "{}",
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    yes: Yes = False,
    save_to: SaveFolder = None,
    as_json: AsJson = False,
) -> None:
    """Run one tool, with no model."""
    from skills_di.cli import calling

    with reported() as terminal:
        target = load(reference, Settings(values, variables, files), terminal)
        sent = _read_input() if arguments == "-" else arguments
        calling.call(target, tool, sent, yes=yes, save_to=save_to, as_json=as_json)


@app.command()
def chat(
    reference: Reference,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    template_variables: TemplateVariables = None,
    session: SessionId = None,
    store: OtherStore = None,
    model: ModelName = None,
    yes: Yes = False,
    attachments: Attachments = None,
    save_to: SaveFolder = None,
) -> None:
    """Talk to an agent, and approve its calls.

    Ctrl-C stops a turn, and Ctrl-D ends the chat.
    """
    from skills_di.cli import conversation

    with reported() as terminal:
        target = load(reference, Settings(values, variables, files), terminal)
        give_variables([target], template_variables)
        conversation.chat(target, conversation.ChatOptions(session, store, model, yes, attachments or (), save_to))


@app.command()
def run(
    reference: Reference,
    question: Annotated[str | None, Argument(metavar="QUESTION", help="By default, or for -, stdin.")] = None,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    template_variables: TemplateVariables = None,
    session: SessionId = None,
    store: OtherStore = None,
    model: ModelName = None,
    yes: Yes = False,
    attachments: Attachments = None,
    save_to: SaveFolder = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show calls and results on stderr.")] = False,
    as_json: AsJson = False,
) -> None:
    """Ask one question, and print the answer."""
    from skills_di.cli import conversation

    with reported() as terminal:
        if question == "-" or (question is None and not sys.stdin.isatty()):
            question = _read_input()
        if not (question and question.strip()):
            raise Failure(Exit.USAGE, "there is no question. Give it after the target, or on stdin.")
        target = load(reference, Settings(values, variables, files), terminal)
        give_variables([target], template_variables)
        options = conversation.ChatOptions(session, store, model, yes, attachments or (), save_to)
        conversation.run(target, question.strip(), options, verbose=verbose, as_json=as_json)


@app.command()
def logs(
    place: StorePlace,
    tool: Annotated[str | None, Option(metavar="NAME", help="Only this tool.")] = None,
    session: Annotated[str | None, Option(metavar="ID", help="Only this session.")] = None,
    failed: Annotated[bool | None, Option("--failed/--succeeded", help="Only runs that ended so.")] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="An age such as 15m or 7d, or an ISO time.")] = None,
    limit: Annotated[int, Option("--limit", "-n", min=1, max=1_000_000, metavar="N", help="The latest N.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the recorded runs of tools."""
    from skills_di.cli import records

    with reported() as terminal, existing_store(place) as store:
        start = None if since is None else records.read_time(since)
        entries = store.logs(tool=tool, session_id=session, failed=failed, since=start, limit=limit)
        records.show_logs(entries, terminal, as_json=as_json)


@app.command()
def sessions(
    place: StorePlace,
    show: Annotated[str | None, Option(metavar="ID", help="Print this session's messages.")] = None,
    requests: Annotated[
        bool, Option("--requests", help="With --show: print its requests to models, and how its turns failed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List a store's sessions, or show one."""
    from skills_di.cli import records, session_rows

    with reported() as terminal, existing_store(place) as store:
        if show is not None:
            tell = session_rows.show_requests if requests else session_rows.show_messages
            tell(session_rows.read_rows(store, show), terminal.out, as_json=as_json)
        elif requests:
            raise Failure(Exit.USAGE, "--requests needs --show ID.")
        else:
            records.show_sessions(store.sessions(), terminal, as_json=as_json)


@app.command()
def reviews(
    reference: Reference,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    store: OtherStore = None,
    approve: Annotated[str | None, Option(metavar="ID", help="Approve this review.")] = None,
    deny: Annotated[str | None, Option(metavar="ID", help="Deny this review.")] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why. The model reads the reason of a denial.")] = "",
    limit: Annotated[int, Option("--limit", "-n", min=1, max=1_000_000, metavar="N", help="The oldest N.")] = 100,
    as_json: AsJson = False,
) -> None:
    """List the calls that an identity may decide, or decide one."""
    from skills_di.cli import inbox

    with reported() as terminal:
        chosen = [inbox.Verdict(key, yes, reason) for key, yes in ((approve, True), (deny, False)) if key is not None]
        if len(chosen) > 1 or (reason and not chosen):
            raise Failure(Exit.USAGE, "to decide, give one of --approve ID and --deny ID.")
        target = load(reference, Settings(values, variables, files), terminal)
        inbox.reviews(target, store, chosen[0] if chosen else None, limit=limit, as_json=as_json)


@app.command()
def lock(
    reference: Reference,
    file: ManifestFile = MANIFEST,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    setup: SetUp = True,
) -> None:
    """Record the tools in a manifest."""
    from skills_di.cli import locking

    with reported() as terminal:
        locking.lock(load(reference, Settings(values, variables, files), terminal), file, set_up=setup)


@app.command()
def diff(
    reference: Reference,
    file: ManifestFile = MANIFEST,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    setup: SetUp = True,
    strict: Annotated[bool, Option("--strict", help="Fail on a compatible change too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare the tools with their manifest.

    An unsafe or breaking change exits with 9.
    """
    from skills_di.cli import locking

    with reported() as terminal:
        target = load(reference, Settings(values, variables, files), terminal)
        locking.diff(target, file, set_up=setup, strict=strict, as_json=as_json)


@app.command()
def serve(
    reference: Reference,
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="What the server calls itself.")] = "skills-di",
    http: Annotated[bool, Option("--http", help="Serve streamable HTTP at /mcp, not stdio.")] = False,
    host: Annotated[str | None, Option(metavar="ADDRESS", help="To listen on; by default 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(metavar="N", min=1, max=65535, help="By default 8000.")] = None,
    identify: Annotated[
        str | None, Option(metavar="MODULE:NAME", help="A function from a request to its scopes, or None to refuse it.")
    ] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A Host header to accept. Repeatable.")] = None,
    allow_origin: Annotated[list[str] | None, Option(metavar="URL", help="An Origin to accept. Repeatable.")] = None,
) -> None:
    """Serve the tools over MCP."""
    from skills_di.cli import serving

    with reported() as terminal:
        if not http and any(option is not None for option in (host, port, identify, allow_host, allow_origin)):
            raise Failure(Exit.USAGE, "--host, --port, --identify, --allow-host and --allow-origin need --http.")
        target = load(reference, Settings(values, variables, files), terminal)
        if not http:
            return serving.stdio(target, name)
        return serving.http(
            target,
            name,
            host=host or "127.0.0.1",
            port=port or 8000,
            identify=None if identify is None else find(identify, callable, "a function"),
            hosts=allow_host or (),
            origins=allow_origin or (),
        )


@app.command()
def worker(
    references: Annotated[
        list[str],
        Argument(metavar="TARGET", help="Each agent, as module:name or ALIAS=module:name."),
    ],
    values: Values = None,
    variables: Variables = None,
    files: Files = None,
    template_variables: TemplateVariables = None,
    store: OtherStore = None,
    address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="By default TEMPORAL_ADDRESS, or localhost:7233.")
    ] = None,
    namespace: Annotated[str | None, Option(metavar="NAME", help="By default TEMPORAL_NAMESPACE, or default.")] = None,
    task_queue: Annotated[str | None, Option(metavar="NAME", help="By default skills-di.")] = None,
) -> None:
    """Run agents as a Temporal worker."""
    from skills_di.cli import serving

    with reported() as terminal:
        targets = {}
        for text in references:
            alias, _, reference = text.rpartition("=")
            name = alias or reference.rpartition(":")[2].removesuffix("()")
            if name in targets:
                raise Failure(Exit.USAGE, f"two agents are named `{name}`. Rename one, as in other={reference}.")
            targets[name] = load(reference, Settings(values, variables, files), terminal)
            targets[name].use_store(store)
        give_variables([*targets.values()], template_variables)
        serving.worker(targets, terminal, address=address, namespace=namespace, task_queue=task_queue)


def _read_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(Exit.USAGE, "standard input is not UTF-8 text.") from None
