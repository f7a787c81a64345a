import { loadSettings } from "../../src/core/settings/settings.ts";
import { containing, INVALID, OK, outcomeOf } from "./rig.ts";

const PACKAGE = "| `install_package`'s `package` and `version` | 300 and 100 characters |";
const NAMES = "| the name of a person or a workspace, a token's label | 255 characters |";

/** An unknown session is looked for only once the arguments have passed. */
const install = (rig, input) =>
  rig.call("install_package", { language: "python3", package: "a", session_id: "unknown", ...input });

const namedBy = (name, make) => ({
  name: `characters of ${name}`,
  says: NAMES,
  probe: async (length, rig) => outcomeOf(async () => make(await rig.person(), "n".repeat(length))),
  under: [255, OK],
  over: [256, INVALID],
});

export const ON_NAMES = [
  {
    name: "page_size",
    says: "| `page_size` | 200 |",
    probe: (page_size, rig) => rig.call("session_files", { page_size }),
    under: [200, OK],
    over: [201, INVALID],
  },
  {
    name: "characters of a package",
    says: PACKAGE,
    probe: (length, rig) => install(rig, { package: "p".repeat(length) }),
    under: [300, { code: "not_found" }],
    over: [301, INVALID],
  },
  {
    name: "characters of a package's version",
    says: PACKAGE,
    probe: (length, rig) => install(rig, { version: "1".repeat(length) }),
    under: [100, { code: "not_found" }],
    over: [101, INVALID],
  },
  {
    name: "the setting for the longest run",
    says: "| `SESSIONWELL_MAX_RUN_SECONDS` | 2,000,000 |",
    async probe(seconds, rig) {
      const { env, project } = await rig.home();
      return outcomeOf(() => loadSettings({ max_run_seconds: String(seconds) }, env, project));
    },
    under: [2_000_000, OK],
    over: [2_000_001, { message: containing("to 2000000") }],
  },
  {
    name: "bytes of a saved variable",
    says: "| a value for `allow env --save` | 100,000 bytes |",
    probe: (bytes, rig) =>
      rig.world().cli(["allow", "env", "LONG", "--save", "--yes"], { env: { LONG: "v".repeat(bytes) } }),
    under: [100_000, { status: 0 }],
    over: [100_001, { status: 1, stderr: containing("100000 bytes") }],
  },
  namedBy("a person's name", ({ team, workspaceId }, name) => team.token(name, [workspaceId])),
  namedBy("a workspace's name", ({ team }, name) => team.workspace(name)),
  namedBy("a token's label", ({ team, name, workspaceId }, label) =>
    team.token(name, [workspaceId], { label }),
  ),
];
