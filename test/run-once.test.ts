import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { findProgram } from "../src/runtime/programs/programs.ts";
import { RUN_ONCE } from "../src/workers/run-once.ts";
import { needs } from "./support/programs.ts";
import { newWorld, sharedWorld } from "./support/world.ts";

// Each reads a number from stdin, adds the one in the workdir's file `n`, and exits with 3.
const SUMS = {
  c: '#include <stdio.h>\n#include <math.h>\nint main(){int a,b;scanf("%d",&a);fscanf(fopen("n","r"),"%d",&b);printf("%.0f\\n",pow(a+b,a>0));return 3;}',
  cpp: '#include <cstdio>\nint main(){int a,b;std::scanf("%d",&a);std::fscanf(std::fopen("n","r"),"%d",&b);auto sum=[&]{return a+b;};std::printf("%d\\n",sum());return 3;}',
  rust: 'fn main(){let n=|s:String|s.trim().parse::<i32>().unwrap();println!("{}",n(std::io::stdin().lines().next().unwrap().unwrap())+n(std::fs::read_to_string("n").unwrap()));std::process::exit(3)}',
  go: 'package main\nimport ("fmt";"os")\nfunc main(){var a,b int;fmt.Scan(&a);f,_:=os.Open("n");fmt.Fscan(f,&b);fmt.Println(a+b);os.Exit(3)}',
  java: 'import java.util.*;\npublic class Sum { public static void main(String[] x) throws Exception { System.out.println(new Scanner(System.in).nextInt() + new Scanner(new java.io.File("n")).nextInt()); System.exit(3); } }',
  ruby: 'puts gets.to_i + File.read("n").to_i\nexit 3',
  perl: 'open my $f, "<", "n"; print <STDIN> + <$f>, "\\n"; exit 3;',
  php: 'echo (int) fgets(STDIN) + (int) file_get_contents("n"), "\\n"; exit(3);',
  lua: 'print(io.read("*n") + io.open("n"):read("*n")) os.exit(3)',
};
const OWN_FILES = ["main", "main.c", "main.go", "main.rb", "Sum.java", "Sum.class"];

const shared = sharedWorld();
beforeAll(async () => {
  shared.session = await shared.agent.start();
});

test.for(Object.keys(SUMS))(
  "%s runs in the workdir with stdin, and leaves no file",
  async (language, context) => {
    needs(context, language);
    const { session } = shared;
    for (const name of [...OWN_FILES, "n"]) writeFileSync(join(session.workdir, name), "2");
    const run = await session.run(SUMS[language], { language, stdin: "40\n" });
    expect(run).toMatchObject({ stdout: "42\n", verdict: "RTE", exit_code: 3 });
    expect(run).not.toHaveProperty("compile_error");
    const { files } = await session.call("session_files");
    expect(files.map(({ path, size }) => [path, size]).sort()).toEqual(
      [...OWN_FILES, "n"].map((name) => [name, 1]).sort(),
    );
    expect((await shared.agent.call("session_list")).languages).toContain(language);
  },
);

test.for(["c", "rust", "go", "java"])(
  "a compile error in %s says that it is one",
  async (language, context) => {
    needs(context, language);
    const run = await shared.session.run("\n\nnot a program", { language });
    expect(run).toMatchObject({ ok: false, verdict: "RTE", exit_code: 1, compile_error: true, stdout: "" });
    expect(run.stderr).toMatch(/main\.\w+:3[\s\S]*Compile error/i);
  },
);

test.for([
  ["ruby", 'puts "a"; Process.kill(9, $$)'],
  ["perl", 'print "a\\n"; kill 9, $$'],
  ["lua", 'io.write("a\\n") os.execute("kill -9 $PPID")'],
])("%s holds no line back", async ([language, code], context) => {
  needs(context, language, "linux");
  expect(await shared.session.run(code, { language })).toMatchObject({ stdout: "a\n", exit_code: 137 });
});

describe("a program", () => {
  const program = (body) =>
    `#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint main(){${body}}`;
  const GROW = program("for(int i=0;i<400;i++){char*volatile p=malloc(1<<20);memset(p,1,1<<20);}");

  test("gets each verdict, and keeps what it printed", async (context) => {
    needs(context, "c", "linux");
    const session = await shared.agent.start({ language: "C" });
    expect(session.started).toMatchObject({ language: "c", stateful: false });
    const crash = await session.run(program('puts("before");*(volatile int*)0=1;'));
    expect(crash).toMatchObject({ verdict: "RTE", exit_code: 139, stdout: "before\n" });
    expect(crash.stderr).toMatch(/Segmentation fault/);
    expect(await session.run(GROW, { max_memory_mb: 100 })).toMatchObject({ verdict: "MLE" });
    const next = await session.run(program('puts("fine");'));
    expect(next).toMatchObject({ verdict: "OK", stdout: "fine\n" });
    expect(next).not.toHaveProperty("recovered");
  });

  test("is held by the session's memory limit and sandbox", async (context) => {
    needs(context, "c", "bubblewrap");
    const world = newWorld({ SESSIONWELL_MEMORY_MB: "200" });
    const secret = world.write("user/secret", "x");
    const session = await (await world.agent()).start({ language: "c" });
    expect(await session.run(GROW)).toMatchObject({ verdict: "MLE" });
    expect(await session.run(program(`return fopen("${secret}","r")?0:7;`))).toMatchObject({ exit_code: 7 });
    expect(await session.run(`#include "${secret}"`)).toMatchObject({ compile_error: true });
  });

  test("finds the workdir's headers, and its session can be forked", async (context) => {
    needs(context, "c");
    const session = await shared.agent.start({ language: "c" });
    await session.call("session_write_file", { path: "answer.h", content: "#define ANSWER 42" });
    const { snapshot_id } = await session.call("session_snapshot");
    const started = await shared.agent.call("session_snapshot", { action: "restore", snapshot_id });
    const run = await shared.agent.attach({ started }).run('#include "answer.h"\nint main(){return ANSWER;}');
    expect(run.exit_code).toBe(42);
  });
});

describe("under a small memory limit", () => {
  const small = sharedWorld({ SESSIONWELL_MEMORY_MB: "400" });
  const java = (body) => `class A { public static void main(String[] a) { ${body} } }`;
  const HUGE = {
    cpp: "int main(){char*volatile p=new char[8000000000];}",
    rust: 'fn main(){let x=vec![1u8;8_000_000_000];println!("{:p}",x.as_ptr());}',
    go: "package main\nvar x []byte\nfunc main(){x=make([]byte,8e9)}",
    java: java("long[] x = new long[1000000000];"),
    ruby: '"a" * 8_000_000_000',
    perl: '$n = 8e9; $x = "a" x $n;',
    php: '$x = str_repeat("a", 8000000000);',
    lua: 'x = string.rep("a", 2000000000)',
  };

  test.for(Object.keys(HUGE))("one huge allocation in %s gets MLE", async (language, context) => {
    needs(context, language, "linux");
    const run = await small.agent.call("execute_code", { language, code: HUGE[language] });
    expect(run).toMatchObject({ verdict: "MLE" });
  });

  test("Java collects its garbage in time", async (context) => {
    needs(context, "java");
    const code = java(
      "byte[][] x = new byte[150][]; for (int i = 0; i < 1500; i++) x[i % 150] = new byte[1 << 20];",
    );
    expect(await small.agent.call("execute_code", { language: "java", code })).toMatchObject({
      verdict: "OK",
    });
  });
});

describe("a toolchain", () => {
  test("that is missing is refused, and not listed", async (context) => {
    const isAbsent = (name) => !RUN_ONCE[name].tools.some(findProgram);
    const language = Object.keys(RUN_ONCE).findLast(isAbsent);
    if (!language) context.skip("every toolchain is installed");
    const calls = [
      shared.agent.call("session_start", { language }),
      shared.agent.call("execute_code", { language, code: "1" }),
      shared.session.run("1", { language }),
    ];
    for (const refused of await Promise.all(calls))
      expect(refused).toMatchObject({
        code: "dependency_missing",
        error: expect.stringContaining(RUN_ONCE[language].tools[0]),
      });
    expect((await shared.agent.call("session_list")).languages).not.toContain(language);
  });

  test("under the home folder is found off the PATH, and opens nothing beside it", async (context) => {
    needs(context, "bubblewrap");
    const world = newWorld();
    const version = "user/.local/share/mise/installs/r/4.10.0";
    const script = (text) => `#!/bin/sh\ncat "$(dirname "$0")/../lib/name" ${text}`;
    for (const [prefix, name] of [
      [version, "newest"],
      [version.replace("4.10", "4.9"), "older"],
    ]) {
      mkdirSync(join(world.root, prefix, "bin"), { recursive: true });
      writeFileSync(join(world.root, prefix, "bin/Rscript"), script('"$1"; sh "$1"'), { mode: 0o755 });
      world.write(`${prefix}/lib/name`, name);
    }
    const beside = world.write(`${version}/token`, "x");
    const agent = await world.agent({ PATH: "/nowhere" });
    const run = await agent.call("execute_code", { language: "r", code: `test -e ${beside}` });
    expect(run).toMatchObject({ stdout: `newesttest -e ${beside}`, exit_code: 1 });
  });
});
