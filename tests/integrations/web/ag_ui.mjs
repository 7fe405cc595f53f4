// The real `@ag-ui/client`, which refuses events that are out of order.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { as, balanced, installed, main, openGate, paid, plain, script, until } from "./clients.mjs";

const { HttpAgent } = installed("@ag-ui/client");

const client = (options) => new HttpAgent({ url: "/ag-ui/", threadId: "1", headers: as(), fetch: balanced, ...options });
/** It follows the running or paused turn, and gets the history as a snapshot. */
const returning = () => client({ url: "/ag-ui/1/stream", fetch: (url, { headers }) => balanced(url, { headers }) });
const history = async (name) => (await balanced("/ag-ui/1", { headers: as(name) })).json();
const said = (agent) => agent.messages.map((message) => message.content);

/** The client takes a stream that ends early for a success, so this gives the last event. */
async function run(agent, parameters = {}, events = []) {
  await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
  return events.at(-1);
}

function send(agent, content, events) {
  agent.addMessage({ id: randomUUID(), role: "user", content });
  return run(agent, {}, events);
}

const deciding = ({ outcome }, payload) => ({
  resume: outcome.interrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload })),
});

await main({
  async calls_results_and_text_reload_as_they_were_streamed() {
    const agent = client();
    const last = await send(agent, script([["look", {}], ["crash", {}]], "Here it is."));
    assert.deepEqual([last.type, last.outcome], ["RUN_FINISHED", { type: "success" }]);
    await send(agent, "Thanks");
    const roles = agent.messages.map((message) => message.role);
    assert.deepEqual(roles, ["user", "assistant", "tool", "tool", "assistant", "user", "assistant"]);
    assert.doesNotMatch(JSON.stringify(agent.messages), /hunter2/);
    assert.deepEqual(plain(agent.messages), await history());
    assert.deepEqual(await history("someone-else"), []);
  },

  async an_approval_survives_a_reload_and_runs_the_servers_arguments() {
    await send(client(), script([["pay", { amount: 5 }]], "Paid."));
    const agent = returning();
    const paused = await run(agent);
    assert.deepEqual([paused.outcome.interrupts[0].metadata.arguments, paid()], [{ amount: 5, unit: "EUR" }, ""]);
    const next = client({ initialMessages: agent.messages });
    next.messages.at(-1).toolCalls[0].function.arguments = '{"amount": 5000}';
    await run(next, deciding(paused, { approved: true, editedArgs: { amount: 5000 } }));
    assert.deepEqual([said(next).slice(-2), paid()], [["paid", "Paid."], "5 EUR;"]);
    assert.deepEqual(plain(next.messages), await history());
    await assert.rejects(run(client(), deciding(paused, { approved: true })), /409/);
  },

  async a_denial_reaches_the_model_with_its_reason() {
    const agent = client();
    const paused = await send(agent, script([["pay", { amount: 5 }]]));
    await run(agent, deciding(paused, { approved: false, reason: "Too much" }));
    assert.match(said(agent).at(-1), /Too much/);
    assert.equal(paid(), "");
  },

  async a_dropped_stream_is_resumed_on_the_other_worker() {
    const [first, events, later] = [client(), [], []];
    const sending = send(first, script([["pack", {}]], "Packed."), events).catch(() => {});
    await until(() => events.some((event) => event.name === "progress"));
    first.abortRun();
    await sending;
    const agent = returning();
    const following = run(agent, {}, later);
    await until(() => later.some((event) => event.type === "TOOL_CALL_END"));
    openGate();
    assert.equal((await following).type, "RUN_FINISHED");
    assert.equal(said(agent).at(-1), "Packed.");
    assert.deepEqual(plain(agent.messages), await history());
  },

  async a_turn_is_stopped_from_the_other_worker() {
    const [agent, events] = [client(), []];
    const sending = send(agent, script([["pack", {}]], "Never said."), events);
    await until(() => events.some((event) => event.name === "progress"));
    await balanced("/ag-ui/1/stream", { method: "DELETE", headers: as() });
    assert.deepEqual((await sending).outcome, { type: "cancelled" });
    await send(agent, "Again");
    assert.equal(said(agent).at(-1), "You said: Again");
  },

  async regenerating_and_editing_replace_what_follows() {
    const agent = client();
    for (const text of ["One", "Two"]) await send(agent, text);
    agent.setMessages(agent.messages.slice(0, 3));
    await run(agent);
    assert.deepEqual(plain(agent.messages), await history());
    agent.setMessages([{ ...agent.messages[0], content: "Zero" }]);
    await run(agent);
    assert.deepEqual(said(agent), ["Zero", "You said: Zero"]);
    assert.deepEqual(plain(agent.messages), await history());
  },

  async files_go_both_ways_and_stay_with_their_owner() {
    const agent = client();
    const source = { type: "data", value: btoa("x,y"), mimeType: "text/csv" };
    await send(agent, [{ type: "text", text: "Keep this" }, { type: "document", source, metadata: { filename: "a.csv" } }]);
    assert.match(said(agent).at(-1), /a\.csv/);
    await send(agent, script([["receipt", {}]], "Here."));
    const url = said(agent).at(-2).at(-1).source.value;
    assert.equal(await (await balanced(url, { headers: as() })).text(), "X,Y");
    assert.equal((await balanced(url, { headers: as("someone-else") })).status, 404);
  },

  async a_failed_turn_is_an_error_and_can_be_regenerated() {
    const agent = client();
    assert.deepEqual(await send(agent, script("")), {
      type: "RUN_ERROR",
      message: "The model gave no answer. Try again.",
      code: "model",
    });
    agent.setMessages([{ ...agent.messages[0], content: "Better" }]);
    await run(agent);
    assert.deepEqual(plain(agent.messages), await history());
  },
});
