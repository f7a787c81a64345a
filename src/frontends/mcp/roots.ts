/** Takes the project from the client's roots, for a server whose settings and start folder give none. */

import { fileURLToPath } from "node:url";
import { attempt } from "../../core/errors.ts";
import { trueName } from "../../core/letter-case.ts";
import { canBeProject } from "../../core/settings/places.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { distrustAlso } from "../../core/supplied.ts";
import { counted } from "../../core/text.ts";
import { within } from "../../core/timing.ts";
import type { Exchange } from "./exchanges.ts";

const WAIT_MS = 3000; // @limit rootsWaitMs
const MOST_RETRIES = 1;

export class Roots {
  private folders: string[] = [];
  /** The question about the present roots, where the client tells of each change. */
  private asking: Promise<unknown> | undefined;
  private firstAskedAt: number | undefined;
  private retries = 0;
  private hasAnswered = false;

  constructor(private readonly settings: Settings) {}

  /** Call this when the client says that its roots have changed. */
  forget(): void {
    this.asking = undefined;
  }

  /** Brings the project up to date. A call that `needsProject` takes it as it is at that moment. */
  async follow(exchange: Exchange, needsProject: boolean): Promise<void> {
    if (!exchange.capabilities.roots) return;
    if (exchange.callsAgain) {
      this.firstAskedAt ??= performance.now();
      // A client that cannot answer loses the whole call, so it is not asked for ever.
      const isFirst = !this.hasAnswered && performance.now() - this.firstAskedAt < WAIT_MS;
      const isWorthAsking = needsProject && (this.hasAnswered || isFirst || this.retries++ < MOST_RETRIES);
      if (isFirst || isWorthAsking) this.adopt(await exchange.ask({ method: "roots/list" }));
      return;
    }
    if (!this.asking) {
      // An answer that comes after the wait still serves the later calls.
      const answered = exchange.ask({ method: "roots/list" }).then((answer) => {
        if (this.asking === asking && !this.adopt(answer)) this.forget();
      });
      const asking = within(WAIT_MS, answered);
      this.asking = asking;
    }
    await this.asking;
  }

  /** Says which folder was taken, where there was a choice. */
  get note(): string | undefined {
    const others = this.folders.length - 1;
    if (others < 1) return undefined;
    return `The project is the client's first folder, and code cannot see its ${counted(others, "other")}. The person can name another with SESSIONWELL_PROJECT in the server's settings.`;
  }

  private adopt(answer: unknown): boolean {
    const roots: unknown = Object(answer).roots;
    if (!Array.isArray(roots)) return false;
    const paths = roots.flatMap((root) => attempt(() => trueName(fileURLToPath(root.uri))) ?? []);
    this.folders = [...new Set(paths)].filter((path) => canBeProject(path, this.settings));
    // A folder's programs stay untrusted after the client has closed it.
    for (const folder of this.folders) distrustAlso(folder, this.settings.userHome);
    this.settings.project = this.folders[0] ?? null;
    this.hasAnswered = true;
    return true;
  }
}
