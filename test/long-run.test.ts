import { expect, test } from "vitest";
import { WAIT_FOR_GO, whenBegun } from "./support/cells.ts";
import { newWorld } from "./support/world.ts";

// In a file of its own, so that other tests run during its 40 s.
test("a run that outlasts the call goes on, and other calls are answered meanwhile", async () => {
  const session = await newWorld().session();
  const call = session.run(`${WAIT_FOR_GO}print("done")`);
  await whenBegun(session);
  expect((await session.call("session_files")).files).toMatchObject([{ path: "begun" }]);
  expect(await session.agent.call("execute_code", { code: "1 + 1" })).toMatchObject({ result: "2" });
  const running = await call;
  expect(running).toMatchObject({ ok: true, state: "running", stdout: "waiting\n", next_offset: 8 });
  expect(running.seconds_left).toBeLessThan(300);
  expect(running).not.toHaveProperty("verdict");
  await session.call("session_write_file", { path: "go", content: "" });
  const rest = await session.agent.call("run_inspect", { run_id: running.run_id, offset: 8, wait: 20 });
  expect(rest).toMatchObject({ ok: true, verdict: "OK", stdout: "done\n" });
});
