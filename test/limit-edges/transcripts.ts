import { statSync } from "node:fs";
import { HookFiles } from "../../src/features/conversations/hook-files.ts";
import { StretchReader } from "../../src/features/watch/transcripts/reader.ts";
import { idsOf, Transcript, toolsOf } from "../support/transcripts.ts";
import { INVALID, MB, several, words } from "./rig.ts";

const TEXTS = "| a message, a command, a title | 100,000, 2,000 and 120 characters |";
const LISTS = "| a session's branches and open todos | 20 and 100 |";
const SHOWN = "| a session's files, commands and subagents | the latest 1,000 of each are shown |";
const QUERY = "| a query | 2,000 characters and 16 terms |";

/** What the reader keeps of a transcript that no server watches. */
function keptOf(rig, write) {
  const { path, id } = write(new Transcript(rig.world()));
  const file = { path, name: id, projectFolder: "-p", isAgents: false, size: statSync(path).size };
  const [reader, texts] = [new StretchReader(), []];
  for (let from: object | undefined; ; ) {
    const { items, bookmark, isLast } = reader.read({ file, from }).stretch;
    texts.push(...JSON.parse(items).map((item) => item[3]));
    if (isLast) return { texts, ...bookmark.summary };
    from = bookmark;
  }
}

async function watched(rig) {
  return {
    chat: new Transcript(await rig.home()).user("Count the pelicans."),
    ...toolsOf(await rig.agent()),
  };
}

async function isFound(rig, query) {
  const { chat, list } = await watched(rig);
  return { isFound: idsOf(await list({ query })).includes(chat.id) };
}

const cutCase = (name, most, keep) => ({
  name: `characters of ${name}`,
  says: TEXTS,
  probe(length, rig) {
    const kept = keep(rig, words(length));
    return { length: kept.length, isWhole: kept === words(length) };
  },
  under: [most, { length: most, isWhole: true }],
  over: [most + 1, { length: most, isWhole: false }],
});

const shownCase = (field, add) => ({
  name: `${field} of a watched session`,
  says: SHOWN,
  async probe(count, rig) {
    const { chat, get } = await watched(rig);
    add(
      chat,
      several(count, (at) => `item-${at}`),
    );
    const shown = (await get(chat, { page_size: 1 }))[field];
    return { count: shown.length, hasFirst: JSON.stringify(shown).includes('item-0"') };
  },
  under: [1000, { count: 1000, hasFirst: true }],
  over: [1001, { count: 1000, hasFirst: false }],
});

export const ON_TRANSCRIPTS = [
  {
    name: "bytes of a transcript's line",
    says: "| a transcript's line, with its newline | 32 MB |",
    probe: (bytes, rig) =>
      keptOf(rig, (chat) => {
        const line = chat.line("user", { message: { content: "long" }, padding: "" });
        return chat.raw(line.replace('"padding":"', `$&${"x".repeat(bytes - line.length)}`)).user("next");
      }),
    under: [32 * MB, { texts: ["long", "next"] }],
    over: [32 * MB + 1, { texts: ["next"] }],
  },
  cutCase("a message", 100_000, (rig, text) => keptOf(rig, (chat) => chat.user(text)).texts[0]),
  cutCase(
    "a command",
    2000,
    (rig, command) => keptOf(rig, (chat) => chat.tool("Bash", { command })).texts[0],
  ),
  cutCase("a title", 120, (rig, text) => keptOf(rig, (chat) => chat.user(text)).titles.firstPrompt),
  {
    name: "characters of a person's own title",
    says: "| a title that you give | 200 characters |",
    async probe(length, rig) {
      const { chat, update } = await watched(rig);
      return update(chat, { title: words(length) });
    },
    under: [200, { title: words(200) }],
    over: [201, INVALID],
  },
  {
    name: "branches of a watched session",
    says: LISTS,
    probe: (count, rig) =>
      keptOf(rig, (chat) => several(count, (at) => chat.user("Go on.", { gitBranch: `b${at}` })).at(-1)),
    under: [20, { branches: several(20, (at) => `b${19 - at}`) }],
    over: [21, { branches: several(20, (at) => `b${20 - at}`) }],
  },
  {
    name: "open todos of a watched session",
    says: LISTS,
    probe(count, rig) {
      const todos = several(count, (at) => ({ content: `t${at}`, status: "pending" }));
      return keptOf(rig, (chat) => chat.tool("TodoWrite", { todos }, { content: "" }));
    },
    under: [100, { todos: several(100, (at) => ({ text: `t${at}` })) }],
    over: [101, { todos: several(100, (at) => ({ text: `t${at}` })) }],
  },
  shownCase("files_changed", (chat, names) => {
    for (const file_path of names) chat.tool("Write", { file_path }, { content: "" });
  }),
  shownCase("commands", (chat, names) => {
    for (const command of names) chat.tool("Bash", { command });
  }),
  shownCase("subagents", (chat, names) => {
    for (const agentId of names) chat.user("Look.", { isSidechain: true, parentUuid: null, agentId });
  }),
  {
    name: "characters of a query, whose last is a word that no chat has",
    says: QUERY,
    probe: (length, rig) => isFound(rig, `${"pelicans".padEnd(length - 1)}z`),
    under: [2000, { isFound: false }],
    over: [2001, { isFound: true }],
  },
  {
    name: "terms of a query, whose last is a word that no chat has",
    says: QUERY,
    probe: (count, rig) =>
      isFound(rig, `${several(count - 1, (at) => `pelicans${"!".repeat(at)}`).join(" ")} zebras`),
    under: [16, { isFound: false }],
    over: [17, { isFound: true }],
  },
  {
    name: "bytes of a hook's event",
    says: "| a hook's event | 16 MB |",
    async probe(bytes, rig) {
      const [world, session_id] = [await rig.home(), `ended-${bytes}`];
      await (await rig.agent()).call("session_list");
      const input = JSON.stringify({ session_id, hook_event_name: "SessionEnd" }).padStart(bytes);
      const { status } = await world.cli(["hook"], { input });
      return { status, isNoted: new HookFiles(world.home).read("ends", session_id) !== undefined };
    },
    under: [16 * MB, { status: 0, isNoted: true }],
    over: [16 * MB + 1, { status: 0, isNoted: false }],
  },
];
