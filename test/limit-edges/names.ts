import { LIMITS } from "../../scripts/limits.mjs";
import { loadSettings } from "../../src/settings.ts";
import { containing, INVALID, OK, outcomeOf } from "./rig.ts";

/** An unknown session is looked for only once the arguments have passed. */
const install = (rig, input) =>
  rig.call("install_package", { language: "python3", package: "a", session_id: "unknown", ...input });

const namedBy = (name, make) => ({
  name: `characters of ${name}`,
  probe: async (length, rig) => outcomeOf(async () => make(await rig.person(), "n".repeat(length))),
  under: [LIMITS.teamNameCharacters, OK],
  over: [LIMITS.teamNameCharacters + 1, INVALID],
});

export const ON_NAMES = [
  {
    name: "page_size",
    probe: (page_size, rig) => rig.call("session_files", { page_size }),
    under: [LIMITS.pageSize, OK],
    over: [LIMITS.pageSize + 1, INVALID],
  },
  {
    name: "characters of a package",
    probe: (length, rig) => install(rig, { package: "p".repeat(length) }),
    under: [LIMITS.packageCharacters, { code: "not_found" }],
    over: [LIMITS.packageCharacters + 1, INVALID],
  },
  {
    name: "packages in one install",
    probe: (length, rig) => install(rig, { packages: Array.from({ length }, (_, at) => `p${at}`) }),
    under: [LIMITS.packagesAtOnce, { code: "not_found" }],
    over: [LIMITS.packagesAtOnce + 1, INVALID],
  },
  {
    name: "characters of ask_access",
    probe: (length, rig) => rig.call("execute_code", { code: "1", ask_access: "env ".padEnd(length, "A") }),
    under: [LIMITS.accessCharacters, { code: "permission_denied" }],
    over: [LIMITS.accessCharacters + 1, INVALID],
  },
  {
    name: "characters of a package's version",
    probe: (length, rig) => install(rig, { version: "1".repeat(length) }),
    under: [LIMITS.versionCharacters, { code: "not_found" }],
    over: [LIMITS.versionCharacters + 1, INVALID],
  },
  {
    name: "the setting for the longest run",
    async probe(seconds, rig) {
      const { env, project } = await rig.home();
      return outcomeOf(() => loadSettings({ max_run_seconds: String(seconds) }, env, project));
    },
    under: [LIMITS.settingSeconds, OK],
    over: [LIMITS.settingSeconds + 1, { message: containing(`to ${LIMITS.settingSeconds}`) }],
  },
  {
    name: "bytes of a saved variable",
    probe: (bytes, rig) =>
      rig.world().cli(["allow", "env", "LONG", "--save", "--yes"], { env: { LONG: "v".repeat(bytes) } }),
    under: [LIMITS.savedValueBytes, { status: 0 }],
    over: [LIMITS.savedValueBytes + 1, { status: 1, stderr: containing(`${LIMITS.savedValueBytes} bytes`) }],
  },
  namedBy("a person's name", ({ team, workspaceId }, name) => team.token(name, [workspaceId])),
  namedBy("a workspace's name", ({ team }, name) => team.workspace(name)),
  namedBy("a token's label", ({ team, name, workspaceId }, label) =>
    team.token(name, [workspaceId], { label }),
  ),
];
