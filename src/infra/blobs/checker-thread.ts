import { join } from "node:path";
import { workerData } from "node:worker_threads";
import { type Checks, matchesChecksum } from "./checksums.ts";

const { folder, checksums, isWhole, largestBytes }: Checks = workerData;
const room = Buffer.allocUnsafe(largestBytes + 1);
for (const [place, [hash, checksum]] of checksums.entries())
  if (matchesChecksum(join(folder, hash), checksum, room)) Atomics.store(isWhole, place, 1);
