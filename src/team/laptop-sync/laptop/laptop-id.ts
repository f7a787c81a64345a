import { linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Damaged, parseChecked, withChecksum } from "../../../core/damage.ts";
import { writeDurably } from "../../../core/durable.ts";
import { unless } from "../../../core/errors.ts";
import { newToken } from "../../../core/ids.ts";
import { fromLaptop } from "../wire.ts";

/** The id tells this home from the person's others, whatever the machine is called today. */
export async function laptopIdIn(home: string): Promise<string> {
  const path = join(home, "laptop-v1");
  // A checked copy is kept, since an id with one altered letter is still an id, and the server would list every
  // session twice.
  const copyPath = `${path}.copy`;
  const read = (from: string) => unless(["ENOENT"], () => readFileSync(from, "utf8").trim());
  const written = read(path);
  if (written === undefined) {
    // Deleting the file is how a person asks for a new id.
    rmSync(copyPath, { force: true });
    const draft = `${path}.${process.pid}`;
    writeFileSync(draft, `${newToken()}\n`, { mode: 0o600, flush: true });
    // When two reporters start together, both get the first one's id.
    unless(["EEXIST"], () => linkSync(draft, path));
    rmSync(draft);
    return laptopIdIn(home);
  }
  const copy = parseChecked<{ laptop_id?: string }>(read(copyPath) ?? "")?.laptop_id;
  const laptop_id = copy ?? written;
  if (!fromLaptop.safeParse({ laptop_id }).success)
    throw new Damaged(`${path} is damaged.`, "Delete it. The server then takes this machine for a new one.");
  if (copy === undefined) await writeDurably(copyPath, withChecksum({ laptop_id }));
  if (written !== laptop_id) {
    console.error(`sessionwell: ${path} was damaged, and has been written again from its checked copy.`);
    await writeDurably(path, `${laptop_id}\n`);
  }
  return laptop_id;
}
