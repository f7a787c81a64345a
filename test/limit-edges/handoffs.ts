import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../../scripts/limits.mjs";
import { choosePrompts } from "../../src/features/handoffs/chosen-prompts.ts";
import { dirtyFiles } from "../../src/runtime/git/dirty-files.ts";
import { Chat } from "../support/chats.ts";
import { scratchFolder } from "../support/folders.ts";
import { Transcript, watchedWorld } from "../support/transcripts.ts";
import { newWorld } from "../support/world.ts";
import { EXHAUSTED, INVALID, OK, several, words } from "./rig.ts";

const handOff = async (rig, input) => new Chat(await rig.agent()).handOff(input);

async function mentionAfter({ days = 0.1, newer = 0 }) {
  const world = newWorld();
  const [cwd, at] = [world.project, Date.now() - days * 86_400_000];
  const { id, path } = new Transcript(world, { cwd, at }).user("Count.").apiError("Overloaded");
  utimesSync(path, at / 1000, at / 1000);
  several(newer, () => new Transcript(world, { cwd }).user("Tidy up.").reply("Done."));
  const input = JSON.stringify({
    session_id: "new",
    hook_event_name: "SessionStart",
    source: "startup",
    cwd,
  });
  return { isMentioned: (await world.cli(["hook"], { input })).stdout.includes(id) };
}

export const ON_HANDOFFS = [
  {
    name: "characters of a handoff's prompt",
    async probe(length, rig) {
      const handoff = await handOff(rig, { handoff_prompt: words(length) });
      return handoff.ok ? new Chat(await rig.agent()).resume(handoff) : handoff;
    },
    under: [LIMITS.handoffPromptCharacters, { handoff_prompt: words(LIMITS.handoffPromptCharacters) }],
    over: [LIMITS.handoffPromptCharacters + 1, INVALID],
  },
  {
    name: "characters of a handoff's title",
    probe: (length, rig) => handOff(rig, { summary_title: words(length) }),
    under: [LIMITS.handoffTitleCharacters, OK],
    over: [LIMITS.handoffTitleCharacters + 1, INVALID],
  },
  {
    name: "rules, of which one is new",
    async probe(count, rig) {
      const heir = new Chat(await rig.agent());
      await heir.resume(await handOff(rig, { rules: several(count - 1, (at) => `Rule ${at}.`) }));
      return heir.handOff({ rules: ["One more."] });
    },
    under: [LIMITS.rules, OK],
    over: [
      LIMITS.rules + 1,
      {
        ...EXHAUSTED,
        error: `A workflow holds at most ${LIMITS.rules} rules, and this makes ${LIMITS.rules + 1}.`,
      },
    ],
  },
  {
    name: "characters of a rule",
    probe: (length, rig) => handOff(rig, { rules: [words(length)] }),
    under: [LIMITS.ruleCharacters, OK],
    over: [LIMITS.ruleCharacters + 1, INVALID],
  },
  {
    name: "characters of quoted prompts",
    probe: (length) => choosePrompts([{ text: "x".repeat(length - "Prompt 1:\n> \n\n".length) }]),
    under: [LIMITS.quotedPromptCharacters, { shortened: 0 }],
    over: [LIMITS.quotedPromptCharacters + 1, { shortened: 1 }],
  },
  {
    name: "ended chats that are offered",
    async probe(count) {
      const { world, agent, chat } = await watchedWorld();
      several(count, () => chat({ cwd: world.project }).user("Count.").apiError("Overloaded"));
      return [(await new Chat(agent).resume()).chats.length];
    },
    under: [LIMITS.offeredChats, [LIMITS.offeredChats]],
    over: [LIMITS.offeredChats + 1, [LIMITS.offeredChats]],
  },
  {
    name: "newer chats after one that was cut off",
    probe: (newer) => mentionAfter({ newer }),
    under: [LIMITS.cutOffMentionChats - 1, { isMentioned: true }],
    over: [LIMITS.cutOffMentionChats, { isMentioned: false }],
  },
  {
    name: "days since a chat was cut off",
    probe: (days) => mentionAfter({ days }),
    under: [LIMITS.cutOffMentionDays - 0.1, { isMentioned: true }],
    over: [LIMITS.cutOffMentionDays + 0.1, { isMentioned: false }],
  },
  {
    name: "dirty files",
    async probe(count) {
      const folder = scratchFolder();
      writeFileSync(join(folder, "file"), "");
      const { dirty, dirtyCount } = await dirtyFiles(folder, Array(count).fill("? file"));
      return [dirty.length, dirtyCount];
    },
    under: [LIMITS.dirtyFiles, [LIMITS.dirtyFiles, LIMITS.dirtyFiles]],
    over: [LIMITS.dirtyFiles + 1, [LIMITS.dirtyFiles, LIMITS.dirtyFiles + 1]],
  },
  {
    name: "bytes of a dirty file that is only touched",
    async probe(bytes) {
      const folder = scratchFolder();
      const fingerprint = async () => (await dirtyFiles(folder, ["? file"])).dirty[0].fingerprint;
      writeFileSync(join(folder, "file"), Buffer.alloc(bytes));
      const before = await fingerprint();
      utimesSync(join(folder, "file"), 1, 1);
      return { isChanged: before !== (await fingerprint()) };
    },
    under: [LIMITS.hashedFileBytes, { isChanged: false }],
    over: [LIMITS.hashedFileBytes + 1, { isChanged: true }],
  },
];
