import { awakeMs } from "../../core/awake.ts";
import { attempt } from "../../core/errors.ts";
import { MB } from "../../core/text.ts";

const BUSY_FROM_RUNS = 50;
// A collection takes about 20 ms, which a request would have to wait for.
const WORTH_COLLECTING = 2 * MB;
const BETWEEN_COLLECTIONS_MS = 10_000;

/** Keeps a supervisor's memory small, since every live session has one. */
export class Footprint {
  private runs = 0;
  private hasRunSince = false;
  private collectedHeap = 0;
  private nextCollectionAt = 0;

  constructor(private readonly saveCodeCache: () => void) {}

  noteRun(): void {
    this.hasRunSince = true;
    if (++this.runs !== BUSY_FROM_RUNS) return;
    // A cache that was written under other flags would be refused at every start.
    this.saveCodeCache();
    keepHeapSmall();
  }

  /** The session has been left alone, and has its checkpoint. */
  noteSettled(): void {
    if (!this.hasRunSince || awakeMs() < this.nextCollectionAt) return;
    this.hasRunSince = false;
    // The cache then holds all that a start, a run and a checkpoint need.
    this.saveCodeCache();
    if (process.memoryUsage().heapTotal < this.collectedHeap + WORTH_COLLECTING) return;
    this.nextCollectionAt = awakeMs() + BETWEEN_COLLECTIONS_MS;
    attempt(() =>
      giveMemoryBack(() => {
        this.collectedHeap = process.memoryUsage().heapTotal;
      }),
    );
  }
}

/** On Node 20, only the inspector's collection returns freed pages to the system. A session in the process opens no port. */
function giveMemoryBack(onDone: () => void): void {
  const session = new (process.getBuiltinModule("node:inspector").Session)();
  session.connect();
  session.post("HeapProfiler.collectGarbage", () => {
    // V8 still uses the session when this returns.
    setImmediate(() => session.disconnect());
    onDone();
  });
}

/**
 * Under load V8 lets a heap grow to several times what it holds. With these flags and `--v8-pool-size=1`, a supervisor
 * takes 17 MB after 2,000 runs, and without them 23 MB. They are set late, since Node's own modules load without
 * their code cache once any such flag is set.
 */
function keepHeapSmall(): void {
  process
    .getBuiltinModule("node:v8")
    .setFlagsFromString("--semi-space-growth-factor=1 --heap-growing-percent=50");
}
