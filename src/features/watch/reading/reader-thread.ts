import { parentPort } from "node:worker_threads";
import { type ReadRequest, SegmentReader } from "./reader.ts";

const reader = new SegmentReader();
parentPort?.on("message", (request: ReadRequest) => parentPort?.postMessage(reader.read(request)));
