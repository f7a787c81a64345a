/** Confines code on macOS, with a profile for `sandbox-exec`. */

import { isWithin } from "../../../core/paths.ts";
import { SECRET_PATH_PATTERNS } from "../../../infra/secrets/secret-files.ts";
import { type Access, isVisible, type Policy, ruleFinder } from "../policy/policy.ts";
import { allPromisesBut, type BackEnd, failureOf, type Launch } from "./back-end.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";

export const seatbelt: BackEnd = {
  title: "Seatbelt",
  system: { platform: "darwin", title: "macOS" },
  isTested: false,
  enforces: allPromisesBut("hidden_host", "descendants", "processes"),
  hasOwnFileSystem: false,
  hasOwnNetwork: false,
  hasOwnProcesses: false,
  wrapperStays: false,
  cleansUpOnSigterm: false,
  teamWeakness: "only Seatbelt, which limits neither its memory nor its processes",

  async probe() {
    const problem = await failureOf(SANDBOX_EXEC, ["-p", "(version 1)(allow default)", "/usr/bin/true"]);
    const remedy =
      "Seatbelt cannot start inside another sandbox. Run the MCP server outside the client's own.";
    return problem === undefined ? {} : { obstacle: { problem, remedy } };
  },

  launch: (policy, { gpu, ports }) => ({
    wrapper: [SANDBOX_EXEC, ...seatbeltArguments(policy, gpu, ports)],
    canListen: true,
    // The rule that opens the network opens Unix sockets too.
    gaps: policy.network ? ["unix_sockets"] : [],
    reach: seatbeltReach(policy),
  }),
};

const BASE = [
  "(version 1)",
  "(deny default)",
  // Apple's own list of what any process needs in order to start.
  '(import "system.sb")',
  "(allow process-fork process-exec sysctl-read file-read-metadata)",
  "(allow signal process-info* (target same-sandbox))",
  // multiprocessing's locks and shared memory.
  "(allow ipc-posix-sem ipc-posix-shm)",
];

const METAL = [
  "(allow iokit-open iokit-get-properties)",
  '(allow mach-lookup (global-name "com.apple.MTLCompilerService"))',
];

const OPERATIONS: Record<Access, string> = {
  read: "allow file-read* file-map-executable",
  write: "allow file-read* file-map-executable file-write* network-bind network-outbound",
  hidden_folder: "deny file-read-data file-write*",
  hidden_file: "deny file-read-data file-write*",
};

const { secrets: SECRETS, harmless: HARMLESS } = SECRET_PATH_PATTERNS;
const IN_PACKAGE = "/(node_modules|site-packages)/";

/** Secrets are denied by the pattern of their names, so those that come later are closed too, and take no rule each. */
function byPattern({ rules, wanted, searched }: Policy) {
  const [secret, spared] = [new RegExp(SECRETS.join("|")), new RegExp(`${HARMLESS}|${IN_PACKAGE}`)];
  const isSearched = (path: string) => searched.some((root) => root !== path && isWithin(path, root));
  // A secret that the person has granted, and the session's own folders where the home is in the project.
  const granted = wanted.filter((rule) => isVisible(rule) && secret.test(rule.path));
  const reopened = rules.filter(
    (rule) => isVisible(rule) && rules.some((over) => !isVisible(over) && isWithin(rule.path, over.path)),
  );
  const except = [...granted, ...reopened].map(({ path }) => path).filter(isSearched);
  const denies = (path: string) =>
    isSearched(path) &&
    secret.test(path) &&
    !spared.test(path) &&
    !except.some((open) => isWithin(path, open));
  return {
    except,
    denies,
    rules: rules.filter(({ path, access }) => access !== "hidden_file" || !denies(path)),
  };
}

export function seatbeltReach(policy: Policy): NonNullable<Launch["reach"]> {
  const { rules, denies } = byPattern(policy);
  const ruleOver = ruleFinder(rules);
  // A folder with a secret's name is open, and a new sandbox would treat such a file no differently.
  return () => (path) => (denies(path) ? undefined : isVisible(ruleOver(path)) ? "open" : "closed");
}

/** Paths go in as parameters, so that no folder's name is ever read as part of the profile. */
export function seatbeltArguments(policy: Policy, hasGpu = false, ports: number[] = []): string[] {
  const { rules, except } = byPattern(policy);
  const paths: string[] = [];
  const below = (path: string) => `(subpath (param "PATH${paths.push(path) - 1}"))`;
  const not = (filter: string) => `(require-not ${filter})`;
  const matching = (pattern: string) => `(regex #"${pattern}")`;
  const secrets = () => [
    `(require-any ${policy.searched.map(below).join(" ")})`,
    `(require-any ${SECRETS.map(matching).join(" ")})`,
    ...[matching(HARMLESS), matching(IN_PACKAGE), "(vnode-type DIRECTORY)", ...except.map(below)].map(not),
  ];
  const profile = [
    ...BASE,
    ...(policy.network ? ["(allow network* system-socket mach-lookup)"] : []),
    ...ports.map((port) => `(allow network-bind network-inbound (local tcp "localhost:${port}"))`),
    ...(hasGpu ? METAL : []),
    // The last rule that matches decides, as in the policy.
    ...rules.map(({ path, access }) => `(${OPERATIONS[access]} ${below(path)})`),
    ...(policy.searched.length > 0
      ? [`(${OPERATIONS.hidden_file} (require-all ${secrets().join(" ")}))`]
      : []),
  ];
  return [...paths.flatMap((path, index) => ["-D", `PATH${index}=${path}`]), "-p", profile.join("\n")];
}
