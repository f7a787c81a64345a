import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { ListObjectsV2Command } from "@aws-sdk/client-s3";
import { onTestFinished, vi } from "vitest";
import { newClusterSettings } from "../../scripts/services/all.mjs";
import { DeviceStore } from "../../src/cluster/store/device-store.ts";
import { FrontStore } from "../../src/cluster/store/front-store.ts";
import { deferred } from "../../src/core/timing.ts";
import { openDatabase } from "../../src/infra/db/records/home-database.ts";
import { loadSettings } from "../../src/settings.ts";

/** Passes requests on to S3, counts those for blobs, and can hold one back. */
export class S3Proxy {
  counts = { GET: 0, PUT: 0, DELETE: 0 };

  static async start(port, create = createServer) {
    const proxy = new S3Proxy();
    proxy.server = create((incoming, outgoing) => proxy.pass(port, incoming, outgoing));
    await once(proxy.server.listen(0, "127.0.0.1"), "listening");
    proxy.port = proxy.server.address().port;
    onTestFinished(() => proxy.server.close().closeAllConnections());
    return proxy;
  }

  async pass(port, incoming, outgoing) {
    const { method, url: path, headers } = incoming;
    this.headers = headers;
    const body = Buffer.concat(await incoming.toArray());
    const isBlob = path.includes("/blobs/");
    if (isBlob) this.counts[method]++;
    const gate = isBlob && this.gate?.method === method && this.gate;
    if (gate) {
      this.gate = undefined;
      gate.reached.resolve();
      await gate.opened.promise;
    }
    const onward = request({ host: "127.0.0.1", port, method, path, headers }, (reply) => {
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
      if (gate) gate.passed.resolve();
    });
    onward.on("error", () => outgoing.destroy()).end(body);
  }

  holdNext(method) {
    const gate = { method, reached: deferred(), opened: deferred(), passed: deferred() };
    this.gate = gate;
    return { reached: gate.reached.promise, open: () => gate.opened.resolve() ?? gate.passed.promise };
  }

  async counting(work) {
    this.counts = { GET: 0, PUT: 0, DELETE: 0 };
    await work();
    return { ...this.counts };
  }
}

/** A cluster's store in this process, with no NATS and no sessions. */
export class Stores {
  static async open(services, env = {}) {
    const root = mkdtempSync(join(tmpdir(), "sw-test-store-"));
    const stores = Object.assign(new Stores(), { root, s3: services.s3, opened: [] });
    stores.proxy = await S3Proxy.start(services.s3.port);
    stores.env = { ...newClusterSettings(services.addresses), HOME: root, ...env };
    // The SDK reads the process's own environment.
    for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
    const aws = {
      ...services.s3.env,
      AWS_ENDPOINT_URL: `http://127.0.0.1:${stores.proxy.port}`,
      AWS_CONFIG_FILE: join(root, "aws-config"),
      AWS_SHARED_CREDENTIALS_FILE: join(root, "aws-credentials"),
    };
    for (const [name, value] of Object.entries(aws)) vi.stubEnv(name, value);
    stores.db = await openDatabase(stores.settings("front"));
    onTestFinished(async () => {
      vi.unstubAllEnvs();
      for (const store of stores.opened) store.close();
      await stores.db.destroy();
      rmSync(root, { recursive: true, force: true });
    });
    return stores;
  }

  settings(name, env = {}) {
    const home = join(this.root, name);
    mkdirSync(home, { recursive: true });
    const own = { SESSIONWELL_HOME: home, CLAUDE_CONFIG_DIR: join(this.root, "claude") };
    return loadSettings({}, { ...this.env, ...own, ...env }, this.root);
  }

  device(name, env) {
    return this.keep(new DeviceStore(this.settings(name, env), this.db));
  }

  front(env, db = this.db) {
    return this.keep(new FrontStore(this.settings("front", env), db, {}));
  }

  keep(store) {
    this.opened.push(store);
    return store;
  }

  /** Writes the files into the folder of that name. */
  folder(name, files = {}) {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.root, name, path)), { recursive: true });
      writeFileSync(join(this.root, name, path), content);
    }
    return join(this.root, name);
  }

  /** Gives the pages. */
  async save(device, holder, folder, steps = {}) {
    let saved = [];
    await device.backups.save(holder, folder, {
      includes: () => true,
      whileReading: (read) => read([]),
      ...steps,
      async commit(tx, pages) {
        await steps.commit?.(tx);
        saved = pages;
      },
    });
    return saved;
  }

  release(device, holder) {
    return this.db.transaction().execute((tx) => device.backups.release(tx, holder));
  }

  /** As if every grace period so far had run out. */
  async age() {
    const inOrder = this.db.selectFrom("blobs").select("hash").orderBy("hash").forNoKeyUpdate();
    await this.db.updateTable("blobs").set({ touched_ms: 0 }).where("hash", "in", inOrder).execute();
  }

  async collect(env) {
    return (await this.front(env).snapshots.collectGarbage()).freedBytes;
  }

  async objects() {
    const Prefix = `${this.settings("front").cluster.s3.prefix}blobs/`;
    const listed = await this.s3.client.send(new ListObjectsV2Command({ Bucket: this.s3.bucket, Prefix }));
    return listed.Contents ?? [];
  }
}
