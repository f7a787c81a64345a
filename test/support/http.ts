import { once } from "node:events";
import { request } from "node:http";
import { text as textOf } from "node:stream/consumers";
import { attempt } from "../../src/core/errors.ts";

export function toolCall(name, input = {}) {
  return { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: input } };
}

/** A request whose body is still to be written. Unlike `fetch`, it can set any header. */
export function begin(url, { token, method = "POST", headers = {} } = {}) {
  const usual = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  if (token) usual.authorization = `Bearer ${token}`;
  return request(url, { method, agent: false, headers: { ...usual, ...headers } }).on("error", () => {});
}

export async function answerTo(sent) {
  const [response] = await once(sent, "response");
  const text = await textOf(response);
  return {
    status: response.statusCode,
    headers: response.headers,
    text,
    json: attempt(() => JSON.parse(text)),
  };
}

export function send(url, { body, ...options } = {}) {
  const sent = begin(url, { method: body === undefined ? "GET" : "POST", ...options });
  return answerTo(sent.end(typeof body === "object" ? JSON.stringify(body) : body));
}
