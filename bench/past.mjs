// A home with a past, made by multiplying the records of a real session, call and handoff.
import { randomBytes, randomUUID } from "node:crypto";
import {
  appendFileSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync } from "@photostructure/sqlite";
import { openServer, repeat } from "./support.mjs";

const PROJECTS = 30;
const LONG_SESSIONS = 10;
const DAY_MS = 86_400_000;

const newToken = () => randomBytes(8).toString("hex");
const tokenOf = (id) => id.split("_")[1];

/** Adds a prompt and its reply. */
export function addTurn({ file, ...fields }, words, at = Date.now()) {
  const common = { ...fields, gitBranch: "main", timestamp: new Date(at).toISOString() };
  const reply = {
    id: `msg_${newToken()}`,
    model: "claude-sonnet-4-5",
    role: "assistant",
    content: [{ type: "text", text: "That is done, and the tests pass." }],
    stop_reason: "end_turn",
    usage: { input_tokens: 4, output_tokens: 40 },
  };
  const records = [
    { ...common, type: "user", uuid: randomUUID(), message: { role: "user", content: words } },
    { ...common, type: "assistant", uuid: randomUUID(), message: reply },
  ];
  mkdirSync(dirname(file), { recursive: true });
  appendFileSync(file, records.map((record) => `${JSON.stringify(record)}\n`).join(""));
}

/** A year of chats, of which every fourth has a subagent. Returns the newest. */
function writeChats(claudeDir, count) {
  let chat;
  for (let n = 1; n <= count; n++) {
    const [sessionId, cwd] = [randomUUID(), `/home/dev/project${n % PROJECTS}`];
    const stem = join(claudeDir, "projects", cwd.replaceAll("/", "-"), sessionId);
    const at = Date.now() - 365 * DAY_MS * (1 - n / count);
    chat = { file: `${stem}.jsonl`, sessionId, cwd };
    addTurn(chat, `Please mend ticket${n} in the cart.`, at);
    if (n % 4 === 0)
      addTurn({ ...chat, file: `${stem}/subagents/agent-${n}.jsonl`, isSidechain: true }, "Look.", at);
  }
  return chat;
}

export async function prepareHandoff(call, conversation_id) {
  const { ai_session_id, action_id, task_count } = await call("get_ai_session_status", { conversation_id });
  return { ai_session_id, action_id, task_count, handoff_prompt: "Goal: a faster cart. Next: profile it." };
}

/** Leaves one hibernated session, which has made one keyed run. */
async function liveALittle(home, snapshots) {
  const { call, close } = await openServer({ ...home, env: { ...home.env, SESSIONWELL_IDLE_SECONDS: "1" } });
  try {
    const { session_id: saved } = await call("session_start");
    await repeat(snapshots, async (n) => {
      await call("session_write_file", { session_id: saved, path: "n", content: String(n) });
      await call("session_snapshot", { session_id: saved });
    });
    await call("session_stop", { session_id: saved, keep_snapshots: true });
    const { session_id, conversation_id } = await call("session_start");
    await call("execute_code", { session_id, code: "x = 42; print(x)", idempotency_key: "first" });
    await call("session_handoff", await prepareHandoff(call, conversation_id));
    while ((await call("session_list")).sessions[0].state !== "hibernated") await sleep(100);
    return session_id;
  } finally {
    await close();
  }
}

function copySession(folder, original, sessionId, runs) {
  const [from, to] = [join(folder, original), join(folder, sessionId)];
  const read = (name) =>
    readFileSync(join(from, name), "utf8").replaceAll(tokenOf(original), tokenOf(sessionId));
  cpSync(from, to, {
    recursive: true,
    filter: (path) =>
      !basename(path).startsWith("runs") && (lstatSync(path).isFile() || lstatSync(path).isDirectory()),
  });
  const record = { ...JSON.parse(read("session.json")), hibernatesAfter: { saved: 1800, unsaved: 1800 } };
  writeFileSync(join(to, "session.json"), JSON.stringify(record));
  const entries = read("journal.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const ofRuns = Array.from({ length: runs }, (_, n) => {
    const id = `run_${tokenOf(sessionId)}${String(n).padStart(16, "0")}`;
    return entries.filter(({ run }) => run).map(({ run }) => ({ run: { ...run, id, number: n + 1 } }));
  });
  const last = entries.findLast(({ worker }) => worker);
  const journal = [...ofRuns.flat(), { ...last, worker: { ...last.worker, sinceRun: runs } }];
  writeFileSync(join(to, "journal.jsonl"), journal.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
}

/** A session's first supervisor makes its history from the journal, which must not be part of any timing. */
async function makeHistories(home, ids) {
  const { call, close } = await openServer(home);
  for (const session_id of ids) await call("session_history", { session_id });
  await close();
  const isClosed = (id) => existsSync(join(home.env.SESSIONWELL_HOME, "sessions", id, "runs.closed"));
  while (!ids.every(isClosed)) await sleep(100);
}

function copierOf(db, table) {
  const row = db.prepare(`select * from ${table} order by rowid desc`).get();
  const columns = Object.keys(row);
  const insert = db.prepare(`insert into ${table} (${columns}) values (${columns.map(() => "?")})`);
  return (changes) => insert.run(...Object.values({ ...row, ...changes }));
}

/**
 * Ten long sessions hold half of the runs. Each session has its conversation, every tenth a handoff and a
 * snapshot, and every tenth run a key.
 */
export async function fillPast(home, { runs, sessions, watched }) {
  const state = home.env.SESSIONWELL_HOME;
  const original = await liveALittle(home, sessions / 10);
  const db = new DatabaseSync(join(state, "sessionwell.db"));
  const tables = ["sessions", "conversations", "conversation_progress", "handoffs", "idempotency_keys"];
  const copy = Object.fromEntries(tables.map((table) => [table, copierOf(db, table)]));
  const ids = Array.from({ length: sessions }, () => `ses_${newToken()}`);
  db.exec("begin");
  for (const [n, session_id] of ids.entries()) {
    const sharers = n < LONG_SESSIONS ? LONG_SESSIONS : sessions - LONG_SESSIONS;
    copySession(join(state, "sessions"), original, session_id, Math.ceil(runs / 2 / sharers));
    const [conversation_id, action_id] = [`conv_${newToken()}`, `act_${newToken()}`];
    const created_at = new Date(Date.now() - 365 * DAY_MS * (n / sessions)).toISOString();
    copy.conversations({ conversation_id, created_at });
    copy.conversation_progress({ conversation_id, action_id: `act_${newToken()}`, handed_off: 0 });
    copy.sessions({ session_id, conversation_id, created_at });
    if (n % 10 === 9)
      copy.handoffs({ handoff_id: `hand_${newToken()}`, conversation_id, action_id, created_at });
  }
  for (let n = 0; n < runs / 10; n++) copy.idempotency_keys({ key: `past ${n}` });
  db.exec("commit");
  db.close();
  await makeHistories(home, ids.slice(0, LONG_SESSIONS));
  return { longSessions: ids.slice(0, LONG_SESSIONS), chat: writeChats(home.env.CLAUDE_CONFIG_DIR, watched) };
}
