import { availableParallelism, freemem, loadavg, totalmem } from "node:os";
import { build } from "../../core/build.ts";
import { asRefusal } from "../../core/errors.ts";
import { freeBytes } from "../../core/file-systems.ts";
import { MB } from "../../core/text.ts";
import type { Device } from "../../device/device.ts";
import type { Language } from "../../workers/languages.ts";
import { CLUSTER_FORMAT, type DeviceStatus } from "../format.ts";
import { NotOwner } from "../wire/outcome.ts";

const LEAST_FREE_MEMORY_MB = 128;
const LEAST_FREE_DISK_MB = 256;

/** What the device has to offer, and whether it takes one more session. */
export class Capacity {
  isDraining = false;
  isOffNats = false;
  private languages: Language[] = [];
  private codeRefusal: string | null = null;

  constructor(
    private readonly local: Device,
    private readonly device: { name: string; home: string; mostSessions: number },
  ) {}

  /** Finds the languages and tries the sandbox, which is too slow to do at each renewal of the lease. */
  async survey(): Promise<void> {
    this.languages = await this.local.languages();
    this.codeRefusal = await this.local.requireRunsCode().then(
      () => null,
      (error: unknown) => asRefusal(error).message,
    );
  }

  status(liveSessions: number): DeviceStatus {
    // In a container, its memory limit counts.
    const memory = Math.min(totalmem(), process.constrainedMemory() || totalmem());
    return {
      format: CLUSTER_FORMAT,
      version: build.version,
      languages: this.languages,
      refusal: this.isOffNats ? "It cannot reach NATS." : this.codeRefusal,
      cores: availableParallelism(),
      load: loadavg()[0] ?? 0,
      liveSessions,
      mostSessions: this.device.mostSessions,
      memoryMb: Math.floor(memory / MB),
      freeMemoryMb: Math.floor(Math.min(freemem(), memory) / MB),
      freeDiskMb: Math.floor(freeBytes(this.device.home) / MB),
    };
  }

  require(liveSessions: number): void {
    const { mostSessions, freeMemoryMb, freeDiskMb } = this.status(liveSessions);
    const lack =
      (this.isDraining && "is draining") ||
      (liveSessions >= mostSessions && `has its ${mostSessions} live sessions`) ||
      (freeMemoryMb < LEAST_FREE_MEMORY_MB && "is short of memory") ||
      (freeDiskMb < LEAST_FREE_DISK_MB && "is short of disk");
    if (lack) throw new NotOwner(`The device ${this.device.name} ${lack}.`);
  }
}
