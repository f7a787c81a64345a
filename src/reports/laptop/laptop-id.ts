import { linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Refusal, unless } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { fromLaptop } from "../wire.ts";

/** Tells this home from the person's others, whatever the machine is called today. */
export function laptopIdIn(home: string): string {
  const path = join(home, "laptop-v1");
  const laptop_id = unless(["ENOENT"], () => readFileSync(path, "utf8").trim());
  if (laptop_id === undefined) {
    const draft = `${path}.${process.pid}`;
    writeFileSync(draft, `${newToken()}\n`, { mode: 0o600, flush: true });
    // Of two reporters that start together, both get the first one's.
    unless(["EEXIST"], () => linkSync(draft, path));
    rmSync(draft);
    return laptopIdIn(home);
  }
  if (fromLaptop.safeParse({ laptop_id }).success) return laptop_id;
  throw new Refusal(
    "internal",
    `${path} is damaged.`,
    "Delete it. The server then takes this machine for a new one.",
  );
}
