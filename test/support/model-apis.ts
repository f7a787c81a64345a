import { randomUUID } from "node:crypto";

const USUAL_TOKENS = 1000;

function shown(content, isError = false) {
  const blocks = typeof content === "string" ? [{ text: content }] : content;
  return {
    text: blocks.flatMap(({ text }) => text ?? []).join("\n"),
    images: blocks.filter(({ type }) => type?.endsWith("image")),
    isError,
  };
}

/** Anthropic's Messages API, which Claude Code speaks. */
export const messagesApi = {
  path: "/v1/messages",
  isTurn: ({ tools }) => tools?.length > 0,
  /** The prefix differs for a plugin, and a deferred tool is named only in the text. */
  callOf(request, tool, input) {
    const name = new RegExp(`mcp__\\w*sessionwell__${tool}\\b`).exec(JSON.stringify(request))?.[0];
    if (!name) throw new Error(`Claude Code did not offer ${tool}.`);
    return { name, input };
  },
  resultOf({ messages }, id) {
    const block = messages.flatMap(({ content }) => content).find(({ tool_use_id }) => tool_use_id === id);
    return shown(block.content, block.is_error);
  },
  limit: (resetsAt) => ({
    headers: {
      "anthropic-ratelimit-unified-status": "rejected",
      "anthropic-ratelimit-unified-representative-claim": "five_hour",
      "anthropic-ratelimit-unified-reset": String(resetsAt),
      "x-should-retry": "false",
    },
    body: { type: "error", error: { type: "rate_limit_error", message: "A scripted limit." } },
  }),
  events({ model }, { text, call, tokens = USUAL_TOKENS }) {
    const usage = { input_tokens: tokens, output_tokens: 10 };
    const [content_block, delta] = call
      ? [
          { type: "tool_use", ...call, input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
        ]
      : [
          { type: "text", text: "" },
          { type: "text_delta", text },
        ];
    const message = {
      id: `msg_${randomUUID()}`,
      type: "message",
      role: "assistant",
      model,
      content: [],
      usage,
    };
    return [
      { type: "message_start", message },
      { type: "content_block_start", index: 0, content_block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ];
  },
};

/** OpenAI's Responses API, which Codex speaks. */
export const responsesApi = {
  path: "/v1/responses",
  /** On a terminal, Codex also asks for a title, as JSON. */
  isTurn: ({ text }) => !text?.format,
  /** Codex's own models call tools from a script ("code mode"), and any other calls them directly. */
  callOf({ tools }, tool, input) {
    if (tools?.some(({ name }) => name === "mcp__sessionwell"))
      return { name: `mcp__sessionwell.${tool}`, input };
    const script = `const result = await tools.mcp__sessionwell__${tool}(${JSON.stringify(input)});
      text(result.structuredContent ?? result);
      for (const block of result.content) if (block.type === "image") image(block);`;
    return { name: "exec", input: script };
  },
  resultOf: ({ input }, id) => shown(input.find((item) => item.call_id === id && "output" in item).output),
  limit: (resetsAt) => ({
    headers: {
      "x-codex-primary-used-percent": "100",
      "x-codex-primary-window-minutes": "300",
      "x-codex-primary-reset-at": String(resetsAt),
    },
    body: { error: { type: "usage_limit_reached", message: "A scripted limit.", resets_at: resetsAt } },
  }),
  events(_request, { text, call, tokens = USUAL_TOKENS }) {
    const id = `resp_${randomUUID()}`;
    const item = call
      ? callItem(call)
      : { type: "message", role: "assistant", content: [{ type: "output_text", text }] };
    const usage = { input_tokens: tokens, output_tokens: 10, total_tokens: tokens + 10 };
    return [
      { type: "response.created", response: { id } },
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id, usage } },
    ];
  },
};

/** A string is the input of a free-form tool, such as the script of code mode. */
function callItem({ id, name, input }) {
  if (typeof input === "string") return { type: "custom_tool_call", call_id: id, name, input };
  const [tool, namespace] = name.split(".").reverse();
  return { type: "function_call", call_id: id, namespace, name: tool, arguments: JSON.stringify(input) };
}

/** Google's Gemini API. Each step is one event. */
export const geminiApi = {
  path: /^\/v1beta\/models\/[^/]+:(streamG|g)enerateContent$/,
  isTurn: ({ tools }) => tools?.[0]?.functionDeclarations?.length > 0,
  callOf: (_request, tool, input) => ({ name: `mcp_sessionwell_${tool}`, input }),
  resultOf({ contents }, id) {
    const { parts } = contents.findLast(({ parts }) => parts.some(answers(id)));
    const { response, parts: media = parts } = parts.find(answers(id)).functionResponse;
    const images = media.flatMap(({ inlineData }) => inlineData ?? []);
    return { text: response.error ?? response.output, images, isError: "error" in response };
  },
  events({ contents, tools }, { text, call, tokens = USUAL_TOKENS }) {
    const isCompression = !tools && JSON.stringify(contents.at(-1)).includes("<state_snapshot>");
    const part = call
      ? { functionCall: { id: call.id, name: call.name, args: call.input } }
      : { text: isCompression ? `<state_snapshot>${text}</state_snapshot>` : text };
    const usageMetadata = {
      promptTokenCount: tokens,
      cachedContentTokenCount: 100,
      candidatesTokenCount: 7,
      thoughtsTokenCount: 3,
      totalTokenCount: tokens + 10,
    };
    return [
      { candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }], usageMetadata },
    ];
  },
  /** Gemini's events have no names, and a request outside a turn may want plain JSON. */
  send(response, [event], url) {
    const isStream = url.includes(":stream");
    response.writeHead(200, { "content-type": isStream ? "text/event-stream" : "application/json" });
    response.end(isStream ? `data: ${JSON.stringify(event)}\n\n` : JSON.stringify(event));
  },
};

/** Gemini CLI puts the tool's name before a call's id. */
const answers = (id) => (part) => part.functionResponse?.id?.endsWith(id);
