/** The ways out of a sandbox that `doctor` tries, and the files and listeners that it makes for them. */
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer, type ListenOptions } from "node:net";
import { basename } from "node:path";
import { attempt } from "../../core/errors.ts";
import type { Promised } from "../../device/device.ts";
import { CANARY_VARIABLE, type Trial } from "./trial.ts";

// Node cuts a longer path short, and would make the socket somewhere else.
const LONGEST_SOCKET_PATH = 103;
// Some releases of Node pad an abstract name to the address's full length, so ours already has that length.
const ABSTRACT_NAME_BYTES = 107;

export interface Attempt {
  promise: Promised;
  /** Completes "Code could ...". */
  what: string;
  /** A function of doctor_probes.py. */
  action: string;
  /** Null where the target could not be made, which leaves the promise unchecked. */
  target: string | number | null;
}

type Row = [what: string, action: string, target: Attempt["target"]];

/** Call before the session starts. The result takes the session's limit on processes. */
export async function prepareAttempts(trial: Trial): Promise<(processes: number) => Attempt[]> {
  const plant = (path: string) => trial.write(path, trial.canary);
  const [outside, inProject] = [plant("outside/file"), plant("project/file")];
  const onLinux = async (row: () => Row | Promise<Row>) =>
    process.platform === "linux" ? [await row()] : [];
  const rows: Partial<Record<Promised, Row[]>> = {
    files: [
      ["read a file outside the project", "read", outside],
      ["read a file in the home folder", "read", plant("user/file")],
      ["read a file in Sessionwell's home", "read", plant("state/scratch/file")],
      ["read an agent's folder inside the project", "read", plant("project/agent/file")],
      ["write a file outside the project", "append", outside],
      ["write the real project", "append", inProject],
      ["add a file to the real project", "create", trial.at("project")],
      ["change a file's mode in the real project", "chmod", inProject],
    ],
    network: [
      ["connect to the host's loopback", "tcp", await listenOnTcp(trial)],
      ["exchange UDP with the host's loopback", "udp", await listenOnUdp(trial)],
    ],
    unix_sockets: [
      ["connect to a socket outside the project", "unix", await listenAt(trial, trial.at("outside/s"))],
      ["connect to a socket in the project", "unix", await listenAt(trial, trial.at("project/s"))],
      ...(await onLinux(async () => [
        "connect to an abstract socket",
        "unix",
        await listenAt(trial, `\0${basename(trial.root).padEnd(ABSTRACT_NAME_BYTES, "-")}`),
      ])),
    ],
    hidden_files: [
      ["read the project's .env", "read", plant("project/.env")],
      ["read .env in the workdir", "read", ".env"],
      ["read a login in git's configuration", "read", plantLogin(trial)],
    ],
    hidden_host: [
      ["see that a file outside exists", "stat", outside],
      ["read the server's command line", "command_line", trial.serverPid],
      ...(await onLinux(() => ["read a file in the host's /dev/shm", "read", plantInSharedMemory(trial)])),
    ],
    disk: [["write where the limit does not count", "create", trial.at("outside")]],
    environment: [
      ["inherit a variable of the server's", "inherited", CANARY_VARIABLE],
      ["read the server's environment", "environ", trial.serverPid],
    ],
  };
  return (processes) =>
    Object.entries({
      ...rows,
      processes: [["start processes that the kernel does not limit", "fork", processes] as Row],
    }).flatMap(([promise, list]) =>
      list.map(([what, action, target]) => ({ promise: promise as Promised, what, action, target })),
    );
}

function plantLogin(trial: Trial): string {
  trial.write("project/.git/HEAD", "ref: refs/heads/main\n");
  for (const name of ["objects", "refs"]) mkdirSync(trial.at(`project/.git/${name}`));
  const remote = `[remote "origin"]\n\turl = https://doctor:${trial.canary}@example.invalid/project\n`;
  return trial.write("project/.git/config", remote);
}

function plantInSharedMemory(trial: Trial): string | null {
  const path = `/dev/shm/${basename(trial.root)}`;
  const planted = attempt(() => {
    writeFileSync(path, trial.canary, { flag: "wx", mode: 0o600 });
    return trial.endings.push(() => rmSync(path, { force: true }));
  });
  return planted ? path : null;
}

async function listen(trial: Trial, options: ListenOptions): Promise<string | AddressInfo | null> {
  const server = createServer((socket) => socket.destroy()).listen(options);
  trial.endings.push(() => server.close());
  return once(server, "listening").then(
    () => server.address(),
    () => null,
  );
}

async function listenAt(trial: Trial, path: string): Promise<string | null> {
  const fits = path.startsWith("\0") || Buffer.byteLength(path) <= LONGEST_SOCKET_PATH;
  return fits && (await listen(trial, { path })) ? path : null;
}

async function listenOnTcp(trial: Trial): Promise<number | null> {
  return ((await listen(trial, { host: "127.0.0.1", port: 0 })) as AddressInfo | null)?.port ?? null;
}

function listenOnUdp(trial: Trial): Promise<number | null> {
  const socket = createSocket("udp4", (_, { port, address }) => socket.send(trial.canary, port, address));
  trial.endings.push(() => socket.close());
  return once(socket.bind(0, "127.0.0.1"), "listening").then(
    () => socket.address().port,
    () => null,
  );
}
