import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Servers } from "./servers.mjs";
import {
  countRow,
  floorRow,
  MAIN,
  median,
  options,
  plainRow,
  printTable,
  ratioRow,
  repeat,
  residentMb,
  temporaryHome,
} from "./support.mjs";

const PEOPLE = 10;
const SESSIONS_EACH = 5;
const CLIENTS = 100;
const SECONDS = Number(options.seconds ?? 60);
const IDLE_SERVER = fileURLToPath(new URL("idle-server.mjs", import.meta.url));

const { root, env } = temporaryHome();
const servers = new Servers(root);

/** Every other client speaks the 2026 revision. */
async function connect(server, token, index) {
  const revision = index % 2 ? { versionNegotiation: { mode: "auto" } } : {};
  const client = await servers.connect(server, token, revision);
  await client.listTools();
  return async (name, input = {}) => (await client.callTool({ name, arguments: input })).structuredContent;
}

/** Each caller makes one call after another, and says whether its answer was right. */
async function load(callers, seconds) {
  const began = performance.now();
  const times = [];
  let errors = 0;
  await Promise.all(
    callers.map(async (caller) => {
      for (let at = began; at < began + seconds * 1000; at = performance.now()) {
        const fault = await caller().catch(String);
        if (fault && errors++ === 0) console.error(fault);
        times.push(performance.now() - at);
      }
    }),
  );
  return { times, errors, rate: (1000 * times.length) / (performance.now() - began) };
}

async function newPerson(server, name) {
  const token = await servers.newToken(server, name);
  const call = await connect(server, token, 0);
  const sessions = await repeat(SESSIONS_EACH, async () => {
    const { session_id, error } = await call("session_start");
    if (error) throw new Error(error);
    servers.endings.push(() => call("session_stop", { session_id }));
    await call("execute_code", { session_id, code: `own = "${session_id}"` });
    return session_id;
  });
  return sessions.map((session_id) => ({ session_id, token }));
}

async function newCaller(server, { session_id, token }, index) {
  const call = await connect(server, token, index);
  const { conversation_id } = await call("session_list");
  let count = 0;
  return async () => {
    const number = ++count;
    const result = await call("execute_code", { session_id, conversation_id, code: `print(own, ${number})` });
    return result.stdout === `${session_id} ${number}\n` ? undefined : JSON.stringify(result);
  };
}

try {
  const server = await servers.start(env, MAIN, "serve", "--port", "0");
  const peer = await servers.start(env, IDLE_SERVER);
  const sessions = (await repeat(PEOPLE, (index) => newPerson(server, `person${index}`))).flat();
  const ours = await repeat(CLIENTS, (index) => newCaller(server, sessions[index % sessions.length], index));
  const theirs = await repeat(CLIENTS, async (index) => {
    const call = await connect(peer, "none", index);
    return async () => ((await call("nothing")).ok ? undefined : "The peer failed.");
  });
  await load(ours, SECONDS / 3);
  await load(theirs, SECONDS / 12);
  // The peer runs on both sides, which spreads the machine's other load.
  const before = await load(theirs, SECONDS / 6);
  const memory = [];
  const sampling = setInterval(() => memory.push(residentMb(server.pid)), (SECONDS * 1000) / 60);
  const { times, errors, rate } = await load(ours, SECONDS);
  clearInterval(sampling);
  const after = await load(theirs, SECONDS / 6);
  const third = Math.floor(memory.length / 3);
  const [early, late] = [memory.slice(0, third), memory.slice(-third)].map(median);
  console.log(`A team server: ${CLIENTS} clients on ${sessions.length} live sessions for ${SECONDS} s\n`);
  printTable([
    floorRow("`execute_code`", rate, "a do-nothing tool", (before.rate + after.rate) / 2, 1 / 3, "calls/s"),
    countRow("errors and wrong answers", errors, times.length, 0),
    ratioRow("the server's memory, in the last third", late, "in the first", early, 1.1, "MB"),
    plainRow("a call's median time", median(times), "ms"),
  ]);
} finally {
  await servers.end();
  rmSync(root, { recursive: true, force: true });
}
