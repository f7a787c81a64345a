import { realpathSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { attempt } from "../../core/errors.ts";
import { isWithin } from "../../core/paths.ts";
import type { SessionRecord } from "../../device/device.ts";
import type { SessionFolder } from "../files/session-folder.ts";
import type { Granted } from "../grants/session-grants.ts";
import { BACK_ENDS } from "../sandbox/back-ends/registry.ts";
import type { FindSecrets } from "../sandbox/launch/launch-plan.ts";
import { type Rule, rulesWith, type Secrets } from "../sandbox/policy/policy.ts";
import { SecretSearch, stampOf } from "../sandbox/policy/secret-search.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { compare, type Held, remount, stampsOf } from "./secret-mending.ts";

const MOST_NAMED = 3;

/** Keeps the project's secrets closed in a sandbox that is running while the person changes the project. */
export class SecretGuard {
  readonly search: SecretSearch;
  private held: Held | undefined;
  private noted: Secrets | undefined;
  private readonly told = new Set<string>();

  constructor(
    private readonly session: SessionRecord,
    private readonly folder: SessionFolder,
    private readonly hasChildren: () => boolean,
  ) {
    const privateFolders = [...session.privateFolders, folder.home];
    const setting = {
      ...session,
      privateFolders,
      prefixes: session.interpreter.prefixes,
      copies: folder.gitConfigs,
    };
    this.search = new SecretSearch(setting, BACK_ENDS[session.sandbox]);
  }

  /** Gives what a new sandbox's plan asks for its secrets. */
  async forNewSandbox({ grants, stamp }: Granted): Promise<FindSecrets> {
    this.held = undefined;
    await this.search.refresh(grants.read);
    return (sources) => {
      const secrets = this.search.find(sources);
      if (this.held) return secrets;
      this.search.takeChanged();
      this.held = {
        grantsStamp: stamp,
        secrets,
        closed: stampsOf([...secrets.rules, ...secrets.covered]),
        unreadable: new Set(),
      };
      return secrets;
    };
  }

  /** Before a run of `code`. Mends the sandbox where it can, and otherwise says why it takes a new one. */
  async check(sandbox: Sandbox, code: string): Promise<string | undefined> {
    const { held } = this;
    if (!held || !this.search.isWanted) return undefined;
    await this.search.refresh(sandbox.granted.grants.read);
    const { plan } = sandbox;
    const [secrets, changed] = [this.search.find(), this.search.takeChanged()];
    const isOther = secrets !== held.secrets || sandbox.granted.stamp !== held.grantsStamp;
    if (isOther || (plan.reach && changed.length > 0)) {
      const rules = isOther ? rulesWith(plan.policy.wanted, secrets) : plan.policy.rules;
      const covered = secrets.covered.map(({ path }): Rule => ({ path, access: "hidden_file" }));
      const exposed = plan.reach
        ? compare(held, [...rules, ...covered], changed, plan.reach)
        : await remount(held, rules, secrets, changed, sandbox);
      // The sandbox stays as wrong as it is if its variables cannot be saved, so the next run must find that again.
      if (exposed) {
        held.secrets = { ...secrets };
        return `${this.named([exposed])} had to be closed`;
      }
      sandbox.plan.policy.rules = rules;
    }
    Object.assign(held, { grantsStamp: sandbox.granted.stamp, secrets });
    if (sandbox.refusedNewFile) return `${this.named([sandbox.refusedNewFile])} changed beside a secret file`;
    const needed = held.unreadable.size > 0 ? this.needed(held.unreadable, code) : [];
    return needed.length > 0 ? `${this.named(needed)} changed beside a secret file` : undefined;
  }

  /** What code cannot read although it would expect to. Each path is told once. */
  takeNote(): string | undefined {
    const untold = (paths: string[]) => paths.filter((path) => !this.told.has(path) && this.told.add(path));
    const { secrets, unreadable = [] } = this.held ?? {};
    const closed =
      secrets === this.noted
        ? []
        : untold(secrets?.rules.flatMap(({ path, why }) => (why === "unsearched" ? [path] : [])) ?? []);
    this.noted = secrets;
    if (closed.length > 0)
      return `Closed to code, since the search for secrets could not cover it: ${this.named(closed)}. The person can open a folder with: sessionwell allow read FOLDER`;
    const missed = this.session.hasView
      ? []
      : untold([...unreadable].filter((path) => !path.includes("/.git/")));
    if (missed.length === 0) return undefined;
    return `${this.named(missed)} changed beside a secret file, and cannot be read until the sandbox is replaced, which ends the processes that code has started. Code that names it or $PROJECT gets a new sandbox.`;
  }

  /** A new sandbox ends a dev server, so it waits until something would miss a file. */
  private needed(unreadable: Set<string>, code: string): string[] {
    const { project, hasView } = this.session;
    for (const path of unreadable) if (!stampOf(path)) unreadable.delete(path);
    const paths = [...unreadable];
    if (!project) return paths;
    const namesRealPath =
      code.includes(project) || (hasView ? /SESSION_REAL_PROJECT/ : /\bPROJECT\b/).test(code);
    const isIdle = !hasView && !this.hasChildren();
    return paths.filter((path) => {
      if (!isWithin(path, project)) return true;
      if (path.includes("/.git/")) return (namesRealPath || !hasView) && /\bgit\b/.test(code);
      if (namesRealPath || isIdle) return true;
      if (!hasView) return code.includes(basename(path));
      const inView = join(this.folder.workdir, relative(project, path));
      // The view's repository borrows its objects from the real one.
      return basename(path) === ".git" || attempt(() => realpathSync.native(inView)) === path;
    });
  }

  private named(paths: string[]): string {
    const { project } = this.session;
    const names = paths
      .slice(0, MOST_NAMED)
      .map((path) => (project && isWithin(path, project) ? relative(project, path) : path));
    return names.join(", ") + (paths.length > MOST_NAMED ? ` and ${paths.length - MOST_NAMED} more` : "");
  }
}
