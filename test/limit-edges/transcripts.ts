import { statSync } from "node:fs";
import { LIMITS } from "../../scripts/limits.mjs";
import { HookFiles } from "../../src/features/conversations/hook-files.ts";
import { SegmentReader } from "../../src/features/watch/reading/reader.ts";
import { idsOf, Transcript, toolsOf, usageOf } from "../support/transcripts.ts";
import { INVALID, several, words } from "./rig.ts";

/** What the reader keeps of a transcript that no server watches. */
function keptOf(rig, write) {
  const { path, id } = write(new Transcript(rig.world()));
  const file = { path, name: id, projectFolder: "-p", isAgents: false, size: statSync(path).size };
  const [reader, texts] = [new SegmentReader(), []];
  for (let from: object | undefined; ; ) {
    const { items, bookmark, isLast } = reader.read({ file, from }).segment;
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
  probe(length, rig) {
    const kept = keep(rig, words(length));
    return { length: kept.length, isWhole: kept === words(length) };
  },
  under: [most, { length: most, isWhole: true }],
  over: [most + 1, { length: most, isWhole: false }],
});

const shownCase = (field, add) => ({
  name: `${field} of a watched session`,
  async probe(count, rig) {
    const { chat, get } = await watched(rig);
    add(
      chat,
      several(count, (at) => `item-${at}`),
    );
    const shown = (await get(chat, { page_size: 1 }))[field];
    return { count: shown.length, hasFirst: JSON.stringify(shown).includes('item-0"') };
  },
  under: [LIMITS.shownOfAKind, { count: LIMITS.shownOfAKind, hasFirst: true }],
  over: [LIMITS.shownOfAKind + 1, { count: LIMITS.shownOfAKind, hasFirst: false }],
});

export const ON_TRANSCRIPTS = [
  {
    name: "bytes of a transcript's line",
    probe: (bytes, rig) =>
      keptOf(rig, (chat) => {
        const line = chat.line("user", { message: { content: "long" }, padding: "" });
        return chat.raw(line.replace('"padding":"', `$&${"x".repeat(bytes - line.length)}`)).user("next");
      }),
    under: [LIMITS.transcriptLineBytes, { texts: ["long", "next"] }],
    over: [LIMITS.transcriptLineBytes + 1, { texts: ["next"] }],
  },
  cutCase(
    "a message",
    LIMITS.messageCharacters,
    (rig, text) => keptOf(rig, (chat) => chat.user(text)).texts[0],
  ),
  cutCase(
    "a command",
    LIMITS.commandCharacters,
    (rig, command) => keptOf(rig, (chat) => chat.tool("Bash", { command })).texts[0],
  ),
  cutCase(
    "a cell that is searched",
    LIMITS.searchedCellCharacters,
    (rig, code) => keptOf(rig, (chat) => chat.tool("mcp__sessionwell__execute_code", { code })).texts[0],
  ),
  {
    name: "ids in a command's output",
    probe(count, rig) {
      const content = several(count, (at) => `[main ${1_000_000 + at}] Go`).join("\n");
      return {
        ids: keptOf(rig, (chat) => chat.tool("Bash", { command: "sh" }, { content })).texts.length - 1,
      };
    },
    under: [LIMITS.idsInAResult, { ids: LIMITS.idsInAResult }],
    over: [LIMITS.idsInAResult + 1, { ids: LIMITS.idsInAResult }],
  },
  cutCase(
    "a title",
    LIMITS.titleCharacters,
    (rig, text) => keptOf(rig, (chat) => chat.user(text)).titles.firstPrompt,
  ),
  {
    name: "characters of a person's own title",
    async probe(length, rig) {
      const { chat, update } = await watched(rig);
      return update(chat, { title: words(length) });
    },
    under: [LIMITS.ownTitleCharacters, { title: words(LIMITS.ownTitleCharacters) }],
    over: [LIMITS.ownTitleCharacters + 1, INVALID],
  },
  {
    name: "branches of a watched session",
    probe: (count, rig) =>
      keptOf(rig, (chat) => several(count, (at) => chat.user("Go on.", { gitBranch: `b${at}` })).at(-1)),
    under: [LIMITS.branches, { branches: several(LIMITS.branches, (at) => `b${LIMITS.branches - 1 - at}`) }],
    over: [LIMITS.branches + 1, { branches: several(LIMITS.branches, (at) => `b${LIMITS.branches - at}`) }],
  },
  {
    name: "open todos of a watched session",
    probe(count, rig) {
      const todos = several(count, (at) => ({ content: `t${at}`, status: "pending" }));
      return keptOf(rig, (chat) => chat.tool("TodoWrite", { todos }, { content: "" }));
    },
    under: [LIMITS.todos, { todos: several(LIMITS.todos, (at) => ({ text: `t${at}` })) }],
    over: [LIMITS.todos + 1, { todos: several(LIMITS.todos, (at) => ({ text: `t${at}` })) }],
  },
  {
    name: "models with no price that a cost names",
    async probe(count, rig) {
      const { chat, get } = await watched(rig);
      several(count, (at) => chat.reply("Done.", { model: `home-made-${at}`, usage: usageOf(1, 1, 0, 0) }));
      return { named: (await get(chat)).unpriced_models.length };
    },
    under: [LIMITS.unpricedModels, { named: LIMITS.unpricedModels }],
    over: [LIMITS.unpricedModels + 1, { named: LIMITS.unpricedModels }],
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
    probe: (length, rig) => isFound(rig, `${"pelicans".padEnd(length - 1)}z`),
    under: [LIMITS.queryCharacters, { isFound: false }],
    over: [LIMITS.queryCharacters + 1, { isFound: true }],
  },
  {
    name: "terms of a query, whose last is a word that no chat has",
    probe: (count, rig) =>
      isFound(rig, `${several(count - 1, (at) => `pelicans${"!".repeat(at)}`).join(" ")} "zebras"`),
    under: [LIMITS.queryTerms, { isFound: false }],
    over: [LIMITS.queryTerms + 1, { isFound: true }],
  },
  {
    name: "bytes of a hook's event",
    async probe(bytes, rig) {
      const [world, session_id] = [await rig.home(), `ended-${bytes}`];
      await (await rig.agent()).call("session_list");
      const input = JSON.stringify({ session_id, hook_event_name: "SessionEnd" }).padStart(bytes);
      const { status } = await world.cli(["hook"], { input });
      return { status, isNoted: new HookFiles(world.home).read("ends", session_id) !== undefined };
    },
    under: [LIMITS.hookEventBytes, { status: 0, isNoted: true }],
    over: [LIMITS.hookEventBytes + 1, { status: 0, isNoted: false }],
  },
];
