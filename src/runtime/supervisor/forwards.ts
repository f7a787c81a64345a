import { errnoOf, Refusal } from "../../core/errors.ts";
import { confines } from "../../core/settings/settings.ts";
import type { SessionRecord } from "../../device/device.ts";
import { processTable } from "../../infra/processes/processes.ts";
import type { SessionGrants } from "../grants/session-grants.ts";
import type { Answer, Peer } from "../link/protocol.ts";
import { BACK_ENDS } from "../sandbox/back-ends/registry.ts";
import { NO_PYTHON } from "../sandbox/helpers.ts";
import { isServicePort } from "../sandbox/relay.ts";
import type { Workers } from "./workers.ts";

/** The supervisor's side of `sessionwell forward`. A port is forwarded for as long as that command is connected. */
export class Forwards {
  constructor(
    private readonly session: SessionRecord,
    private readonly grants: SessionGrants,
    private readonly workers: Workers,
    /** Replaces the sandbox between two runs, if it has more than is granted by then. */
    private readonly renewSandbox: () => Promise<void>,
  ) {}

  async begin(port: number, peer: Peer | undefined): Promise<Answer<"forward">> {
    const { sandbox, grants } = this.session;
    const isCutOff = confines(sandbox) && !grants.network;
    const hasOwnLoopback = isCutOff && BACK_ENDS[sandbox].hasOwnNetwork;
    const isGrant = isCutOff && !hasOwnLoopback;
    if (hasOwnLoopback) await this.requireRelayable(port);
    if (isGrant) await this.requireGrantable(port);
    const end = this.grants.forward(port, isGrant);
    void peer?.gone().then(() => {
      end();
      // A server that code has started would otherwise keep the port until the next run.
      const isLeft = this.mayListenOn(port) && !this.grants.now().ports.includes(port);
      if (isLeft && processTable.hasListenerOn(port)) this.renewSandbox().catch(console.error);
    });
    return { hasOwnLoopback, isGrant };
  }

  private mayListenOn(port: number): boolean {
    return this.workers.sandbox?.granted.ports.includes(port) ?? false;
  }

  private async requireRelayable(port: number): Promise<void> {
    if (!(await this.workers.open()).wayIntoNetwork)
      throw new Refusal(
        "dependency_missing",
        `No port can be forwarded: ${NO_PYTHON}.`,
        "Install Python 3.9 or later.",
      );
    if (!isServicePort(this.grants.now().grants.net, port)) return;
    throw new Refusal(
      "conflict",
      `In this session, port ${port} leads to a granted service, so no server of its own can listen there.`,
      "Give the server another port, and forward that.",
    );
  }

  private async requireGrantable(port: number): Promise<void> {
    const { title } = BACK_ENDS[this.session.sandbox];
    if (!(await this.workers.open()).plan.canListen) {
      throw new Refusal(
        "dependency_missing",
        `${title} cannot open one port alone on this machine, since its broker does not work here.`,
        "Run `sessionwell doctor`, which says how to get bubblewrap.",
      );
    }
    const obstacle = this.mayListenOn(port) ? undefined : await obstacleTo(port);
    if (!obstacle) return;
    throw new Refusal(
      "conflict",
      `Port ${port} is ${obstacle === "EADDRINUSE" ? "in use" : "not open to you"} on this machine, and under ${title} the session's server needs that very port.`,
      "Give the server another port, and forward that.",
    );
  }
}

function obstacleTo(port: number): Promise<string | undefined> {
  const trial = process.getBuiltinModule("node:net").createServer((socket) => socket.destroy());
  return new Promise((resolve) => {
    trial.on("error", (error) => resolve(errnoOf(error) ?? "failed"));
    trial.listen(port, "127.0.0.1", () => trial.close(() => resolve(undefined)));
  });
}
