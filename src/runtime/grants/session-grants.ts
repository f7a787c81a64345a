import { statSync } from "node:fs";
import { dirname } from "node:path";
import { attempt, unless } from "../../core/errors.ts";
import { trueName } from "../../core/letter-case.ts";
import { canonical, isFolder } from "../../core/paths.ts";
import type { Grants, SessionRecord } from "../../device/device.ts";
import type { Offer } from "./grant-store.ts";
import { GrantStore } from "./grant-store.ts";
import type { GrantKind } from "./grants.ts";
import { makeGrantedFolder } from "./new-folders.ts";

/** All that a sandbox is opened to. */
export interface Granted {
  grants: Grants;
  /** Other names of the granted paths, through links. */
  aliases: string[];
  values: Offer;
  /** The forwarded ports, where code has to be let listen on them. */
  ports: number[];
  /** Of each granted path that exists. */
  inodes: Record<string, number>;
  /** A text that changes whenever a new sandbox would be opened to something else. */
  stamp: string;
}

/** The same grants, where code can only read what it could write, and reaches no network. */
export function sealed(grants: Grants): Grants {
  const read = [...new Set([...grants.read, ...grants.write])];
  return { ...grants, read, write: [], network: false, net: [] };
}

/** A session's own grants together with those of `sessionwell allow`, as they are at this moment. */
export class SessionGrants {
  private readonly store: GrantStore;
  private offered: Offer = {};
  private readonly forwards = new Set<{ port: number; isGrant: boolean }>();
  private latest: Granted | undefined;

  constructor(
    private readonly session: SessionRecord,
    home: string,
  ) {
    this.store = new GrantStore(home);
  }

  offer(values: Offer): void {
    this.offered = { ...this.offered, ...values };
    this.latest = undefined;
  }

  get isForwarded(): boolean {
    return this.forwards.size > 0;
  }

  /** Gives the function that ends it. `isGrant` says that code could not listen on the port otherwise. */
  forward(port: number, isGrant: boolean): () => void {
    const one = { port, isGrant };
    this.forwards.add(one);
    this.latest = undefined;
    return () => {
      this.forwards.delete(one);
      this.latest = undefined;
    };
  }

  /** A run asks when it arrives and when it starts. Where nothing comes between the two, one reading serves both. */
  now(): Granted {
    if (!this.latest)
      process.nextTick(() => {
        this.latest = undefined;
      });
    this.latest ??= this.read();
    return this.latest;
  }

  private read(): Granted {
    const { grants: own, project } = this.session;
    const lasting = this.store.forProject(project);
    const joined = (kind: Exclude<GrantKind, "gpu">) => [
      ...new Set([...own[kind], ...lasting.filter((grant) => grant.kind === kind).map(({ value }) => value)]),
    ];
    // Code that may write above a granted path could swap it for a link to anywhere.
    const isUnmoved = (path: string) => path === project || canonical(path) === path;
    const given: Grants = {
      read: joined("read").filter(isUnmoved),
      write: joined("write").filter(isUnmoved),
      network: own.network,
      net: joined("net"),
      env: joined("env"),
      gpu: own.gpu || lasting.some(({ kind }) => kind === "gpu"),
    };
    const grants = this.session.sealedCopyOf ? sealed(given) : given;
    const aliases = lasting.flatMap(({ alias, value }) =>
      alias && trueName(alias) === value ? [alias] : [],
    );
    const values = Object.fromEntries(
      grants.env.flatMap((name) => {
        const saved = lasting.findLast((grant) => grant.value === name && grant.saved !== undefined)?.saved;
        const value = saved ?? this.offered[name];
        return typeof value === "string" ? [[name, value]] : [];
      }),
    );
    // A mount keeps showing a file that an editor or a download has replaced.
    const inodes: Granted["inodes"] = {};
    for (const path of [...grants.read, ...grants.write]) {
      const isMade = () =>
        grants.write.includes(path) && lasting.some((one) => one.makesFolder && one.value === path);
      const inode = inodeOf(path) ?? (isMade() ? madeAgain(path) : undefined);
      if (inode !== undefined) inodes[path] = inode;
    }
    const ports = [
      ...new Set([...this.forwards].flatMap(({ port, isGrant }) => (isGrant ? [port] : []))),
    ].sort();
    const stamp = JSON.stringify([grants, aliases, values, inodes, ports]);
    return { grants, aliases, values, ports, inodes, stamp };
  }
}

function inodeOf(path: string): number | undefined {
  return unless(["EACCES", "ENOTDIR", "ELOOP"], () => statSync(path, { throwIfNoEntry: false })?.ino);
}

/** A build's folder is often removed whole. A missing parent is a project or a drive that has gone. */
function madeAgain(path: string): number | undefined {
  if (isFolder(dirname(path))) attempt(() => makeGrantedFolder(path));
  return inodeOf(path);
}
