// Runs inside a network namespace: leads loopback ports to sockets, such as the scripted model's, then runs a client.
// Use: node loopback-only.mjs '{"PORT": "SOCKET"}' PROGRAM ARG...
// The socket under "in" leads the other way, to the port that a connection's first five characters give.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { networkInterfaces } from "node:os";
import { pipeline } from "node:stream";

const [sockets, program, ...args] = process.argv.slice(2);

const addresses = Object.values(networkInterfaces()).flat();
if (addresses.some(({ internal }) => !internal))
  throw new Error("A client may have no network but loopback.");

const { in: wayIn, ...waysOut } = JSON.parse(sockets);
if (wayIn) {
  const server = createServer((outside) =>
    outside.once("readable", () =>
      pipeline(outside, connect(Number(outside.read(5)), "127.0.0.1"), outside, () => {}),
    ),
  );
  await once(server.listen(wayIn), "listening");
}
for (const [port, socket] of Object.entries(waysOut)) {
  const server = createServer((client) => pipeline(client, connect(socket), client, () => {}));
  await once(server.listen(Number(port), "127.0.0.1"), "listening");
}
spawn(program, args, { stdio: "inherit" }).on("exit", (status) => process.exit(status ?? 1));
