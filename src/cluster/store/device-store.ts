import { messageOf } from "../../core/errors.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { MB } from "../../core/text.ts";
import type { Database } from "../../infra/db/schema.ts";
import type { LocalSessions } from "../../runtime/local/local-sessions.ts";
import type { Fence, Host, SharedFolders } from "../seams.ts";
import { Collector } from "./collector.ts";
import { deviceSnapshots } from "./device-snapshots.ts";
import { moveHomeSnapshots } from "./home-snapshots.ts";
import { SharedBlobs } from "./shared-blobs.ts";
import { SharedRecords } from "./shared-records.ts";
import { SharedTrees } from "./shared-trees.ts";
import { Workshop } from "./workshop.ts";

const COLLECT_EVERY_MS = 60_000;

/** The shared store, as a device uses it. A home has one at a time. */
export class DeviceStore {
  readonly folders: SharedFolders;
  private readonly shared: SharedBlobs;
  private readonly workshop: Workshop;
  private collection: NodeJS.Timeout | undefined;

  constructor(
    private readonly settings: Settings,
    db: Database,
  ) {
    this.shared = new SharedBlobs(settings, db);
    this.workshop = new Workshop(this.shared, settings.home);
    this.folders = new SharedTrees(this.workshop);
  }

  snapshots(sessions: LocalSessions, fenceOf: (sessionId: string) => Fence): Host["snapshots"] {
    const records = new SharedRecords(this.shared.db, this.settings.snapshotsMb * MB);
    return deviceSnapshots(this.workshop, records, sessions, fenceOf);
  }

  /** Before any other use. */
  async start(log: (message: string) => void): Promise<void> {
    await this.shared.open();
    await this.workshop.removeLeftovers();
    await moveHomeSnapshots(this.workshop, this.settings.home, log);
    const collector = new Collector(this.shared);
    let lastFault = "";
    const collect = async () => {
      const fault = await collector.collectDue().then(() => "", messageOf);
      if (fault && fault !== lastFault && this.collection) log(`Old blobs were not reclaimed: ${fault}`);
      lastFault = fault;
      this.collection?.refresh();
    };
    this.collection = setTimeout(collect, Math.min(COLLECT_EVERY_MS, this.shared.graceMs)).unref();
  }

  close(): void {
    clearTimeout(this.collection);
    this.collection = undefined;
    this.shared.close();
  }
}
