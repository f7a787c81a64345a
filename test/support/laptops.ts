import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { firstLineOf } from "../../scripts/services/programs.mjs";
import { shellWithGit } from "./git.ts";
import { Transcript, toolsOf } from "./transcripts.ts";
import { newWorld } from "./world.ts";

/** A new person on a team server, with a client. */
export async function personOn(team, workspace) {
  const workspaceId = workspace ?? (await team.workspace(`space ${randomUUID()}`));
  const user = `user-${randomUUID().slice(0, 8)}`;
  const token = await team.token(user, [workspaceId]);
  return { user, token, workspaceId, ...toolsOf(await team.agent(token)) };
}

/** A machine of its own, from which a real `sessionwell report` runs. */
export class Laptop {
  constructor(team, { token }, name = "laptop") {
    this.world = newWorld({ SESSIONWELL_TOKEN: token });
    this.args = ["report", "--server", team.url, "--name", name, "--json"];
  }

  chat(options) {
    return new Transcript(this.world, options);
  }

  sh(script, cwd) {
    return shellWithGit(this.world, script, cwd);
  }

  async once(...flags) {
    const { stdout, stderr } = await this.world.cli([...this.args, "--once", ...flags]);
    expect(stderr).toBe("");
    return JSON.parse(stdout);
  }

  /** Without waiting for anything. */
  launch(...flags) {
    const child = this.world.spawn([...this.args, ...flags]);
    const ended = once(child, "close");
    child.stderr.resume();
    this.reporter = child;
    this.stop = async (signal = "SIGTERM") => {
      child.kill(signal);
      return (await ended)[0];
    };
    onTestFinished(() => void child.kill("SIGKILL"));
    return firstLineOf(child);
  }

  /** Returns after its first round. */
  async start(...flags) {
    const line = await this.launch(...flags);
    expect(JSON.parse(line)).toMatchObject({ ok: true });
    return this;
  }
}

export function soon(look) {
  return expect.poll(look, { timeout: 20_000, interval: 50 });
}

/** A request as a reporter would make it. */
export async function post(team, { token }, route, body) {
  const response = await fetch(`${team.url}/report/${route}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify({ format: 1, ...body }),
  });
  return { status: response.status, ...(await response.json()) };
}
