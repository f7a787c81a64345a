import { EventEmitter, on, once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * The model's side of one chat, which a test plays a step at a time. `api` is the client's protocol, from
 * model-apis.ts. Requests hold the vendor's prompts: never print or store one whole.
 */
export class ScriptedModel {
  static async listen(api, socket) {
    const model = new ScriptedModel(api);
    await once(model.server.listen(socket), "listening");
    return model;
  }

  constructor(api) {
    this.api = api;
    this.arrivals = new EventEmitter();
    this.turns = on(this.arrivals, "turn");
    this.server = createServer((request, response) =>
      this.receive(request, response).catch((error) => this.fail(error)),
    );
  }

  async receive(incoming, response) {
    const [path] = incoming.url.split("?");
    if (incoming.method !== "POST" || !(this.api.path.test?.(path) ?? path === this.api.path))
      return response.writeHead(404).end();
    const request = await json(incoming);
    if (this.api.isTurn(request)) this.arrivals.emit("turn", { request, response });
    else this.answer({ request, response }, { text: "A scripted aside." });
  }

  answer({ request, response }, step) {
    if (this.api.send) return this.api.send(response, this.api.events(request, step), response.req.url);
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of this.api.events(request, step))
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    response.end();
  }

  /** Rejects whatever waits for the client. */
  fail(error) {
    if (this.arrivals.listenerCount("error") > 0) this.arrivals.emit("error", error);
  }

  /** The request that awaits the model's next step: all that a model would see now. */
  async request() {
    this.waiting ??= (await this.turns.next()).value[0];
    return this.waiting.request;
  }

  /** The same as one string, to look for what a hook or the server's instructions added. */
  async context() {
    return JSON.stringify(await this.request());
  }

  /** For assertions, whose failure would otherwise print the whole context. */
  async sees(text) {
    return (await this.context()).includes(JSON.stringify(text).slice(1, -1));
  }

  async step(step) {
    await this.request();
    this.answer(this.waiting, step);
    this.waiting = undefined;
  }

  /**
   * Calls a tool by the client's name for it, and gives what the model is shown: `text`, `images`, `isError`. Where
   * `tokens` makes the client compact the chat after the call, `summary` answers its request.
   */
  async use(name, input = {}, { summary, ...options } = {}) {
    const id = `toolu_${crypto.randomUUID().replaceAll("-", "")}`;
    await this.step({ call: { id, name, input }, ...options });
    if (summary) await this.say(`<summary>${summary}</summary>`);
    return this.api.resultOf(await this.request(), id);
  }

  /** Calls one of our tools. `data` is the result, parsed from the text that the model is shown. */
  async call(tool, input = {}, options = {}) {
    const call = this.api.callOf(await this.request(), tool, input);
    const shown = await this.use(call.name, call.input, options);
    const line = shown.text.split("\n").find((line) => line.startsWith("{"));
    if (!line) throw new Error(`${tool} showed the model no JSON: ${shown.text}`);
    return { ...shown, data: JSON.parse(line) };
  }

  /** Answers with text. In any step, `options.tokens` is the context size to report. */
  say(text, options = {}) {
    return this.step({ text, ...options });
  }

  /** Answers as the vendor does when the plan's usage limit is reached. `resetsAt` is in seconds. */
  async hitLimit(resetsAt) {
    await this.request();
    const { headers, body } = this.api.limit(resetsAt);
    this.waiting.response.writeHead(429, { "content-type": "application/json", ...headers });
    this.waiting.response.end(JSON.stringify(body));
    this.waiting = undefined;
  }

  close() {
    this.server.closeAllConnections();
    this.server.close();
  }
}
