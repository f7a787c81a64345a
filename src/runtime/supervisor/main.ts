import { closeSync, openSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { DISK_FULL, unless } from "../../core/errors.ts";
import { lockCurrentFolder } from "../../infra/files/socket-lock.ts";
import { processTable } from "../../infra/processes/processes.ts";
import { PID_FILE, SessionFolder } from "../files/session-folder.ts";
import { releaseAt } from "../link/releases.ts";
import { Service } from "./service.ts";
import { Supervisor } from "./supervisor.ts";

async function main(path: string, runtime: string, version: string): Promise<void> {
  const folder = new SessionFolder(path);
  const record = folder.readRecord();
  if (!record) return;
  process.chdir(path);
  const server = createServer();
  if (!(await lockCurrentFolder(server))) process.exit(0);
  unless(DISK_FULL, () =>
    writeFileSync(PID_FILE, `${process.pid} ${processTable.stat(process.pid)?.startTime ?? ""}`),
  );
  const supervisor = new Supervisor(record, folder, runtime);
  const service = new Service(supervisor, folder, releaseAt(runtime, version));
  server.on("connection", (socket) => service.accept(socket));
  // The server that started us waits for this. Descriptor 1 is refilled so that no file gets it.
  closeSync(1);
  openSync("/dev/null", "w");
}

// A fault in one request must not cost the session its variables.
process.on("uncaughtException", console.error);
const [path = "", runtime = "", version = ""] = process.argv.slice(2);
main(path, runtime, version).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
