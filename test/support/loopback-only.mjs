// Runs inside a network namespace: leads a loopback port to the scripted model's socket, then runs a client.
// Use: node loopback-only.mjs PORT SOCKET PROGRAM ARG...
import { spawn } from "node:child_process";
import { connect, createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { pipeline } from "node:stream";

const [port, socket, program, ...args] = process.argv.slice(2);

const addresses = Object.values(networkInterfaces()).flat();
if (addresses.some(({ internal }) => !internal))
  throw new Error("A client may have no network but loopback.");

createServer((client) => pipeline(client, connect(socket), client, () => {})).listen(
  Number(port),
  "127.0.0.1",
  () => spawn(program, args, { stdio: "inherit" }).on("exit", (status) => process.exit(status ?? 1)),
);
