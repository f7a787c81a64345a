import { closeSync, openSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { DISK_FULL, unless } from "../../core/errors.ts";
import { lockCurrentFolder } from "../../infra/files/socket-lock.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { PID_FILE, SessionFolder } from "../files/session-folder.ts";
import { releaseAt } from "../link/releases.ts";
import type { Extension, SessionControls } from "./extension.ts";
import { Footprint } from "./footprint.ts";
import { Service } from "./service.ts";
import { Supervisor } from "./supervisor.ts";

export interface Start {
  path: string;
  runtime: string;
  version: string;
  /** Writes V8's code cache, if this process had to start without one. */
  saveCache(): void;
}

/** Makes this process the supervisor of the session at `path`, unless another process is. */
export async function superviseSession(
  { path, runtime, version, saveCache }: Start,
  extend: (session: SessionControls) => Extension,
): Promise<void> {
  const folder = new SessionFolder(path);
  const record = folder.readRecord();
  if (!record) return;
  process.chdir(path);
  const server = createServer();
  if (!(await lockCurrentFolder(server))) process.exit(0);
  unless(DISK_FULL, () =>
    writeFileSync(PID_FILE, `${process.pid} ${processTable.stat(process.pid)?.startTime ?? ""}`),
  );
  const supervisor = new Supervisor(record, folder, runtime, extend);
  const service = new Service(supervisor, folder, releaseAt(runtime, version), new Footprint(saveCache));
  server.on("connection", (socket) => service.accept(socket));
  // The server that started us waits for this. Descriptor 1 is refilled so that no file gets it.
  closeSync(1);
  openSync("/dev/null", "w");
}
