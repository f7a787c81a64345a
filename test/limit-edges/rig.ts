import { randomUUID } from "node:crypto";
import { expect, onTestFinished, vi } from "vitest";
import { lazy } from "../../src/core/timing.ts";
import { loadSettings } from "../../src/settings.ts";
import { ageableRequests } from "../support/clock.ts";
import { Team } from "../support/team.ts";
import { ON_SQLITE, World } from "../support/world.ts";

export const KB = 1024;
export const MB = 1024 * KB;
export const OK = { ok: true };
export const INVALID = { code: "validation" };
export const EXHAUSTED = { code: "resource_exhausted" };

export const containing = (text) => expect.stringContaining(text);
export const blocked = (verdict, what) => ({ verdict, blocked: { what: containing(what) } });
export const several = (count, make) => Array.from({ length: count }, (_, index) => make(index));
export const words = (length) => `${"word ".repeat(length / 5 + 1).slice(0, length - 1)}.`;

/** As a tool would answer. */
export async function outcomeOf(work) {
  try {
    await work();
    return OK;
  } catch ({ code, message }) {
    return { code, message };
  }
}

/** Until the test ends. */
export function stopTheClock() {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
}

/** The one stdio server and the one team server of all cases. Each starts when it is first needed. */
export class Rig {
  worlds = [];
  home = lazy(async () => this.world({ SESSIONWELL_MEMORY_MB: "200", SESSIONWELL_DISK_MB: "16" }));
  agent = lazy(async () => (await this.home()).agent());
  team = lazy(() => {
    const world = this.world({ SESSIONWELL_PERSON_DISK_MB: "12" });
    this.ageRequestsBy = ageableRequests(world);
    return Team.start(world);
  });
  /** For cases that leave next to nothing behind. */
  session = lazy(async () => (await this.agent()).start());

  world(env = {}) {
    this.worlds.push(new World({ ...ON_SQLITE, ...env }));
    return this.worlds.at(-1);
  }

  /** Of a home in which nothing is set. */
  defaults() {
    const { env, project } = this.world();
    return loadSettings({}, env, project);
  }

  async run(code, input) {
    return (await this.session()).run(code, input);
  }

  async call(tool, input) {
    return (await this.session()).call(tool, input);
  }

  /** It is stopped when the test ends. */
  async newSession(agent, input) {
    const session = await (agent ?? (await this.agent())).start(input);
    onTestFinished(() => session.call("session_stop"));
    return session;
  }

  /** Someone new on the team server. */
  async person(workspaceCount = 1) {
    const team = await this.team();
    const workspaces = [];
    while (workspaces.length < workspaceCount) workspaces.push(await team.workspace(randomUUID()));
    const name = `user-${randomUUID().slice(0, 8)}`;
    const token = await team.token(name, workspaces);
    const people = team.db.selectFrom("people").select("person_id");
    const { person_id: personId } = await people.where("name", "=", name).executeTakeFirst();
    return { team, name, token, personId, workspaceId: workspaces[0], connect: () => team.agent(token) };
  }

  async dispose() {
    for (const world of this.worlds) await world.dispose();
  }
}
