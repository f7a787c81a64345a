import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dirtyFiles } from "../../src/runtime/git/dirty-files.ts";
import { Chat } from "../support/chats.ts";
import { scratchFolder } from "../support/folders.ts";
import { EXHAUSTED, INVALID, MB, OK, several, words } from "./rig.ts";

const RULES = "| rules, inherited ones included | 200, of 4,000 characters each |";
const DIRTY = "| dirty files that are compared at a resume | 5,000; by content up to 4 MB each |";

const handOff = async (rig, input) => new Chat(await rig.agent()).handOff(input);

export const ON_HANDOFFS = [
  {
    name: "characters of a handoff's prompt",
    says: "| `handoff_prompt` | 32,000 characters |",
    async probe(length, rig) {
      const handoff = await handOff(rig, { handoff_prompt: words(length) });
      return handoff.ok ? new Chat(await rig.agent()).resume(handoff) : handoff;
    },
    under: [32_000, { handoff_prompt: words(32_000) }],
    over: [32_001, INVALID],
  },
  {
    name: "characters of a handoff's title",
    says: "| `summary_title` | 200 characters |",
    probe: (length, rig) => handOff(rig, { summary_title: words(length) }),
    under: [200, OK],
    over: [201, INVALID],
  },
  {
    name: "rules, of which one is new",
    says: RULES,
    async probe(count, rig) {
      const heir = new Chat(await rig.agent());
      await heir.resume(await handOff(rig, { rules: several(count - 1, (at) => `Rule ${at}.`) }));
      return heir.handOff({ rules: ["One more."] });
    },
    under: [200, OK],
    over: [201, { ...EXHAUSTED, error: "A workflow holds at most 200 rules, and this makes 201." }],
  },
  {
    name: "characters of a rule",
    says: RULES,
    probe: (length, rig) => handOff(rig, { rules: [words(length)] }),
    under: [4000, OK],
    over: [4001, INVALID],
  },
  {
    name: "dirty files",
    says: DIRTY,
    async probe(count) {
      const folder = scratchFolder();
      writeFileSync(join(folder, "file"), "");
      const { dirty, dirtyCount } = await dirtyFiles(folder, Array(count).fill("? file"));
      return [dirty.length, dirtyCount];
    },
    under: [5000, [5000, 5000]],
    over: [5001, [5000, 5001]],
  },
  {
    name: "bytes of a dirty file that is only touched",
    says: DIRTY,
    async probe(bytes) {
      const folder = scratchFolder();
      const fingerprint = async () => (await dirtyFiles(folder, ["? file"])).dirty[0].fingerprint;
      writeFileSync(join(folder, "file"), Buffer.alloc(bytes));
      const before = await fingerprint();
      utimesSync(join(folder, "file"), 1, 1);
      return { isChanged: before !== (await fingerprint()) };
    },
    under: [4 * MB, { isChanged: false }],
    over: [4 * MB + 1, { isChanged: true }],
  },
];
