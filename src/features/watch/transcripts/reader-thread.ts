import { parentPort } from "node:worker_threads";
import { type ReadRequest, StretchReader } from "./reader.ts";

const reader = new StretchReader();
parentPort?.on("message", (request: ReadRequest) => parentPort?.postMessage(reader.read(request)));
