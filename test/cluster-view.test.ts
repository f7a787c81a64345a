import { randomBytes } from "node:crypto";
import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { handoffMarkdown } from "../src/features/handoffs/markdown.ts";
import { Cluster, steadyServices } from "./support/cluster.ts";
import { needs } from "./support/programs.ts";
import { fork, snapshot } from "./support/snapshots.ts";

const services = steadyServices();
const STATE = "sorted(os.listdir()), open('rate.txt').read()";

test("a view's changes follow a session between devices, and its project is never uploaded", async (context) => {
  needs(context, "cluster", "bubblewrap");
  const cluster = new Cluster(services);
  onTestFinished(() => cluster.dispose());
  const { world } = cluster;
  const env = { SESSIONWELL_PROJECT: world.project };
  world.write("project/data.bin", randomBytes(900_000));
  world.write("project/rate.txt", "1\n");
  world.write("project/old.txt", "old\n");
  world.write("project/tax.py", "RATE = 7\n");
  const [first, front] = await Promise.all([cluster.device("first", env), cluster.frontEnd("front", env)]);
  const member = async (name) => front.agent(await front.token(name, [await front.workspace(name)]));
  const [ada, eve] = [await member("ada"), await member("eve")];
  const session = await ada.start();
  const edit = await session.run("import os; open('rate.txt', 'w').write('2\\n'); os.remove('old.txt')");
  for (const { note } of [edit, await session.call("session_inspect")]) {
    expect(note).toContain("git apply, in their own checkout");
    expect(note).not.toContain("sessionwell apply");
  }
  const { conversation_id } = session.started;
  const { ai_session_id, action_id, task_count } = await ada.call("get_ai_session_status", {
    conversation_id,
  });
  const request = { ai_session_id, action_id, task_count, handoff_prompt: "Go on." };
  const { handoff_id } = await ada.call("session_handoff", request);
  const markdown = handoffMarkdown(await ada.call("session_resume", { handoff_id, preview: true }));
  expect(markdown).toContain("git apply, in their own checkout");
  expect(markdown).not.toContain("sessionwell apply");
  const sleeper = await ada.start();
  await sleeper.value("import tax");
  const saved = await snapshot(session);
  const stranger = await eve.start();
  expect(await stranger.value("open('rate.txt').read()")).toBe("'1\\n'");
  expect(await eve.call("session_changes", { session_id: session.id })).toMatchObject({ code: "not_found" });
  await stranger.call("session_stop");

  await first.stop();
  const blobs = await front.db.selectFrom("blobs").select("bytes").execute();
  expect(blobs.reduce((sum, { bytes }) => sum + Number(bytes), 0)).toBeLessThan(200_000);
  const aside = join(world.root, "aside");
  const second = await cluster.device("second", env);
  renameSync(world.project, aside);
  expect(await session.run(STATE)).toMatchObject({
    result: "(['rate.txt'], '2\\n')",
    note: expect.stringContaining(world.project),
  });

  renameSync(aside, world.project);
  // The new device fills the view before it loads variables that import from it.
  expect(await sleeper.value("tax.RATE")).toBe("7");
  for (const one of [session, await fork(ada, saved)]) {
    expect(await one.value(STATE)).toBe("(['data.bin', 'rate.txt', 'tax.py'], '2\\n')");
    expect(await one.call("session_changes")).toMatchObject({
      changes: [
        { path: "old.txt", kind: "deleted" },
        { path: "rate.txt", kind: "modified" },
      ],
      diff: expect.stringContaining("-1\n+2\n"),
    });
  }
  expect(readFileSync(join(world.project, "rate.txt"), "utf8")).toBe("1\n");

  await session.value("_ = open('large.bin', 'wb').write(open('data.bin', 'rb').read() * 5)");
  const token = await front.token("ada", [session.started.workspace_id]);
  const body = new URLSearchParams({ token, session_id: session.id, path: "large.bin" });
  const download = await fetch(new URL("/api/download", front.url), { method: "POST", body });
  const large = Buffer.concat(Array(5).fill(readFileSync(join(world.project, "data.bin"))));
  expect(large.equals(Buffer.from(await download.arrayBuffer()))).toBe(true);

  second.signalAll("SIGKILL");
  await cluster.device("third", env);
  const told = expect.stringContaining('"second" was lost');
  expect(await session.call("session_changes")).toMatchObject({ note: told });
  expect(await world.cli(["diff", session.id])).toMatchObject({ stderr: told });
});
