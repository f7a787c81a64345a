import { freePorts, isListening, Service } from "./programs.mjs";

const PASSWORD = "narwhal-Horn-2846";

/** A real nats-server on loopback. `args` replace its user and password. */
export async function startNats(args = ["--user", "team", "--pass", PASSWORD]) {
  const [port] = await freePorts(1);
  const nats = new Service("nats-server", ["-a", "127.0.0.1", "-p", port, ...args], { env: {} }, () =>
    isListening(port),
  );
  return Object.assign(await nats.resume(), { port, url: `nats://team:${PASSWORD}@127.0.0.1:${port}` });
}
