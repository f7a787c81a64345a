import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { isRoot, ordinaryUid } from "./ordinary-user.ts";
import { postgresFolder, succeeds } from "./programs.ts";

/** Listens on loopback for one test, and gives the port. */
export async function listening(server, host = "127.0.0.1", port = 0) {
  await once(server.listen(port, host), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

export async function freePort() {
  const server = createServer();
  const port = await listening(server);
  await once(server.close(), "close");
  return port;
}

/** A real PostgreSQL for one test, where the user `analyst` needs the password. */
export async function startPostgres(password, sql) {
  const folder = mkdtempSync(join(tmpdir(), "sw-test-pg-"));
  const [data, passwordFile] = [join(folder, "data"), join(folder, "password")];
  writeFileSync(passwordFile, password);
  chmodSync(passwordFile, 0o644);
  // It refuses to run as root.
  const options = { cwd: folder, env: {}, ...(isRoot && { uid: ordinaryUid, gid: ordinaryUid }) };
  if (isRoot) chownSync(folder, ordinaryUid, ordinaryUid);
  const program = (name) => join(postgresFolder, name);
  const init = ["-N", "-U", "analyst", "-A", "scram-sha-256", "--pwfile", passwordFile, data];
  execFileSync(program("initdb"), init, options);
  execFileSync(program("postgres"), ["--single", "-F", "-D", data, "postgres"], {
    ...options,
    input: sql,
    stdio: "pipe",
  });
  const port = await freePort();
  const serve = ["-F", "-D", data, "-h", "127.0.0.1", "-k", "", "-p", port];
  const server = spawn(program("postgres"), serve, { ...options, stdio: "ignore" });
  onTestFinished(async () => {
    server.kill("SIGINT");
    await once(server, "close");
    rmSync(folder, { recursive: true });
  });
  await expect.poll(() => succeeds(program("pg_isready"), "-h", "127.0.0.1", "-p", port)).toBe(true);
  return port;
}
