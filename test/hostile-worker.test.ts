import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { sharedWorld } from "./support/world.ts";

const MOST_SUPERVISOR_MB = 400;

/** Finds the worker's own channel, and the id of the request that is open on it. */
const PYTHON = String.raw`
import json, os, sys, threading, time
frame = sys._getframe()
while "request" not in frame.f_locals: frame = frame.f_back
ID, channel = frame.f_locals["request"]["id"], open(frame.f_globals["outbox"].replies, "wb", closefd=False)
def say(data): channel.write(data); channel.flush()
def forge(**fields): say(json.dumps({"id": ID, **fields}).encode() + b"\n")
def flood(data):
    while True: say(data)
`;
const NODE = 'const say = (data) => require("fs").writeSync(4, data);\n';

const shared = sharedWorld();
beforeAll(async () => {
  [shared.hostile, shared.bystander] = await Promise.all([shared.agent.start(), shared.agent.start()]);
  await shared.hostile.value('open("kept", "w").write("file")');
  await shared.bystander.value("x = 42");
});

/** Runs hostile code beside the bystander's, and then checks that nothing but its own worker was harmed. */
async function misbehave(code, input = {}) {
  const supervisor = shared.world.supervisorOf(shared.hostile);
  const [run, beside] = await Promise.all([shared.hostile.run(code, input), shared.bystander.value("x")]);
  expect([beside, await shared.bystander.value("x")]).toEqual(["42", "42"]);
  if (process.platform === "linux") {
    const [, peakKb] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${supervisor}/status`, "utf8"));
    expect(peakKb / 1024).toBeLessThan(MOST_SUPERVISOR_MB);
  }
  return run;
}

async function expectRecovery() {
  const next = await shared.hostile.run('open("kept").read()');
  expect(next).toMatchObject({
    result: "'file'",
    recovered: { why: expect.stringMatching(/control channel/) },
  });
}

test.for([
  ["a line that never ends", 'flood(b"x" * 65536)'],
  ["empty lines without end", String.raw`flood(b"\n" * 65536)`],
  ["answers to no question, without end", String.raw`flood(b'{"id":0}\n' * 999)`],
  ["progress without end", String.raw`flood(b'{"id":%d,"step":"x"}\n' % ID * 999)`],
  ["outputs of no known kind", String.raw`flood(b'{"output":"movie"}\n' * 999)`],
  ["results without end", String.raw`flood(b'{"output":"result","text":"r"}\n' * 999)`],
  ["the launcher's frames", String.raw`say(b"exit python3 1\n0stdout - 9999999\n" + bytes(range(256)))`],
  ["ten million objects", String.raw`say(b'{"id":%d,"pictures":[%s{}]}\n' % (ID, b"{}," * 10**7))`],
  ["ten million levels", String.raw`say(b'{"id":%d,"result":%s%s}\n' % (ID, b"[" * 10**7, b"]" * 10**7))`],
])("code that sends %s loses its worker, and nothing else is harmed", async ([, code]) => {
  const run = await misbehave(`${PYTHON}${code}\ntime.sleep(600)`);
  expect(run).toMatchObject({ ok: false, verdict: "RTE", stderr: expect.stringMatching(/control channel/) });
  await expectRecovery();
});

test("a forged reply is cut to shape, and a flood between runs ends the worker", async () => {
  const run = await misbehave(String.raw`${PYTHON}
forge(output="result", text="r" * 10**7, data=[], picture={"mimeType": "text/html", "data": "AAAA"})
forge(output="display", data={"application/json": "[" * 10**6}, picture={"mimeType": "image/png", "data": "AAAA"})
forge(exitCode=-1, verdict="OK", limit=[], staleModules=[{}] * 99)
flood(b'{"id":%d}\n' % ID)`);
  expect(run).toMatchObject({ ok: false, exit_code: 1, verdict: "RTE" });
  expect(run.images).toEqual([]);
  expect(JSON.stringify(run).length).toBeLessThan(20_000);
  await expect
    .poll(async () => JSON.stringify(await shared.hostile.call("session_inspect")))
    .toMatch(/control channel/);
  await expectRecovery();
});

test("a flood from JavaScript costs only that language's worker", async () => {
  await shared.hostile.value("y = 1");
  const run = await misbehave(`${NODE}for (;;) try { say('{"id":0}\\n') } catch {}`, {
    language: "javascript",
  });
  expect(run).toMatchObject({ ok: false, stderr: expect.stringMatching(/control channel/) });
  expect(await shared.hostile.value("y")).toBe("1");
});

test("TypeScript works again after a cell that overflows the transformer's stack", async () => {
  const run = (code) => shared.hostile.run(code, { language: "typescript" });
  const deep = await run(`let a: number = ${"(".repeat(20_000)}1${")".repeat(20_000)}`);
  expect(deep).toMatchObject({ ok: false, stderr: expect.stringContaining("deep nesting") });
  expect(await run("let b: number = 2; b")).toMatchObject({ ok: true, result: "2" });
});
