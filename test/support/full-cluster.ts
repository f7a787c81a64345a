/** Makes a cluster with every kind of stored thing, through the product, and moves it into plain files and back. */
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { expect, onTestFinished } from "vitest";
import { namesIn } from "../../src/core/paths.ts";
import { Chat } from "./chats.ts";
import { filesUnder } from "./folders.ts";
import { CLUSTERS, leaveMachine, makeAnonymous } from "./frozen.ts";
import { psql } from "./postgres.ts";
import { postgresFolder } from "./programs.ts";
import { snapshot } from "./snapshots.ts";

/** Its name, and that of its home in the world's root. */
export const OLD_DEVICE = "old";
const [DUMP, OBJECTS] = ["database.sql", "objects"];
/** What only some versions of psql and PostgreSQL understand. */
const OF_ONE_VERSION = /^(\\(un)?restrict .*|SET transaction_timeout .*|--.*)\n/gm;

export const PYTHON_CELL = `
import os
count, table = 0, {"sales": [1, 2.5, "é"]}
os.mkdir("data"); open("data/notes", "w").write("saved"); open("big", "w").write("b" * 600_000); os.symlink("big", "link")
open(os.environ["TMPDIR"] + "/scratch", "w").write("temporary")
print("filled")`;

/** One session is hibernated in S3, and the device dies in a run of the other. Returns the ids of each thing. */
export async function fillCluster(cluster) {
  makeAnonymous(cluster.world);
  const device = await cluster.device(OLD_DEVICE, { SESSIONWELL_IDLE_SECONDS: "1" });
  const team = await cluster.frontEnd();
  const token = await team.token("member", [await team.workspace("Research")]);
  const agent = await team.agent(token);
  const chat = new Chat(agent);
  const [resting, working] = [await chat.start({ name: "resting" }), await agent.start({ name: "working" })];
  const filled = await resting.run(PYTHON_CELL);
  await resting.run("let prices = new Map([['tea', 3n]])", { language: "node" });
  await resting.run("cd data; shop=corner", { language: "bash" });
  const { snapshot_id } = await snapshot(resting, { label: "before counting" });
  await resting.value("count += 1; open('data/notes', 'w').write('changed')");
  const { handoff_id } = await chat.handOff();
  await working.value("kept = 42");
  const owned = () =>
    team.db.selectFrom("placements").selectAll().where("device_id", "is not", null).execute();
  await expect.poll(owned, { timeout: 60_000, interval: 250 }).toEqual([]);
  const cutOff = await working.begin(
    "import time\nwith open('late', 'w') as file: file.write('only here')\nprint('begun')\ntime.sleep(600)",
  );
  device.signalAll("SIGKILL");
  await Promise.all([device.ended, agent.client.close(), team.stop("SIGKILL")]);
  // A machine that opens it may have an earlier clock.
  await team.db.updateTable("devices").set({ lease_until_ms: 0 }).execute();
  const runs = { filled: filled.run_id, cutOff };
  return {
    hasHistory: true,
    token,
    device_id: device.id,
    resting: resting.id,
    working: working.id,
    runs,
    snapshot_id,
    handoff_id,
  };
}

export async function freezeCluster({ world }, facts) {
  const args = ["--no-owner", "--no-privileges", "--inserts", world.env.SESSIONWELL_DATABASE_URL];
  const dump = execFileSync(join(postgresFolder, "pg_dump"), args, { encoding: "utf8", env: {} });
  world.write(DUMP, dump.replace(OF_ONE_VERSION, ""));
  const { send, Prefix } = bucketOf(world);
  for (const { Key } of (await send(ListObjectsV2Command, { Prefix })).Contents) {
    const { Body } = await send(GetObjectCommand, { Key });
    world.write(join(OBJECTS, relative(Prefix, Key)), await Body.transformToByteArray());
  }
  leaveMachine(world, OLD_DEVICE);
  CLUSTERS.freeze(world, [DUMP, OBJECTS, OLD_DEVICE], facts);
}

/** Into a cluster that has started nothing yet. */
export async function thawCluster(name, { world }) {
  const facts = CLUSTERS.unpack(name, world.root);
  psql(world.env.SESSIONWELL_DATABASE_URL, readFileSync(join(world.root, DUMP), "utf8"));
  const [{ send, Prefix }, folder] = [bucketOf(world), join(world.root, OBJECTS)];
  for (const path of filesUnder(folder))
    await send(PutObjectCommand, { Key: Prefix + relative(folder, path), Body: readFileSync(path) });
  return facts;
}

/** Of one that is unpacked: the names in its device's home, and its tables with rows. */
export function kindsInCluster(folder) {
  const inserts = readFileSync(join(folder, DUMP), "utf8").matchAll(/^INSERT INTO public\.(\w+)/gm);
  return [...namesIn(join(folder, OLD_DEVICE)), ...[...inserts].map(([, table]) => `table ${table}`)];
}

function bucketOf({ env }) {
  const { host: Bucket, pathname } = new URL(env.SESSIONWELL_S3_URL);
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const client = new S3Client({
    endpoint: env.AWS_ENDPOINT_URL,
    region: env.AWS_REGION,
    credentials: { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY },
    forcePathStyle: true,
  });
  onTestFinished(() => client.destroy());
  return {
    Prefix: `${pathname.slice(1)}/`,
    send: (Command, input) => client.send(new Command({ Bucket, ...input })),
  };
}
