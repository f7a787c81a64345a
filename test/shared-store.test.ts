import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  chmodSync,
  linkSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { newDatabase } from "../scripts/services/postgres.mjs";
import { KB, MB } from "../src/core/text.ts";
import { openDatabase } from "../src/infra/db/records/home-database.ts";
import { sharedServices } from "./support/cluster.ts";
import { needs } from "./support/programs.ts";
import { S3Proxy, Stores } from "./support/shared-store.ts";

const services = sharedServices();
const BRIEF_GRACE = { SESSIONWELL_GC_GRACE_SECONDS: "1" };
let stores = new Stores();

beforeEach(async (context) => {
  needs(context, "cluster");
  stores = await Stores.open(services);
});

/** On a device that has nothing in its cache. */
async function restored(pages, path, device = stores.device(randomUUID())) {
  const destination = join(stores.root, randomUUID());
  await device.backups.restore(pages, destination);
  return path ? readFileSync(join(destination, path)) : destination;
}

const refusalOf = (promise) =>
  promise.then(
    () => "no refusal",
    ({ message, remedy }) => `${message} ${remedy}`,
  );
const overwrite = (Key, Body) =>
  services.s3.client.send(new PutObjectCommand({ Bucket: services.s3.bucket, Key, Body }));

describe("folders", () => {
  test("send only a checkpoint's new pieces, and write no copy of them to the cache", async () => {
    const here = stores.device("here");
    const piece = () => `pieces/00000000-${randomBytes(32).toString("hex")}`;
    const pieces = Object.fromEntries([1, 2, 3].map(() => [piece(), randomBytes(512 * KB)]));
    const folder = stores.folder("f", { ...pieces, "pieces/.sessionwell-lent": randomBytes(MB) });
    const save = () => stores.save(here, "a", folder, { includes: () => true });
    expect(await stores.proxy.counting(save)).toMatchObject({ PUT: 4 });
    const added = piece();
    stores.folder("f", { [added]: randomBytes(512 * KB) });
    expect(await stores.proxy.counting(save)).toMatchObject({ PUT: 2 });
    expect(statSync(join(folder, added)).nlink).toBe(2);
  });

  test("come back whole on another device, and only what is lacking crosses the network", async () => {
    const [here, there, big] = [stores.device("here"), stores.device("there"), randomBytes(2 * MB)];
    const folder = stores.folder("f", {
      "work/big": big,
      "work/small": "one",
      socket: "left out",
      "tmp/.sessionwell-data": "too",
    });
    symlinkSync("/etc/passwd", join(folder, "work/link"));
    linkSync(join(folder, "work/big"), join(folder, "work/twin"));
    chmodSync(join(folder, "work/small"), 0o750);
    let pages = [];
    const save = async (device = here, holder = "a", from = folder) => {
      pages = await stores.save(device, holder, from, { includes: (name) => name !== "socket" });
    };
    const { proxy } = stores;
    expect(await proxy.counting(save)).toMatchObject({ PUT: 6, GET: 0 });
    expect(await proxy.counting(save)).toMatchObject({ PUT: 0, GET: 0 });
    expect(await proxy.counting(() => restored(pages, "", there))).toMatchObject({ GET: 6 });

    stores.folder("f", { "work/small": "two" });
    expect(await proxy.counting(save)).toMatchObject({ PUT: 2, GET: 0 });
    let copy = "";
    const restore = async () => {
      copy = await restored(pages, "", there);
    };
    expect(await proxy.counting(restore)).toMatchObject({ GET: 2 });
    expect(readdirSync(copy).sort()).toEqual(["last-checkpoint.json", "tmp", "work"]);
    expect(readdirSync(join(copy, "tmp"))).toEqual([]);
    expect(readFileSync(join(copy, "work/big")).equals(big)).toBe(true);
    expect(readFileSync(join(copy, "work/small"), "utf8")).toBe("two");
    expect(statSync(join(copy, "work/small")).mode & 0o777).toBe(0o750);
    expect(statSync(join(copy, "work/twin")).nlink).toBe(2);
    expect(readlinkSync(join(copy, "work/link"))).toBe("/etc/passwd");
    expect(await proxy.counting(() => save(there, "b", copy))).toMatchObject({ PUT: 0, GET: 0 });
  });

  test("a cache with no room keeps nothing, and saves still upload only the change", async () => {
    const device = stores.device("tiny", { SESSIONWELL_CACHE_MB: "0" });
    const folder = stores.folder("f", { big: randomBytes(MB), small: "one" });
    await stores.save(device, "a", folder);
    expect(readdirSync(join(stores.root, "tiny/cache/blobs"))).toEqual([]);
    stores.folder("f", { small: "two" });
    expect(await stores.proxy.counting(() => stores.save(device, "a", folder))).toMatchObject({
      PUT: 2,
      GET: 1,
    });
  });

  test("small files that stay do not keep the old versions of their neighbours", async () => {
    const device = stores.device("here");
    for (let run = 0; run < 20; run++)
      await stores.save(
        device,
        "a",
        stores.folder("f", { journal: randomBytes(100 * KB), [`out${run}`]: `${run}` }),
      );
    await stores.age();
    await stores.collect();
    expect((await stores.objects()).length).toBeLessThanOrEqual(3);
  });

  test("a commit that is refused leaves the last tree, and its uploads are reclaimed", async () => {
    const device = stores.device("here");
    const pages = await stores.save(device, "a", stores.folder("f", { file: "first" }));
    const commit = () => Promise.reject(new Error("moved"));
    await expect(
      stores.save(device, "a", stores.folder("f", { file: "second" }), { commit }),
    ).rejects.toThrow("moved");
    expect(await stores.collect()).toBe(0);
    await stores.age();
    expect(await stores.collect()).toBeGreaterThan(0);
    expect(await stores.objects()).toHaveLength(2);
    expect(String(await restored(pages, "file"))).toBe("first");
  });

  test("a damaged copy is fetched again; a damaged object is refused, and mended by the next save", async () => {
    const [device, content] = [stores.device("here"), randomBytes(200 * KB)];
    const folder = stores.folder("f", { file: content });
    const pages = await stores.save(device, "a", folder);
    const cache = join(stores.root, "here/cache/blobs");
    for (const name of readdirSync(cache)) writeFileSync(join(cache, name), "torn");
    expect((await restored(pages, "file", device)).equals(content)).toBe(true);
    await overwrite((await stores.objects()).find(({ Size }) => Size === content.length).Key, "other");
    await expect(restored(pages)).rejects.toThrow(/checkpoint is damaged in S3: for "file"/);
    await stores.save(device, "a", folder);
    expect((await restored(pages, "file")).equals(content)).toBe(true);
  });

  test("a save that checks mends an object that nobody knew to be damaged, whichever way it is reused", async () => {
    const [device, content] = [stores.device("here"), randomBytes(200 * KB)];
    const folder = stores.folder("f", { file: content });
    await stores.save(device, "a", folder);
    for (const [holder, from] of [
      ["a", folder],
      ["b", stores.folder("other", { file: content })],
    ]) {
      for (const { Key } of await stores.objects()) await overwrite(Key, "other");
      const pages = await stores.save(device, holder, from, { checks: true });
      expect((await restored(pages, "file")).equals(content)).toBe(true);
    }
  });
});

describe("gc", () => {
  test("is safe among savers, deleters and collectors that share their content", async () => {
    const pool = Array.from({ length: 4 }, () => randomBytes(130 * KB));
    let isSaving = true;
    async function collector() {
      while (isSaving) await stores.collect(BRIEF_GRACE).then(() => sleep(20));
    }
    async function saver(_, number) {
      const [device, holder] = [stores.device(`d${number}`, { SESSIONWELL_CACHE_MB: "0" }), `h${number}`];
      for (let round = 0; round < 5; round++) {
        const content = pool[(number + round) % pool.length];
        const folder = stores.folder(holder, { file: content, note: randomUUID() });
        // Its neighbours cut every grace period short, so it may be overtaken. It may never be wrong.
        const pages = await stores.save(device, holder, folder).catch(({ message }) => {
          expect(message).toMatch(/was reclaimed/);
        });
        if (pages) expect((await restored(pages, "file", device)).equals(content)).toBe(true);
        if (round % 2 === 0) await stores.release(device, holder);
        await stores.age();
      }
    }
    const collectors = Promise.all([collector(), collector()]);
    await Promise.all(Array.from({ length: 4 }, saver)).finally(() => {
      isSaving = false;
      return collectors;
    });
    await stores.age();
    await expect
      .poll(() => stores.collect(BRIEF_GRACE).then(() => stores.objects()), { interval: 300 })
      .toEqual([]);
    expect(await stores.db.selectFrom("blobs").selectAll().execute()).toEqual([]);
  });

  test("a writer that stalls in an upload harms no later one, and its late object is swept", async () => {
    const gate = stores.proxy.holdNext("PUT");
    const saving = refusalOf(stores.save(stores.device("slow"), "a", stores.folder("f", { file: "x" })));
    await gate.reached;
    await stores.age();
    await stores.collect();
    const pages = await stores.save(stores.device("quick"), "b", stores.folder("f"));
    await stores.release(stores.device("quick"), "b");
    await gate.open();
    // The same content is there under other keys, so even the slow one has all that it needs.
    expect(await saving).toBe("no refusal");
    await stores.age();
    await expect
      .poll(() => stores.collect(BRIEF_GRACE).then(() => stores.objects()), { interval: 300 })
      .toHaveLength(2);
    expect(String(await restored(pages, "file"))).toBe("x");
  });

  test.each(["whileReading", "commit"])(
    "a writer that stalls in %s commits nothing that was reclaimed",
    async (step) => {
      const device = stores.device("here");
      const folder = stores.folder("f", { file: randomBytes(200 * KB) });
      // A save trusts a file to be unchanged later only if its last change is over 20 ms old.
      await expect.poll(() => Date.now() - statSync(join(folder, "file")).ctimeMs).toBeGreaterThan(20);
      await stores.save(device, "old", folder);
      await stores.release(device, "old");
      const stall = () => stores.age().then(() => stores.collect());
      const steps = { whileReading: (read) => stall().then(() => read([])), commit: stall };
      await expect(stores.save(device, "a", folder, { [step]: steps[step] })).rejects.toThrow(
        /was reclaimed/,
      );
      expect(await restored(await stores.save(device, "a", folder), "file")).toHaveLength(200 * KB);
    },
  );

  test("a collector that stalls before a deletion cannot hurt a later upload of the same content", async () => {
    const [device, folder] = [stores.device("here"), stores.folder("f", { file: "x" })];
    await stores.save(device, "a", folder);
    await stores.release(device, "a");
    await stores.age();
    const gate = stores.proxy.holdNext("DELETE");
    const collecting = stores.collect();
    await gate.reached;
    const pages = await stores.save(device, "a", folder);
    await gate.open();
    await collecting;
    expect(String(await restored(pages, "file"))).toBe("x");
  });

  test("a device reclaims a replaced tree by itself, and only after the grace period", async () => {
    const device = stores.device("here");
    const first = await stores.save(device, "a", stores.folder("f", { file: "first" }));
    await stores.save(device, "a", stores.folder("f", { file: "second" }));
    expect(await stores.collect()).toBe(0);
    expect(String(await restored(first, "file"))).toBe("first");
    await stores.device("tidy", BRIEF_GRACE).start(() => {});
    await expect.poll(() => stores.objects(), { interval: 200 }).toHaveLength(2);
  });
});

describe("the bucket", () => {
  test("belongs to one cluster, one database and one version", async () => {
    await stores.collect();
    const url = stores.env.SESSIONWELL_S3_URL;
    const env = { SESSIONWELL_DATABASE_URL: newDatabase(services.postgres.url) };
    const other = await openDatabase(stores.settings("other", env));
    onTestFinished(() => other.destroy());
    const collect = () => stores.front({}, other).snapshots.collectGarbage();
    await expect(collect()).rejects.toThrow(`${url}/ belongs to another cluster`);
    const identity = await stores.db.selectFrom("blob_store").selectAll().executeTakeFirst();
    await other.updateTable("blob_store").set(identity).execute();
    await expect(collect()).rejects.toThrow(/is a copy of the one that reclaims/);
    await expect(stores.front({ SESSIONWELL_S3_URL: `${url}-typo` }).check()).rejects.toThrow(
      /is not where this cluster/,
    );
    await overwrite(`${url.split("/").at(-1)}/sessionwell.json`, '{"format":2}');
    await expect(stores.front().check()).rejects.toThrow(/format version 2/);
  });

  test("a wrong key and a missing bucket say so, and show no secret", async () => {
    expect(await refusalOf(stores.front({ SESSIONWELL_S3_URL: "s3://absent" }).check())).toMatch(
      /no such bucket/,
    );
    vi.stubEnv("AWS_SECRET_ACCESS_KEY", "wrong-Secret-1234");
    vi.stubEnv("AWS_SESSION_TOKEN", "wrong-Token-1234");
    const refusal = await refusalOf(stores.front().check());
    expect(stores.proxy.headers["x-amz-security-token"]).toBe("wrong-Token-1234");
    expect(refusal).toMatch(/refused this machine's keys/);
    expect(refusal).not.toContain("1234");
  });

  test("takes a profile, no region, and a private certificate authority", async () => {
    const { AWS_ACCESS_KEY_ID: id, AWS_SECRET_ACCESS_KEY: secret } = services.s3.env;
    stores.folder(".", {
      "aws-credentials": `[lab]\naws_access_key_id=${id}\naws_secret_access_key=${secret}\n`,
    });
    for (const name of ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"])
      vi.stubEnv(name, undefined);
    const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(stores.root, name));
    const subject = [
      "-subj",
      "/CN=s3",
      "-addext",
      "subjectAltName=IP:127.0.0.1",
      "-keyout",
      key,
      "-out",
      cert,
    ];
    execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", ...subject], {
      stdio: "ignore",
    });
    const tls = { key: readFileSync(key), cert: readFileSync(cert) };
    const proxy = await S3Proxy.start(services.s3.port, (handler) => createTlsServer(tls, handler));
    vi.stubEnv("AWS_ENDPOINT_URL", `https://127.0.0.1:${proxy.port}`);
    expect(await refusalOf(stores.front().check())).toMatch(/needs keys/);
    vi.stubEnv("AWS_PROFILE", "lab");
    expect(await refusalOf(stores.front().check())).toMatch(/not trusted.*AWS_CA_BUNDLE/);
    vi.stubEnv("AWS_CA_BUNDLE", cert);
    expect(await refusalOf(stores.front().check())).toBe("no refusal");
  });

  test("while it is down or frozen a save is refused, and afterwards it works", async () => {
    const [device, folder] = [stores.device("here"), stores.folder("f", { file: randomBytes(9 * MB) })];
    await once(stores.proxy.server.close(), "close");
    expect(await refusalOf(stores.save(device, "a", folder))).toMatch(/cannot be reached \(ECONNREFUSED/);
    await once(stores.proxy.server.listen(stores.proxy.port, "127.0.0.1"), "listening");
    await stores.save(device, "b", stores.folder("small", { file: "x" }));
    const thaw = services.s3.freeze();
    expect(await refusalOf(stores.save(device, "a", folder)).finally(thaw)).toMatch(/it does not answer/);
    expect(await restored(await stores.save(device, "a", folder), "file")).toHaveLength(9 * MB);
  });
});
