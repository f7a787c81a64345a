// Runs inside a network namespace: leads loopback ports to sockets, such as the scripted model's, then runs a client.
// Use: node loopback-only.mjs '{"PORT": "SOCKET"}' PROGRAM ARG...
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { pipeline } from "node:stream";

const [sockets, program, ...args] = process.argv.slice(2);

const addresses = Object.values(networkInterfaces()).flat();
if (addresses.some(({ internal }) => !internal))
  throw new Error("A client may have no network but loopback.");

for (const [port, socket] of Object.entries(JSON.parse(sockets))) {
  const server = createServer((client) => pipeline(client, connect(socket), client, () => {}));
  await once(server.listen(Number(port), "127.0.0.1"), "listening");
}
spawn(program, args, { stdio: "inherit" }).on("exit", (status) => process.exit(status ?? 1));
