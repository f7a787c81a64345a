import { expect, test } from "vitest";
import { bubblewrapRemedy } from "./availability.ts";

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
])("the remedy for %j on %j", ([problem, signs, remedy]) => {
  const host = { appArmorRestrictsNamespaces: false, inContainer: false, ...signs };
  expect(bubblewrapRemedy(problem, host)).toMatch(remedy);
});
