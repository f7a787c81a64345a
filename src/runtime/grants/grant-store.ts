import { mkdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { Damaged, parseChecked, withChecksum } from "../../core/damage.ts";
import { syncPath, writeDurably } from "../../core/durable.ts";
import { isNewerFormat, newerFormat, unless } from "../../core/errors.ts";
import { isWithin, namesIn } from "../../core/paths.ts";
import { GRANT_KINDS, type Grant } from "./grants.ts";

const FORMAT = 1;
// A folder can change again, unseen, within one tick of its file system's clock.
const TICK_MS = 2000;

/** One file for each grant, so that two commands at once need no lock and a supervisor needs no database. */
export class GrantStore {
  private readonly folder: string;
  private known: { changedMs: number | undefined; grants: Grant[] } = { changedMs: undefined, grants: [] };

  constructor(home: string) {
    this.folder = join(home, "grants");
  }

  /** Every grant, the oldest first. A call costs one `stat` while nothing changes. */
  all(): Grant[] {
    const changedMs = statSync(this.folder, { throwIfNoEntry: false })?.ctimeMs;
    if (changedMs === undefined) return [];
    if (changedMs === this.known.changedMs) return this.known.grants;
    const isSettled = Date.now() - changedMs > TICK_MS;
    const grants = namesIn(this.folder)
      .filter((name) => name.endsWith(".json"))
      .flatMap((name) => read(join(this.folder, name)) ?? [])
      .sort((a, b) => (a.granted_at < b.granted_at ? -1 : 1));
    this.known = { changedMs: isSettled ? changedMs : undefined, grants };
    return grants;
  }

  /** A grant for a project also covers the projects inside it. */
  forProject(project: string | null): Grant[] {
    return this.all().filter((grant) => !grant.project || (project && isWithin(project, grant.project)));
  }

  async add(grant: Grant): Promise<void> {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    await writeDurably(this.pathOf(grant), withChecksum({ format: FORMAT, ...grant }));
  }

  async remove(grant: Grant): Promise<void> {
    rmSync(this.pathOf(grant), { force: true });
    await syncPath(this.folder);
  }

  private pathOf({ kind, value, project }: Grant): string {
    // node:crypto is loaded late, since a supervisor only reads grants and starts sooner without it.
    const { createHash } = process.getBuiltinModule("node:crypto");
    const hash = createHash("sha256").update(JSON.stringify([value, project]));
    return join(this.folder, `${kind}-${hash.digest("hex").slice(0, 24)}.json`);
  }
}

function read(path: string): Grant | undefined {
  const text = unless(["ENOENT"], () => readFileSync(path, "utf8"));
  if (text === undefined) return undefined;
  const { format, ...grant } =
    parseChecked<Grant & { format: number }>(text) ?? ({} as Grant & { format?: number });
  if (isNewerFormat(format, FORMAT)) throw newerFormat(`The grant ${path}`, format, FORMAT);
  if (GRANT_KINDS.includes(grant.kind) && typeof grant.value === "string" && "project" in grant) return grant;
  throw new Damaged(`The grant ${path} is damaged.`, "Delete that file, and grant it again.");
}

/** The values of the granted variables. A server hands them to a supervisor, which keeps them in memory. */
export type Offer = Record<string, string>;

export function offerFrom(env: NodeJS.ProcessEnv, fromSettings: string[], store: GrantStore): Offer {
  const names = [
    ...fromSettings,
    ...store.all().flatMap(({ kind, value }) => (kind === "env" ? [value] : [])),
  ];
  return Object.fromEntries(names.flatMap((name) => (env[name] === undefined ? [] : [[name, env[name]]])));
}
