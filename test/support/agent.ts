import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";

const compiler = new AjvJsonSchemaValidator();
const validators = new Map();

/** Clients share their compiled schemas, because compiling all the tools' costs each client 0.1 s of CPU time. */
const jsonSchemaValidator = {
  getValidator(schema) {
    const text = JSON.stringify(schema);
    if (!validators.has(text)) validators.set(text, compiler.getValidator(schema));
    return validators.get(text);
  },
};

/** A real MCP client on a real server process. */
export class Agent {
  /** `modern` speaks the 2026 revision, and makes the client start the server twice. */
  static connect(launch, options = {}) {
    return Agent.over(new StdioClientTransport({ ...launch, stderr: "inherit" }), options);
  }

  static overHttp(url, token, options = {}) {
    const requestInit = { headers: { Authorization: `Bearer ${token}` } };
    return Agent.over(new StreamableHTTPClientTransport(new URL("/mcp", url), { requestInit }), options);
  }

  static async over(transport, { modern = false, name = "test-agent", capabilities, handlers = {} }) {
    const client = new Client(
      { name, version: "1" },
      { jsonSchemaValidator, capabilities, ...(modern && { versionNegotiation: { mode: "auto" } }) },
    );
    for (const [method, handler] of Object.entries(handlers)) client.setRequestHandler(method, handler);
    await client.connect(transport);
    // From here on the client checks every result against the tool's output schema.
    await client.listTools();
    return new Agent(client, transport.pid);
  }

  constructor(client, pid) {
    this.client = client;
    this.pid = pid;
  }

  /** The whole MCP result. `options` are the client's, and `_meta`. */
  raw(name, input = {}, { _meta, ...options } = {}) {
    return this.client.callTool({ name, arguments: input, _meta }, options);
  }

  /** The structured result, refused or not. Its image blocks are in the hidden field `images`. */
  async call(name, input = {}, options = {}) {
    const { structuredContent, content } = await this.raw(name, input, options);
    return Object.defineProperty(structuredContent, "images", {
      value: content.filter(({ type }) => type === "image"),
    });
  }

  async start(input = {}) {
    const started = await this.call("session_start", input);
    if (!started.ok) throw new Error(`session_start was refused: ${started.error}`);
    return new Session(this, started);
  }

  /** The same session, through this agent's server. */
  attach(session) {
    return new Session(this, session.started);
  }
}

export class Session {
  constructor(agent, started) {
    this.agent = agent;
    this.started = started;
    this.id = started.session_id;
    this.workdir = started.workdir;
  }

  call(name, input = {}, options = {}) {
    return this.agent.call(name, { session_id: this.id, ...input }, options);
  }

  run(code, input = {}, options = {}) {
    return this.call("execute_code", { code, ...input }, options);
  }

  /** The last expression of code that must work. */
  async value(code) {
    const run = await this.run(code);
    if (!run.ok) throw new Error(`${code}\nfailed: ${run.stderr ?? run.error}`);
    return run.result;
  }

  /** Starts a run in the background, and returns its id once it has printed something. */
  async begin(code, input = {}) {
    const { run_id } = await this.run(code, { background: true, ...input });
    for (;;) {
      const { stdout, state } = await this.agent.call("run_inspect", { run_id, wait: 0.02 });
      if (stdout || state !== "running") return run_id;
    }
  }

  finish(run_id) {
    return this.agent.call("run_inspect", { run_id, wait: 40 });
  }
}
