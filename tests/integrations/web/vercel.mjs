// The real `ai` package. `useChat` is this `AbstractChat` with React's state.
import assert from "node:assert/strict";
import { as, balanced, installed, main, openGate, paid, plain, script, until } from "./clients.mjs";

const { AbstractChat, DefaultChatTransport, validateUIMessages } = installed("ai");

class State {
  status = "ready";
  constructor(messages) {
    this.messages = messages;
  }
  pushMessage = (message) => (this.messages = [...this.messages, message]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) => (this.messages = this.messages.with(index, structuredClone(message)));
  snapshot = structuredClone;
}

class Chat extends AbstractChat {
  constructor({ messages = [], name, ...options } = {}) {
    const transport = new DefaultChatTransport({ api: "/vercel/", headers: as(name), fetch: balanced });
    super({ id: "1", state: new State(messages), transport, ...options });
  }
}

const history = async (name) => (await balanced("/vercel/1", { headers: as(name) })).json();
const reloaded = async () => new Chat({ messages: await validateUIMessages({ messages: await history() }) });
const part = (chat, type) => chat.lastMessage?.parts.findLast((each) => each.type === type);
const said = (chat) => chat.messages.map((message) => message.parts.findLast((each) => each.type === "text")?.text);

async function isAsStored(chat) {
  assert.equal(chat.error, undefined);
  assert.deepEqual(plain(chat.messages), plain((await reloaded()).messages));
}

await main({
  async calls_results_and_text_reload_as_they_were_streamed() {
    const chat = new Chat();
    await chat.sendMessage({ text: script([["look", {}], ["crash", {}]], "Here it is.") });
    assert.ok(part(chat, "tool-look").output.basket_of);
    assert.equal(part(chat, "tool-crash").state, "output-error");
    assert.doesNotMatch(JSON.stringify(chat.messages), /hunter2/);
    await chat.sendMessage({ text: "Thanks \u{1F600}" });
    assert.equal(said(chat).at(-1), "You said: Thanks \u{1F600}");
    await isAsStored(chat);
    assert.deepEqual(await history("someone-else"), []);
  },

  async an_approval_survives_a_reload_and_runs_the_servers_arguments() {
    await new Chat().sendMessage({ text: script([["pay", { amount: 5 }]], "Paid.") });
    const chat = await reloaded();
    const asked = part(chat, "tool-pay");
    assert.deepEqual([asked.state, asked.input, paid()], ["approval-requested", { amount: 5, unit: "EUR" }, ""]);
    asked.input.amount = 5000;
    await chat.addToolApprovalResponse({ id: asked.approval.id, approved: true });
    const twin = new Chat({ messages: plain(chat.messages) });
    await chat.sendMessage();
    await twin.sendMessage();
    assert.deepEqual([part(chat, "tool-pay").output, said(chat).at(-1), paid()], ["paid", "Paid.", "5 EUR;"]);
    assert.equal(twin.status, "error");
  },

  async a_denial_reaches_the_model_with_its_reason() {
    const chat = new Chat();
    await chat.sendMessage({ text: script([["pay", { amount: 5 }]]) });
    await chat.addToolApprovalResponse({ id: part(chat, "tool-pay").approval.id, approved: false, reason: "Too much" });
    await chat.sendMessage();
    assert.deepEqual([chat.error, part(chat, "tool-pay").state, paid()], [undefined, "output-denied", ""]);
    assert.match(said(chat).at(-1), /Too much/);
  },

  async a_dropped_stream_is_resumed_on_the_other_worker() {
    const reports = [];
    const first = new Chat({ onData: (each) => reports.push(each.data.text) });
    const sending = first.sendMessage({ text: script([["pack", {}]], "Packed.") });
    await until(() => reports.length);
    await first.stop();
    await sending;
    await history(); // So that the stream, two requests on, is the other worker's.
    const chat = await reloaded();
    const resuming = chat.resumeStream();
    await until(() => part(chat, "tool-pack"));
    openGate();
    await resuming;
    assert.deepEqual([reports, said(chat).at(-1), chat.lastMessage.id], [["1 of 2"], "Packed.", first.lastMessage.id]);
    await chat.resumeStream();
    await isAsStored(chat);
  },

  async a_turn_is_stopped_from_the_other_worker() {
    const chat = new Chat();
    const sending = chat.sendMessage({ text: script([["pack", {}]], "Never said.") });
    await until(() => part(chat, "tool-pack"));
    assert.equal((await balanced("/vercel/1/stream", { method: "DELETE", headers: as() })).status, 204);
    await sending;
    assert.match(part(chat, "tool-pack").errorText, /outcome unknown/);
    assert.deepEqual((await history()).at(-1).metadata, { stopped: true });
    await chat.sendMessage({ text: "Again" });
    assert.equal(said(chat).at(-1), "You said: Again");
  },

  async regenerating_and_editing_replace_what_follows() {
    const chat = new Chat();
    for (const text of ["One", "Two", "Three"]) await chat.sendMessage({ text });
    const before = chat.lastMessage.id;
    await chat.regenerate();
    assert.notEqual(chat.lastMessage.id, before);
    await isAsStored(chat);
    await chat.regenerate({ messageId: chat.messages[3].id });
    assert.equal(chat.messages.length, 4);
    await isAsStored(chat);
    await chat.sendMessage({ text: "Zero", messageId: chat.messages[0].id });
    assert.deepEqual(said(chat), ["Zero", "You said: Zero"]);
    await isAsStored(chat);
  },

  async files_go_both_ways_and_stay_with_their_owner() {
    const chat = new Chat();
    const files = [{ type: "file", mediaType: "text/csv", filename: "a.csv", url: `data:text/csv;base64,${btoa("x,y")}` }];
    await chat.sendMessage({ text: "Keep this", files });
    await chat.sendMessage({ text: script([["receipt", {}]], "Here.") });
    const { url } = part(chat, "file");
    assert.equal(await (await balanced(url, { headers: as() })).text(), "X,Y");
    assert.equal((await balanced(url, { headers: as("someone-else") })).status, 404);

    const again = await reloaded();
    await again.regenerate({ messageId: again.messages[1].id });
    assert.match(said(again).at(-1), /a\.csv/);
  },

  async a_failed_turn_is_an_error_and_can_be_regenerated() {
    const chat = new Chat();
    await chat.sendMessage({ text: script("") });
    assert.equal(chat.error.message, "The model gave no answer. Try again.");
    assert.equal((await history()).at(-1).metadata.error, chat.error.message);
    await chat.sendMessage({ text: "Better", messageId: chat.messages[0].id });
    assert.deepEqual(said(chat), ["Better", "You said: Better"]);
  },
});
