import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { geminiApi, messagesApi, responsesApi } from "./model-apis.ts";
import { kill, treeOf } from "./processes.ts";
import { clientProgram } from "./programs.ts";
import { ScriptedModel } from "./scripted-model.ts";

const LOOPBACK_ONLY = fileURLToPath(new URL("loopback-only.mjs", import.meta.url));
// Each client has a network namespace of its own, where every port is free.
const PORT = "8080";
const MODEL_URL = `http://127.0.0.1:${PORT}`;
export const MADE_UP_KEY = "made-up-key";

/** With these alone, Codex does not wait for the server. */
export const CODEX_BASICS = [
  // What --allowedTools is to Claude Code: nobody is there to approve a call.
  'mcp_servers.sessionwell.default_tools_approval_mode="approve"',
  // On a busy machine, Codex would give up on the server.
  "mcp_servers.sessionwell.startup_timeout_sec=120",
  // Codex would spend six seconds at its exit trying to send them.
  "analytics.enabled=false",
  'model_provider="scripted"',
  `model_providers.scripted={name="scripted",base_url="${MODEL_URL}/v1",env_key="SCRIPTED_KEY"}`,
].flatMap((setting) => ["-c", setting]);
export const CODEX_SETTINGS = [...CODEX_BASICS, "-c", "mcp_servers.sessionwell.required=true"];

// Gemini CLI has no flags for these, so they go into the user's file, beside what `setup` wrote.
const GEMINI_SETTINGS = {
  general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
  privacy: { usageStatisticsEnabled: false },
  telemetry: { enabled: false },
  security: { auth: { selectedType: "gemini-api-key" } },
  // Gemini CLI would download ripgrep, and ask a second model which one should answer.
  tools: { useRipgrep: false },
  model: { name: "gemini-2.5-pro" },
};

// Runs a program on a terminal, whose keyboard is our stdin.
const ON_TERMINAL = `import os, pty, sys
sized = ["sh", "-c", 'stty rows 50 cols 120 && exec "$@"', "sh"]
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sized + sys.argv[1:])))`;

const CLIENTS = {
  claude: {
    api: messagesApi,
    args: (prompt) => ["-p", prompt, "--output-format", "json", "--allowedTools", "mcp__sessionwell"],
  },
  codex: {
    api: responsesApi,
    args: (prompt) => ["exec", prompt, "--skip-git-repo-check", ...CODEX_SETTINGS],
  },
  gemini: { api: geminiApi, args: (prompt) => ["-p", prompt, "--yolo"] },
};

/**
 * Runs `claude`, `codex`, `gemini` or `mcp-inspector` as the world's user, with no network but its own loopback. A test
 * that calls this needs "bubblewrap" and the program.
 */
export function runClient(
  world,
  name,
  args,
  {
    env = {},
    socket = join(world.root, "no-model"),
    stdin = "ignore",
    onTerminal = false,
    program = clientProgram(name),
  } = {},
) {
  const { PATH, HOME, CLAUDE_CONFIG_DIR } = world.env;
  const TMPDIR = join(world.root, "tmp");
  for (const folder of [TMPDIR, join(HOME, ".codex")]) mkdirSync(folder, { recursive: true });
  const terminal = onTerminal ? [world.env.SESSIONWELL_PYTHON, "-c", ON_TERMINAL] : [];
  const sockets = JSON.stringify({ ...world.socketsForClients, [PORT]: socket });
  const inside = [process.execPath, LOOPBACK_ONLY, sockets, ...terminal, program, ...args];
  const child = spawn("bwrap", ["--unshare-net", "--dev-bind", "/", "/", ...inside], {
    cwd: world.project,
    stdio: [stdin, "pipe", "pipe"],
    env: {
      ...{ PATH, HOME, CLAUDE_CONFIG_DIR, TMPDIR },
      ANTHROPIC_BASE_URL: MODEL_URL,
      ANTHROPIC_API_KEY: MADE_UP_KEY,
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // On a busy machine, the first request would otherwise go out before the server has connected.
      MCP_CONNECTION_NONBLOCKING: "0",
      MCP_CONNECT_TIMEOUT_MS: "30000",
      SCRIPTED_KEY: MADE_UP_KEY,
      ...(name === "gemini" && prepareGemini(HOME)),
      ...env,
    },
  });
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]).then(
    ([stdout, stderr, [status]]) => ({ stdout, stderr, status }),
  );
  return Object.assign(ended, { child });
}

/** Lets the world's clients reach a server of the test's own, at the same loopback address. */
export async function openToClients(world, url) {
  const { port } = new URL(url);
  const socket = join(world.root, `${port}.sock`);
  const relay = createServer((client) =>
    pipeline(client, connect(Number(port), "127.0.0.1"), client, () => {}),
  );
  await once(relay.listen(socket), "listening");
  world.endings.push(() => relay.close());
  world.socketsForClients = { ...world.socketsForClients, [port]: socket };
}

/**
 * A session shares the network of the client that started it. Call this before the world's one client runs. It gives a
 * function that turns a link in that network into one that the test can open.
 */
export function wayIntoClient(world) {
  const socket = join(world.root, "in.sock");
  world.socketsForClients = { ...world.socketsForClients, in: socket };
  return async (link) => {
    const url = new URL(link);
    const port = url.port.padStart(5, "0");
    const relay = createServer((browser) => {
      const inside = connect(socket);
      inside.write(port);
      pipeline(browser, inside, browser, () => {});
    });
    await once(relay.listen(0, "127.0.0.1"), "listening");
    world.endings.push(() => relay.close());
    url.port = relay.address().port;
    return url.href;
  };
}

function prepareGemini(home) {
  const path = join(home, ".gemini/settings.json");
  writeFileSync(path, JSON.stringify({ ...GEMINI_SETTINGS, ...JSON.parse(readFileSync(path, "utf8")) }));
  return {
    GEMINI_CLI_TRUST_WORKSPACE: "true",
    GOOGLE_GEMINI_BASE_URL: MODEL_URL,
    GEMINI_API_KEY: MADE_UP_KEY,
    TERM: "xterm",
  };
}

/**
 * One headless turn of `claude`, `codex` or `gemini`, in which `script(model)` plays the model; see ScriptedModel. The
 * turn ends when the script does. Gives the client's `stdout` and `stderr`, and the script's `value`.
 * For Codex, `person(dialog)` gives the answer to each dialog. With `lastWords: null` the model never answers, and the
 * client is killed. The script's second argument is the client's process.
 */
export async function chatIn(
  world,
  name,
  { prompt = "Go on.", args = [], env = {}, person, lastWords = "All done." },
  script,
) {
  const client = CLIENTS[name];
  const socket = join(world.root, `${randomUUID().slice(0, 8)}.sock`);
  const model = await ScriptedModel.listen(client.api, socket);
  const run = person
    ? runClient(world, name, ["app-server", ...CODEX_SETTINGS, ...args], { env, socket, stdin: "pipe" })
    : runClient(world, name, [...client.args(prompt), ...args], { env, socket });
  if (person) attend(run.child, prompt, person, (error) => model.fail(error));
  run.then(
    ({ status, stderr }) => model.fail(new Error(`${name} ended with ${status}: ${stderr.slice(-2000)}`)),
    (error) => model.fail(error),
  );
  try {
    const value = await script(model, run.child);
    if (lastWords === null) return { value };
    await model.say(lastWords);
    const { status, ...output } = await run;
    if (status !== 0) throw new Error(`${name} ended with ${status}: ${output.stderr.slice(-2000)}`);
    return { ...output, value };
  } finally {
    if (run.child.exitCode === null) for (const pid of treeOf(run.child.pid)) kill(pid);
    model.close();
  }
}

/**
 * An interactive chat, which `program` starts if it is given, and in which `script(model, terminal)` plays the model and the person. The client is killed if
 * it still runs when the script ends.
 */
export async function terminalChatIn(world, name, args, script, { program, env } = {}) {
  const socket = join(world.root, `${randomUUID().slice(0, 8)}.sock`);
  const model = await ScriptedModel.listen(CLIENTS[name].api, socket);
  const run = runClient(world, name, args, { socket, stdin: "pipe", onTerminal: true, program, env });
  let screen = "";
  run.child.stdout.on("data", (data) => {
    screen += data;
  });
  run.then(
    ({ status }) => model.fail(new Error(`${name} ended with ${status}: ${screen.slice(-2000)}`)),
    (error) => model.fail(error),
  );
  const type = (keys) => run.child.stdin.write(keys);
  try {
    return await script(model, { type, screen: () => stripVTControlCharacters(screen), ended: run });
  } finally {
    // Stopped first, since a client that outlives its terminal for a moment ends its turn in good order.
    const pids = run.child.exitCode === null ? treeOf(run.child.pid) : [];
    for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of pids) kill(pid, signal);
    await run;
    model.close();
  }
}

/** Plays the window of Codex for one turn, through the protocol that its editor extension speaks. */
function attend({ stdin, stdout }, prompt, person, fail) {
  const send = (message) => stdin.write(`${JSON.stringify(message)}\n`);
  const call = (method, params) => send({ id: method, method, params });
  createInterface(stdout).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (error) fail(new Error(error.message));
    else if (method === "mcpServer/elicitation/request") send({ id, result: person(params) });
    else if (method === "turn/completed") stdin.end();
    else if (id === "initialize") call("thread/start", {});
    else if (id === "thread/start")
      call("turn/start", { threadId: result.thread.id, input: [{ type: "text", text: prompt }] });
  });
  call("initialize", { clientInfo: { name: "test", version: "1" } });
}
