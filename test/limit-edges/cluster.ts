import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { expect, onTestFinished, vi } from "vitest";
import { LIMITS } from "../../scripts/limits.mjs";
import { CLUSTER_FORMAT } from "../../src/cluster/format.ts";
import { Wire } from "../../src/cluster/wire/connection.ts";
import { pieceBytes } from "../../src/cluster/wire/protocol.ts";
import { CallLost } from "../../src/cluster/wire/remote-host.ts";
import { serveHost } from "../../src/cluster/wire/serve-host.ts";
import { framed, unframed } from "../../src/cluster/wire/values.ts";
import { Bucket } from "../../src/infra/blobs/bucket.ts";
import { scratchFolder } from "../support/folders.ts";
import { listening } from "../support/services.ts";
import { across, server } from "../support/wires.ts";
import {
  accountWith,
  admitted,
  DISK,
  frontEnd,
  HALF_THE_MEMORY,
  lastInFlight,
  lastOfBurst,
  over,
} from "./people.ts";
import { containing, MB, OK, stopTheClock } from "./rig.ts";
import { capturedEntries } from "./snapshots.ts";

const inCluster = (hibernated) => ({ isCluster: true, hibernatedBytes: async () => hibernated });

/** Whether a device takes the first piece of the last of these calls, while the others are arriving. */
async function lastOfArguments(sizes) {
  let [hear, answer] = [];
  const wire = {
    connected: async () => ({ publish: (_, data) => answer(unframed(data)[0]) }),
    check: async () => {},
    listen(_, listener) {
      hear = listener;
      return () => {};
    },
  };
  onTestFinished((await serveHost(wire, "device", {})).stop);
  let reply = {};
  for (const [id, bytes] of sizes.entries()) {
    const request = {
      format: CLUSTER_FORMAT,
      id: `${id}`,
      cancelled: false,
      step: "send",
      method: "run",
      offset: 0,
      bytes,
    };
    reply = await new Promise((resolve) => {
      answer = resolve;
      hear({ reply: "inbox", data: framed(request, Buffer.from("x")) });
    });
  }
  return { waits: reply.offset === 0 };
}

/** A stand-in for NATS drops two connections, `ms` apart, and then works. */
async function connectionAfterOutage(ms) {
  let [now, dials] = [0, 0];
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const port = await listening(
    createServer((socket) => {
      if (++dials === 2) now = ms;
      if (dials <= 2) return socket.destroy();
      socket.on("error", () => {}).write('INFO {"version":"2.10.0","max_payload":1048576}\r\n');
      socket.on("data", (bytes) => bytes.includes("PING") && socket.write("PONG\r\n"));
    }),
  );
  const wire = new Wire({ urls: [`nats://127.0.0.1:${port}`] }, "test");
  onTestFinished(() => wire.close());
  return wire.connected().then(
    () => OK,
    ({ message }) => ({ message }),
  );
}

/** The outcomes of a call that meets a real NATS frozen for `ms`, and of one after the thaw. */
async function callsAroundFreeze(ms) {
  const nats = await server();
  stopTheClock();
  const remote = await across({ urls: [nats.url] }, { run: async () => 1 });
  // As a front end does.
  const call = () => remote.run().catch((error) => (error instanceof CallLost ? call() : error.message));
  await call();
  const thaw = nats.freeze();
  const during = call();
  await vi.advanceTimersByTimeAsync(ms);
  thaw();
  vi.setTimerTickMode("interval");
  return [await during, await call()];
}

/** A stand-in for S3 answers after so many silences. Each ends at once, as if its socket's timer had run out. */
async function objectAfterSilences(count) {
  const [silences, sent] = [[], []];
  const note = ({ request }) => sent.push(request);
  subscribe("http.client.request.start", note);
  const port = await listening(
    createHttpServer((_, response) => {
      if (silences.length === count) return response.end("whole");
      const { socket } = sent.at(-1);
      silences.push(socket.timeout);
      socket.emit("timeout");
    }),
  );
  for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
  const env = {
    HOME: scratchFolder(),
    AWS_ENDPOINT_URL: `http://127.0.0.1:${port}`,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_EC2_METADATA_DISABLED: "true",
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    unsubscribe("http.client.request.start", note);
  });
  const bucket = await Bucket.open({ bucket: "test", prefix: "" });
  onTestFinished(() => bucket.close());
  return { text: await bucket.get("key").then(String, ({ message }) => message), silences };
}

export const IN_A_CLUSTER = [
  {
    name: "calls in a minute, beside a front end where they are used up",
    probe(count, rig) {
      stopTheClock();
      lastOfBurst(frontEnd(rig), LIMITS.personCallsPerMinute);
      return lastOfBurst(frontEnd(rig), count);
    },
    under: [LIMITS.personCallsPerMinute, OK],
    over: [LIMITS.personCallsPerMinute + 1, over("CALLS_PER_MINUTE")],
  },
  {
    name: "calls in flight, beside a front end that is full",
    probe: (count, rig) =>
      lastInFlight(frontEnd(rig), LIMITS.personCalls + 1).then(() => lastInFlight(frontEnd(rig), count)),
    under: [LIMITS.personCalls, OK],
    over: [LIMITS.personCalls + 1, over("CALLS_AT_ONCE")],
  },
  {
    name: "bytes of memory over a cluster",
    probe: (bytes, rig) =>
      admitted(accountWith(rig, [{ memoryBytes: MB }, { memoryBytes: bytes - MB }], inCluster(0)), {
        wakes: true,
      }),
    under: [HALF_THE_MEMORY - 1, OK],
    over: [HALF_THE_MEMORY, over("MEMORY_MB")],
  },
  {
    name: "bytes of disk over a cluster, most of them hibernated",
    probe: (bytes, rig) =>
      admitted(accountWith(rig, [{ diskBytes: MB }], inCluster(bytes - MB)), { bytes: 0 }),
    under: [DISK, OK],
    over: [DISK + 1, over("DISK_MB")],
  },
  {
    name: "files and folders in a backup",
    probe: (count) => capturedEntries(count - 2, (capture, folder) => capture.addFolder(folder)),
    under: [LIMITS.savedEntries, { entries: LIMITS.savedEntries }],
    over: [LIMITS.savedEntries + 1, { message: `${LIMITS.savedEntries} files and folders` }],
  },
  {
    name: "silences of S3",
    probe: objectAfterSilences,
    under: [
      LIMITS.s3Attempts - 1,
      { text: "whole", silences: Array(LIMITS.s3Attempts - 1).fill(LIMITS.s3SilenceMs) },
    ],
    over: [
      LIMITS.s3Attempts,
      { text: containing("does not answer"), silences: Array(LIMITS.s3Attempts).fill(LIMITS.s3SilenceMs) },
    ],
  },
  {
    name: "NATS's max_payload, which holds a piece and 512 bytes more",
    probe: (max_payload) => ({ piece: pieceBytes({ info: { max_payload } }) }),
    under: [LIMITS.natsPieceBytes + 511, { piece: LIMITS.natsPieceBytes - 1 }],
    over: [LIMITS.natsPieceBytes + 513, { piece: LIMITS.natsPieceBytes }],
  },
  {
    name: "bytes of large arguments on a device",
    probe: (bytes) => lastOfArguments([64 * MB, bytes - 64 * MB]),
    under: [LIMITS.heldArgumentBytes, { waits: false }],
    over: [LIMITS.heldArgumentBytes + 1, { waits: true }],
  },
  {
    name: "bytes of arguments that pass a full device",
    probe: (bytes) => lastOfArguments([LIMITS.heldArgumentBytes, bytes]),
    under: [LIMITS.largeArgumentBytes - 1, { waits: false }],
    over: [LIMITS.largeArgumentBytes, { waits: true }],
  },
  {
    name: "ms of a restart of NATS",
    probe: connectionAfterOutage,
    under: [LIMITS.natsRestartMs, OK],
    over: [LIMITS.natsRestartMs + 1, { message: containing("is not available") }],
  },
  {
    name: "ms of a frozen NATS",
    requires: ["cluster"],
    probe: callsAroundFreeze,
    under: [6900, [1, 1]],
    over: [7100, [expect.stringMatching(/^NATS at 127.0.0.1:\d+ is not available/), 1]],
  },
];
