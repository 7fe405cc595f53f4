import { filePart, replyIn } from "./chat.js";

const CHAT = "main"; // Chat ids are per identity, so every account can have this one.
const $ = (id) => document.getElementById(id);
let signedIn = new AbortController();

/** Children that are strings become text, never markup. Nothing here sets `innerHTML`. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function request(path, method = "GET", body = undefined) {
  const headers = { authorization: `Bearer ${$("account").value}`, "content-type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal: signedIn.signal });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const read = async (path) => (await request(path)).json();

/** Shows what goes wrong, unless it is only that another account was chosen meanwhile. */
const reported = (action) => async (event) => {
  event?.preventDefault();
  $("problem").textContent = "";
  try {
    await action(event);
  } catch (error) {
    if (error.name !== "AbortError") $("problem").textContent = error.message;
  }
};

function drawPart(part) {
  if (part.type === "text") return element("p", {}, part.text);
  if (part.type === "file") return element("p", {}, `Attached: ${part.filename ?? "a file"}`);
  if (!part.toolCallId) return "";
  const summary = element("summary", {}, `${part.type.slice("tool-".length)} ${JSON.stringify(part.input)}`);
  return element("details", {}, summary, part.errorText ?? JSON.stringify(part.output) ?? "");
}

function draw({ id, role, parts, metadata }) {
  const drawn = element("div", { id: `message-${id}`, className: role }, ...parts.map(drawPart));
  if (metadata) drawn.append(element("p", { className: "failed" }, metadata.error ?? "Stopped."));
  const earlier = $(drawn.id);
  if (earlier) earlier.replaceWith(drawn);
  else $("messages").append(drawn);
  $("messages").scrollTop = $("messages").scrollHeight;
}

function drawReview({ id, tool, arguments: given, owner }) {
  const reason = element("input", { placeholder: "Reason", ariaLabel: "Reason" });
  const decide = async (approve) => {
    await request(`/inbox/${id}`, "POST", { approve, reason: reason.value });
    await drawSidebar();
  };
  return element(
    "div",
    { className: "review" },
    element("p", {}, element("b", {}, tool), ...Object.entries(given).map(([key, value]) => `\n${key}: ${JSON.stringify(value)}`)),
    element("p", { className: "quiet" }, `Asked by ${owner.user}`),
    reason,
    element(
      "div",
      { className: "choices" },
      element("button", { className: "primary", onclick: reported(() => decide(true)) }, "Approve"),
      element("button", { onclick: reported(() => decide(false)) }, "Deny"),
    ),
  );
}

async function drawSidebar() {
  const [inbox, tokens] = await Promise.all([read("/inbox"), read("/usage")]);
  $("inbox").replaceChildren(...inbox.map(drawReview));
  if (!inbox.length) $("inbox").append(element("p", { className: "quiet" }, "Nothing to decide."));
  $("usage").textContent = `${tokens.toLocaleString("en")} tokens`;
}

function showBusy(isBusy) {
  for (const button of [$("send"), ...$("suggestions").children]) button.disabled = isBusy;
  $("stop").hidden = !isBusy;
}

async function follow(response) {
  showBusy(true);
  try {
    if (response.status !== 204) for await (const reply of replyIn(response)) draw(reply);
  } finally {
    showBusy(false);
  }
  await drawSidebar();
}

async function send(text, files = []) {
  const parts = [{ type: "text", text }, ...(await Promise.all(files.map(filePart)))];
  const message = { id: crypto.randomUUID(), role: "user", parts };
  const response = await request("/chat/", "POST", { id: CHAT, message });
  draw(message);
  return response;
}

async function signIn() {
  signedIn.abort();
  signedIn = new AbortController();
  sessionStorage.account = $("account").value;
  for (const id of ["messages", "inbox", "usage"]) $(id).replaceChildren();
  // The stream first: a reply that ends between these two requests is then in one of them.
  const running = await request(`/chat/${CHAT}/stream`);
  (await read(`/chat/${CHAT}`)).forEach(draw);
  await follow(running);
}

$("account").onchange = reported(signIn);
$("stop").onclick = reported(() => request(`/chat/${CHAT}/stream`, "DELETE"));
$("file").onchange = () => ($("attached").textContent = $("file").files[0]?.name ?? "Attach");
$("composer").onsubmit = reported(async () => {
  const response = await send($("text").value, [...$("file").files]);
  $("composer").reset();
  $("file").onchange();
  await follow(response);
});
for (const button of $("suggestions").children) {
  button.onclick = reported(async () => follow(await send(button.textContent)));
}

reported(async () => {
  const { model, accounts } = await read("/about");
  $("model").textContent = model === "scripted" ? "Scripted model: it knows only a few phrases" : model;
  $("account").append(...accounts.map((name) => new Option(name, name, false, name === sessionStorage.account)));
  await signIn();
})();
