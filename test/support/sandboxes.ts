import { has } from "./programs.ts";

export function hasSandbox() {
  if (process.platform === "darwin") return has("seatbelt");
  return has("bubblewrap") || has("landlock");
}

/** Runs once, before all tests. */
export default function sayIfUnconfined() {
  if (!hasSandbox())
    console.warn(
      "No sandbox works here, so the tests run their code unconfined, and those of the sandboxes skip.",
    );
}
