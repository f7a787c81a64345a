import { expect, test } from "vitest";
import type { Policy } from "../policy/policy.ts";
import { bubblewrapArguments, bubblewrapRemedy, ISOLATION, tempInside } from "./bubblewrap.ts";
import { landlockGaps, landlockRules } from "./landlock.ts";

const policy: Policy = {
  rules: [
    { path: "/p", access: "read" },
    { path: "/p/.env", access: "hidden_file" },
    { path: "/p/state", access: "hidden_folder" },
    { path: "/p/state/work", access: "write" },
  ],
  wanted: [],
  links: [{ path: "/bin", target: "usr/bin" }],
  temp: "/t",
  network: false,
  devices: [],
};

test("bubblewrap mounts in the policy's order, and then seals the empty folders", () => {
  expect(bubblewrapArguments(policy).slice(ISOLATION.length).join(" ")).toBe(
    "--proc /proc --dev /dev --bind /t/.shm /dev/shm --bind /t /tmp --ro-bind-try /p /p " +
      "--ro-bind /dev/null /p/.env --tmpfs /p/state --bind /p/state/work /p/state/work --symlink usr/bin /bin " +
      "--remount-ro /p/state --remount-ro /dev --remount-ro / --chdir /t",
  );
  expect(bubblewrapArguments({ ...policy, network: true })).toContain("--share-net");
});

test("the temp folder stands in for /tmp unless that is granted", () => {
  const granting = (path) => tempInside({ ...policy, rules: [{ path, access: "read" }] });
  expect(["/tmp/project", "/tmp", "/"].map(granting)).toEqual(["/tmp", "/t", "/t"]);
});

test("Landlock allows the siblings of what is hidden", () => {
  const rules = landlockRules(policy, () => [".env", "src", "state"]);
  expect(rules.filter(({ path }) => !/^\/(dev|proc|sys|etc)/.test(path))).toEqual([
    { path: "/p", access: "list" },
    { path: "/p/src", access: "read" },
    { path: "/p/state/work", access: "write" },
  ]);
});

test.for([
  [{ abi: 1, filter: true, broker: true }, []],
  [{ abi: 8, filter: true, broker: false }, ["files", "unix_sockets"]],
  [{ abi: 9, filter: true, broker: false }, ["files"]],
  [{ abi: 9, filter: false, broker: false }, ["files", "network"]],
])("what Landlock misses with %j", ([support, more]) => {
  expect(landlockGaps(support).map(({ promise }) => promise)).toEqual(more);
});

const NO_NAMESPACE = "bwrap: No permissions to create new namespace";

test.for([
  ["bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", {}, /^Ubuntu 24.04.*apparmor_parser/],
  ["bwrap: setting up uid map: Permission denied", {}, /^Ubuntu 24.04/],
  [NO_NAMESPACE, { appArmorRestrictsNamespaces: true }, /^Ubuntu 24.04/],
  [NO_NAMESPACE, { appArmorRestrictsNamespaces: true, inContainer: true }, /^Docker.*seccomp=unconfined/],
  [
    "bwrap: Can't mount proc on /newroot/proc: Operation not permitted",
    {},
    /^Docker.*systempaths=unconfined/,
  ],
  [NO_NAMESPACE, {}, /^Allow user namespaces/],
])("bubblewrap's remedy for %j on %j", ([problem, signs, remedy]) => {
  const host = { appArmorRestrictsNamespaces: false, inContainer: false, ...signs };
  expect(bubblewrapRemedy(problem, host)).toMatch(remedy);
});
