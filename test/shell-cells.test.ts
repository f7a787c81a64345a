import { beforeAll, describe, expect, test } from "vitest";
import { sandboxes } from "./support/nats-device.ts";
import { bashVersion, needs } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

const shared = sharedWorld();
beforeAll(async () => {
  shared.session = await shared.agent.start();
});
const sh = (code, input) => shared.session.run(code, { language: "bash", ...input });

// Before bash 5, a script too is told of a job that SIGTERM ended, and `source` gives 1 for bad syntax.
const TERMINATED = bashVersion < 5 ? expect.stringMatching(/^(.* Terminated +sleep 60\n)?$/) : "";
const BAD_SYNTAX = bashVersion < 5 ? 1 : 2;

async function outcome(code, input) {
  const { stdout = "", stderr = "", exit_code, recovered } = await sh(code, input);
  expect(recovered).toBeUndefined();
  return [stdout, stderr, exit_code];
}

describe("text that works in a script", () => {
  test.each([
    ["a heredoc", "cat <<-END\n\ta\t$((1 + 1))!\n\tEND", "a\t2!\n"],
    ["a shebang and history characters", '#!/bin/bash\necho "hi!!" !$', "hi!! !$\n"],
    ["a long line", `long=${"x".repeat(200_000)}; echo \${#long}; unset long`, "200000\n"],
    ["no text", "# nothing", ""],
    ["line numbers", "\n\necho $LINENO", "3\n"],
    ["strict mode", "set -euo pipefail\nfalse || true\n! true\nif false; then :; fi\necho on", "on\n"],
    ["a test for being the main script", '[[ $BASH_SOURCE == "$0" ]] && echo main', "main\n"],
    ["descriptors", "echo a >f; exec 3<f 10<f 200>lock; cat <&3; cat <&10; exec 3<&- 10<&-", "a\na\n"],
    ["wait", "(exit 4) & wait $!; echo $?; sleep 0.01 & wait", "4\n"],
    ["a job killed outright", "sleep 60 & kill -9 $!; sleep 0.05; wait $!; echo $?", "137\n"],
    ["a DEBUG trap", "trap 'echo $LINENO' DEBUG\n:", "2\n"],
    ["exit in a subshell", "(trap 'echo bye' EXIT; exit 5); echo $? $(exit 6; echo no)", "bye\n5\n"],
    [
      "temporary files",
      'for made in $(mktemp) $(mktemp -d); do [[ $made == "$TMPDIR"/tmp.* ]] && rm -r $made && echo in; done',
      "in\nin\n",
    ],
    ["a closed pipe", "set +o pipefail; yes | head -1", "y\n"],
    [
      "a RETURN trap",
      "r() { trap 'echo left; trap - RETURN' RETURN; echo in; }; r; echo out",
      "in\nleft\nout\n",
    ],
    ["an ERR trap", "trap 'echo $? at $LINENO' ERR\nsh -c 'exit 3'\ntrap - ERR; false; :", "3 at 2\n"],
    ["the last argument", ": word; false $_; echo $_", "word\n"],
  ])("%s", async (_, code, stdout) => {
    expect(await outcome(code)).toEqual([stdout, "", 0]);
  });

  test("a killed job", async () => {
    expect(await outcome("sleep 60 & kill $!; wait $!; echo $?")).toEqual(["143\n", TERMINATED, 0]);
  });

  test("an error names bash and the line", async () => {
    expect(await outcome("\nnone")).toEqual(["", "bash: line 2: none: command not found\n", 127]);
  });

  test("a here-document in a folder that cannot be written works, or on bash 3.2 names the cause", async () => {
    const refusal = "bash: cannot create temp file for here document: Operation not permitted";
    const run = await sh("(cd /usr; cat <<<text)");
    if (bashVersion >= 4) expect(run.stdout).toBe("text\n");
    const { blocked } = bashVersion < 4 ? run : await sh(`echo ${refusal} >&2; false`);
    expect(blocked.remedy).toMatch(/folder that can be written.*brew install bash/);
  });

  test("a trace has only the cell's lines, and ends with it", async () => {
    const [, trace] = await outcome("set -x; trap : USR1; false; echo a; exit 2");
    expect(trace.replace(/^\++ /gm, "")).toBe("trap : USR1\nfalse\necho a\nexit 2\n");
    expect(await outcome("set -xv")).toEqual(["", "", 0]);
    expect(await outcome("trap - USR1")).toEqual(["", "", 0]);
  });

  test("redirected output comes back with the next cell, and other descriptors stay open", async () => {
    expect(await outcome("exec >log 2>&1 4<log; echo a")).toEqual(["", "", 0]);
    expect(await outcome("cat <&4")).toEqual(["a\n", "", 0]);
  });

  test("output that passes through a process substitution comes with its cell", async () => {
    expect(await outcome("exec > >(sleep 0.1; tee log) 2>&1; echo a")).toEqual(["a\n", "", 0]);
  });

  test.each([":", "false", "exit", ": $missing"])(
    "strict mode ends with a cell that runs %s",
    async (last) => {
      await sh(`set -euo pipefail; ${last}`);
      expect(await outcome("yes | head -1")).toEqual(["y\n", "", 0]);
    },
  );

  test("pipefail that was set alone outlasts strict mode", async () => {
    await sh("set -o pipefail");
    await sh("set -euo pipefail");
    expect(await outcome("false | true; echo $?; set +o pipefail")).toEqual(["1\n", "", 0]);
  });

  test("stdin is read and then ends", async () => {
    expect(await outcome("read a; echo $a; cat; cat", { stdin: "1\n2\n" })).toEqual(["1\n2\n", "", 0]);
    expect(await outcome("cat; read a")).toEqual(["", "", 1]);
  });

  test("a cell may redefine what the shell relies on", async () => {
    const names = "echo printf read set declare source . eval return exec";
    await outcome(`was=$PATH PATH= IFS=x PS1=p PROMPT_COMMAND=no; unalias -a; set -C
      ${names.replace(/\S+/g, "function $& { builtin echo mine; };")}`);
    expect((await shared.session.call("session_snapshot")).variables).toContain("printf");
    expect(await outcome(`echo; unset -f ${names}; unset IFS; PATH=$was; set +C`)).toEqual(["mine\n", "", 0]);
  });
});

describe("a cell that ends early keeps the state", () => {
  test.each([
    ["exit 3", 3],
    ["exit 0", 0],
    ["exit -1", 255],
    ["return 4", 4],
    ["quit() { exit 5; }; for i in 1 2; do quit || :; done", 5],
    ["set -e; false", 1],
    ["set -e; fail() { (exit 7); echo no; }; fail", 7],
    ["set -e; x=$(exit 8)", 8],
    ["set -e; trap ': ERR' ERR; fail() { false; }; fail", 1],
    ["set -u; echo $missing", 1],
    ["set -eu; echo $missing", 1],
    ["builtin exit 0", 0],
    ["builtin exit 6", 6],
    ["exec sh -c 'exit 9'", 9],
    ["if then", BAD_SYNTAX],
    ["echo 'open", BAD_SYNTAX],
    ["echo $(open", BAD_SYNTAX],
  ])("%s", async (code, status) => {
    const mark = String(Math.random());
    const [stdout, , exitCode] = await outcome(`mark=${mark}\n${code}\n{ echo no; } >late; echo no`);
    expect([stdout, exitCode]).toEqual(["", status]);
    expect(await outcome("echo $? $mark; false; [ ! -e late ]")).toEqual([`${status} ${mark}\n`, "", 0]);
  });

  test.each(["(exit 1)", "exit 1", "set -e; false", "set -u; : $missing"])(
    "and runs its EXIT trap once: %s",
    async (code) => {
      const [stdout, , status] = await outcome(`trap 'echo bye $?' EXIT; ${code}`);
      expect([stdout, status]).toEqual(["bye 1\n", 1]);
      expect(await outcome(":")).toEqual(["", "", 0]);
    },
  );

  test("and its jobs", async () => {
    await sh("sleep 60 & job=$!; exit 3");
    await sh("set -e; false");
    expect(await outcome('[ "$(jobs -p)" = $job ]')).toEqual(["", "", 0]);
    expect((await sh("set -u; : $missing")).stderr).toMatch(/line 1: missing: unbound.*jobs run on/s);
    expect(await outcome("kill $job")).toEqual(["", "", 0]);
  });
});

describe("an interrupt ends the cell, and spares the state and earlier jobs", () => {
  test.for([
    "sleep 60",
    "while :; do :; done",
    "inner() { sleep 60; echo no; }; outer() { inner || :; (echo no); }; outer",
    "x=$(sleep 60 | cat)",
    "(while :; do sleep 0.01; done)",
    "wait",
    "set -m; sleep 60",
    "trap 'exit 1' INT; sleep 60",
    "exec 5</dev/null; (trap '' INT; sleep 60)",
    "mkfifo pipe; read <>pipe",
    "trap : INT; sleep 60",
  ])("%s", async (code) => {
    await sh("trap - INT; sleep 60 & job=$!");
    const run = await sh(`${code}\necho no`, { timeout: 0.2 });
    expect([run.verdict, run.stdout ?? ""]).toEqual(["TLE", ""]);
    expect(await outcome("kill $job; wait $job")).toEqual(["", TERMINATED, 143]);
  });

  test("and runs no trap of an earlier cell", async () => {
    await sh("trap 'echo cleanup' EXIT INT");
    expect(await sh("sleep 60", { timeout: 0.2 })).toMatchObject({ verdict: "TLE", stdout: "" });
  });

  test("and the cell's traps run", async () => {
    const run = await sh("trap 'echo int; trap - INT' INT; trap 'echo bye' EXIT; sleep 60", { timeout: 0.5 });
    expect(run.stdout).toBe("int\nbye\n");
  });
});

test.for(sandboxes("bubblewrap", "landlock", "none"))(
  "the shell works under %s",
  async (sandbox, context) => {
    if (sandbox !== "none") needs(context, sandbox);
    const own = await newWorld({ SESSIONWELL_SANDBOX: sandbox }).session();
    const run = (code, input) => own.run(code, { language: "bash", ...input });
    expect(await run("read x; sleep 60", { stdin: "in", timeout: 1 })).toMatchObject({ verdict: "TLE" });
    await run("builtin exit");
    expect(await run("echo $x >/dev/stdout")).toMatchObject({ stdout: "in\n" });
  },
);

test("a program or a shell that runs out of memory gets MLE", async (context) => {
  needs(context, "linux");
  const own = await newWorld({ SESSIONWELL_MEMORY_MB: "128" }).session();
  const run = (code) => own.run(code, { language: "bash" });
  const hog = 'import time\\nx = []\\nwhile True: x.append(b"a" * 2**22); time.sleep(0.01)';
  expect(await run(`x=1; python3 -c $'${hog}'`)).toMatchObject({ verdict: "MLE" });
  expect(await run("python3 -c 'bytearray(10**10)'")).toMatchObject({ verdict: "MLE" });
  expect(await run("echo expected MemoryError >&2; false")).toMatchObject({ verdict: "RTE" });
  expect(await run("echo $x")).toMatchObject({ verdict: "OK", stdout: "1\n" });
  expect(await run("while :; do x=$x$x; done")).toMatchObject({ verdict: "MLE" });
});
