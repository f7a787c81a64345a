import { randomUUID } from "node:crypto";
import { onTestFinished } from "vitest";
import { startNats } from "../../scripts/services/nats.mjs";
import { Wire } from "../../src/cluster/wire/connection.ts";
import { remoteHost } from "../../src/cluster/wire/remote-host.ts";
import { serveHost } from "../../src/cluster/wire/serve-host.ts";

/** A real NATS for one test. */
export async function server(args) {
  const nats = await startNats(args);
  onTestFinished(() => nats.stop());
  return nats;
}

export function wireTo(settings, prefix = "sessionwell.test") {
  const wire = new Wire(settings, prefix);
  onTestFinished(() => wire.close());
  return wire;
}

/** `host` as another machine sees it. */
export async function across(settings, host) {
  const id = randomUUID();
  const serving = await serveHost(wireTo(settings), id, host);
  onTestFinished(() => serving.stop());
  return remoteHost(wireTo(settings), id, async () => {});
}
