import { parentPort } from "node:worker_threads";
import { type ReadReply, type ReadRequest, SegmentReader } from "./reader.ts";

// A message costs as much as reading a small transcript, so replies are gathered for this long.
const GATHER_MS = 15;

const reader = new SegmentReader();
parentPort?.on("message", (requests: ReadRequest[]) => {
  const replies: ReadReply[] = [];
  let sentAt = performance.now();
  for (const request of requests) {
    replies.push(reader.read(request));
    if (request !== requests.at(-1) && performance.now() - sentAt < GATHER_MS) continue;
    parentPort?.postMessage(replies.splice(0));
    sentAt = performance.now();
  }
});
