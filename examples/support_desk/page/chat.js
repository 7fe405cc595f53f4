// Reads ChatApp's stream in Vercel's protocol, so that the page needs no build step. With React, use `useChat` instead.

/** Builds the reply that a response streams, and yields it each time that it grows. */
export async function* replyIn(response) {
  const reply = { role: "assistant", parts: [] };
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const events = (unread + piece.value).split("\n\n");
    unread = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return yield reply;
      if (event.startsWith("data: ")) add(JSON.parse(event.slice(6)), reply);
    }
    if (reply.id) yield reply;
  }
  throw new Error("The connection was lost. Reload the page to see the rest.");
}

function add(chunk, reply) {
  const call = reply.parts.find((part) => part.toolCallId === chunk.toolCallId);
  switch (chunk.type) {
    case "start":
      return (reply.id = chunk.messageId);
    case "text-start":
      return reply.parts.push({ type: "text", text: "" });
    case "text-delta":
      return (reply.parts.at(-1).text += chunk.delta);
    case "tool-input-available":
      return reply.parts.push({ ...chunk, type: `tool-${chunk.toolName}` });
    case "tool-output-available":
      return (call.output = chunk.output);
    case "tool-output-error":
      return (call.errorText = chunk.errorText);
    case "abort":
      return (reply.metadata = { stopped: true });
    case "error":
      return (reply.metadata = { error: chunk.errorText });
  }
}

export function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ type: "file", filename: file.name, mediaType: file.type, url: reader.result });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
