import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { expect, onTestFinished, vi } from "vitest";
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
import { containing, KB, MB, OK, stopTheClock } from "./rig.ts";
import { capturedEntries } from "./snapshots.ts";

const EACH = "| calls a minute, calls in flight | **on each front end by itself**";
const HELD = "128 MB of large arguments (1 MB or more each) at once";
const TWO_FRONT_ENDS = ["fleet.test.ts", "a person's limits hold over two front ends"];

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
    says: EACH,
    probe(count, rig) {
      stopTheClock();
      lastOfBurst(frontEnd(rig), 12_000);
      return lastOfBurst(frontEnd(rig), count);
    },
    under: [12_000, OK],
    over: [12_001, over("CALLS_PER_MINUTE")],
  },
  {
    name: "calls in flight, beside a front end that is full",
    says: EACH,
    probe: (count, rig) => lastInFlight(frontEnd(rig), 129).then(() => lastInFlight(frontEnd(rig), count)),
    under: [128, OK],
    over: [129, over("CALLS_AT_ONCE")],
  },
  {
    name: "live sessions over a cluster",
    says: "| live sessions | over the cluster",
    under: [...TWO_FRONT_ENDS, "[await here.start(), await there.start()]"],
    over: [...TWO_FRONT_ENDS, '"session_start")).error).toContain("2 live sessions")'],
  },
  {
    name: "bytes of memory over a cluster",
    says: "| memory | over the cluster",
    probe: (bytes, rig) =>
      admitted(accountWith(rig, [{ memoryBytes: MB }, { memoryBytes: bytes - MB }], inCluster(0)), {
        wakes: true,
      }),
    under: [HALF_THE_MEMORY - 1, OK],
    over: [HALF_THE_MEMORY, over("MEMORY_MB")],
  },
  {
    name: "bytes of disk over a cluster, most of them hibernated",
    says: "| disk | the same for sessions on a device",
    probe: (bytes, rig) =>
      admitted(accountWith(rig, [{ diskBytes: MB }], inCluster(bytes - MB)), { bytes: 0 }),
    under: [DISK, OK],
    over: [DISK + 1, over("DISK_MB")],
  },
  {
    name: "files and folders in a checkpoint",
    says: "A checkpoint holds up to 500,000 files and folders",
    probe: (count) => capturedEntries(count - 2, (capture, folder) => capture.addFolder(folder)),
    under: [500_000, { entries: 500_000 }],
    over: [500_001, { message: "500000 files and folders" }],
  },
  {
    name: "silences of S3",
    says: "given up after three silences of 2.5 s",
    probe: objectAfterSilences,
    under: [2, { text: "whole", silences: [2500, 2500] }],
    over: [3, { text: containing("does not answer"), silences: [2500, 2500, 2500] }],
  },
  {
    name: "NATS's max_payload, which holds a piece and 512 bytes more",
    says: "pieces of 512 KB, or less where its `max_payload` is less",
    probe: (max_payload) => ({ piece: pieceBytes({ info: { max_payload } }) }),
    under: [512 * KB + 511, { piece: 512 * KB - 1 }],
    over: [512 * KB + 513, { piece: 512 * KB }],
  },
  {
    name: "bytes of large arguments on a device",
    says: HELD,
    probe: (bytes) => lastOfArguments([64 * MB, bytes - 64 * MB]),
    under: [128 * MB, { waits: false }],
    over: [128 * MB + 1, { waits: true }],
  },
  {
    name: "bytes of arguments that pass a full device",
    says: HELD,
    probe: (bytes) => lastOfArguments([128 * MB, bytes]),
    under: [MB - 1, { waits: false }],
    over: [MB, { waits: true }],
  },
  {
    name: "ms of a restart of NATS",
    says: "A restart of NATS within 3 s is ridden out",
    probe: connectionAfterOutage,
    under: [3000, OK],
    over: [3001, { message: containing("is not available") }],
  },
  {
    name: "ms of a frozen NATS",
    says: "on a NATS that has frozen after about 7 s",
    requires: ["cluster"],
    probe: callsAroundFreeze,
    under: [6900, [1, 1]],
    over: [7100, [expect.stringMatching(/^NATS at 127.0.0.1:\d+ is not available/), 1]],
  },
];
