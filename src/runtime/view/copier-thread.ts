/** The entry point of the thread that helps to fill a large view. */
import { parentPort, workerData } from "node:worker_threads";
import { attempt } from "../../core/errors.ts";
import { openFolder, withFile } from "./contents.ts";
import type { Batch, Copied, Roots } from "./copier.ts";
import { placeCopy } from "./placing.ts";

const { project, workdir, mostBytes }: Roots = workerData;

parentPort?.on("message", ({ folder, names }: Batch) => {
  const [from, to] = [project, workdir].map((root) => openFolder(root, folder));
  const copy = (name: string) =>
    from &&
    to &&
    withFile(from, name, (fd, source) =>
      source.size <= mostBytes && source.nlink === 1 ? placeCopy(to, name, fd, source) : undefined,
    );
  const copied: Copied = names.map((name) => attempt(() => copy(name)));
  from?.close();
  to?.close();
  parentPort?.postMessage(copied);
});
