import { once } from "node:events";
import { firstLineOf } from "../../scripts/services/programs.mjs";

/** A command of a world that stays up, and says so in one line of JSON. It can be started again once it has ended. */
export class ServerProcess {
  constructor(world, env) {
    Object.assign(this, { world, env, log: "" });
  }

  /** Gives the named field of that line. */
  async launch(args, field) {
    this.server = this.world.spawn([...args, "--json"], this.env);
    this.ended = once(this.server, "close");
    this.server.stderr.on("data", (bytes) => {
      this.log += bytes;
    });
    const line = await firstLineOf(this.server);
    const value = JSON.parse(line)?.[field];
    if (!value) throw new Error(`${args[0]} did not start: ${line} ${this.log}`);
    return value;
  }

  /** Only its own process. Gives the exit code. */
  async stop(signal = "SIGTERM") {
    this.server.kill(signal);
    return (await this.ended)[0];
  }
}
