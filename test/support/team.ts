import { afterAll, beforeAll, beforeEach } from "vitest";
import { openDatabase } from "../../src/infra/db/records/home-database.ts";
import { Directory } from "../../src/team/access/directory.ts";
import { Tokens } from "../../src/team/access/tokens.ts";
import { Agent } from "./agent.ts";
import { has, needs } from "./programs.ts";
import { ServerProcess } from "./server-process.ts";
import { World } from "./world.ts";

/** A real `sessionwell serve` in a world, which ends it. Workspaces and tokens are made in this process, to save starts. */
export class Team extends ServerProcess {
  static async start(world, env = {}) {
    const team = new Team(world, env);
    await team.serve();
    team.db = await openDatabase({
      home: env.SESSIONWELL_HOME ?? world.home,
      databaseUrl: { ...world.env, ...env }.SESSIONWELL_DATABASE_URL,
    });
    world.endings.push(
      () => team.stop("SIGKILL"),
      () => team.db.destroy(),
    );
    return team;
  }

  /** Again after `stop`, on the same port. */
  async serve() {
    const port = this.url ? new URL(this.url).port : "0";
    this.url = await this.launch(["serve", "--port", port], "url");
  }

  async workspace(name, parentId) {
    return (await new Directory(this.db).createWorkspace(name, parentId)).workspace_id;
  }

  /** `options` are `readOnly` and `expiresAt`. */
  async token(user, workspaces, options = {}) {
    return (await new Tokens(this.db).create({ user, workspaces, ...options })).token;
  }

  async agent(token, options = {}) {
    const agent = await Agent.overHttp(this.url, token, options);
    this.world.agents.push(agent);
    return agent;
  }

  async member(user, workspaces, options = {}) {
    return this.agent(await this.token(user, workspaces, options), options);
  }
}

/** One team server for a whole file or suite. Read the fields inside a test. */
export function sharedTeam(env = {}, { withProject = false } = {}) {
  const shared = {};
  beforeAll(async () => {
    shared.world = new World(env);
    shared.team = await Team.start(
      shared.world,
      withProject ? { SESSIONWELL_PROJECT: shared.world.project } : {},
    );
  });
  afterAll(() => shared.world.dispose());
  return shared;
}

/** A `beforeAll` for a file whose team server runs code, which it does only under bubblewrap. Elsewhere the file's tests skip. */
export function beforeAllWithCode(setUp) {
  beforeAll(async () => {
    if (has("bubblewrap")) await setUp();
  });
  beforeEach((context) => needs(context, "bubblewrap"));
}
