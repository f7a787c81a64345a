import { has, succeeds } from "./programs.ts";

export function hasSandbox() {
  if (process.platform === "darwin")
    return succeeds("/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)", "/usr/bin/true");
  return has("bubblewrap") || has("landlock");
}

/** Runs once, before all tests. */
export default function sayIfUnconfined() {
  if (!hasSandbox())
    console.warn(
      "No sandbox works here, so the tests run their code unconfined, and those of the sandboxes skip.",
    );
}
