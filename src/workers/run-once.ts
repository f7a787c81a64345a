import type { Program } from "./protocol.ts";

/**
 * A language whose code is a whole program. `$NAME` is filled in: TOOL, the toolchain's program; BIN, its
 * folder; SOURCE; BUILD, a private folder that `compile` runs in; WORKDIR, where `run` does; MAIN; and
 * HEAP, in MB, for a runtime that would size its heap by the machine and not by the memory limit.
 */
export interface RunOnce {
  aliases?: readonly string[];
  /** The names of the toolchain's program, best first. */
  tools: readonly string[];
  file: string;
  compile?: string;
  run: string;
  /** What the toolchain needs from beside its `bin` folder, apart from the usual. */
  parts?: readonly string[];
  /** Files that are written beside the source. */
  extraFiles?: Record<string, string>;
  /** Fits the code to a language that has rules for its source file. */
  arrange?(code: string): { file?: string; code?: string; main?: string };
}

// biome-ignore format: one row for each language
const ROWS = {
  c: { tools: ["cc", "gcc", "clang"], file: "main.c", compile: "$TOOL -O2 -I$WORKDIR main.c -o main -lm -pthread", run: "$BUILD/main" },
  cpp: { aliases: ["c++", "cxx"], tools: ["c++", "g++", "clang++"], file: "main.cpp", compile: "$TOOL -O2 -std=gnu++2a -I$WORKDIR main.cpp -o main -pthread", run: "$BUILD/main" },
  rust: { aliases: ["rs"], tools: ["rustc"], file: "main.rs", compile: "$TOOL -O --edition=2021 main.rs", run: "$BUILD/main" },
  go: { aliases: ["golang"], tools: ["go"], file: "main.go", compile: "$TOOL build -o main main.go", run: "$BUILD/main", parts: ["pkg", "src", "go.env", "VERSION"] },
  java: { tools: ["javac"], file: "Main.java", compile: "$TOOL -J-XX:+UseSerialGC -J-Xms16m -encoding UTF-8 -cp $WORKDIR -implicit:class -d . $SOURCE", run: "$BIN/java -XX:+UseSerialGC -Xms16m -Xmx$HEAPm -XX:ErrorFile=$BUILD/crash.log -cp $BUILD:. $MAIN", parts: ["conf", "release"], arrange: arrangeJava },
  ruby: { aliases: ["rb"], tools: ["ruby"], file: "main.rb", run: "$TOOL -I. -r$BUILD/sync $SOURCE", extraFiles: { "sync.rb": "$stdout.sync = true" } },
  perl: { aliases: ["pl"], tools: ["perl"], file: "main.pl", run: "$TOOL -I. -M5;$|=1 $SOURCE" },
  php: { tools: ["php"], file: "main.php", run: "$TOOL -d display_errors=stderr -d log_errors=0 -d memory_limit=-1 $SOURCE", parts: ["etc/php"], arrange: arrangePhp },
  lua: { tools: ["lua", "lua5.4", "lua5.3", "luajit", "lua5.1"], file: "main.lua", run: "$TOOL $SOURCE", parts: ["share/lua"] },
  r: { aliases: ["rscript"], tools: ["Rscript"], file: "main.R", run: "$TOOL $SOURCE", parts: ["etc/fonts"] },
} satisfies Record<string, RunOnce>;

export type RunOnceLanguage = keyof typeof ROWS;
export const RUN_ONCE: Record<RunOnceLanguage, RunOnce> = ROWS;

/**
 * A program that is refused one huge allocation never comes near the limit, so only its message tells.
 * Each pattern must begin a line, so that a message which merely quotes one does not count.
 */
const OUT_OF_MEMORY_MESSAGES = {
  cpp: /terminate called after throwing an instance of 'std::bad_alloc'|libc\+\+abi.*std::bad_alloc/,
  rust: /memory allocation of \d+ bytes failed/,
  go: /fatal error: (runtime: )?out of memory/,
  java: /Exception in thread .* java\.lang\.OutOfMemoryError: Java heap space|.* VM warning: INFO: os::commit_memory/,
  ruby: /\S+ (.* )?failed to allocate memory \(NoMemoryError\)/,
  perl: /Out of memory(!| in perl)/,
  php: /mmap\(\) failed: \[12\]/,
  lua: /\S*lua\S*: not enough memory/,
  r: /Error.*: cannot allocate vector of size/,
  python: /([\w.]+\._Array)?MemoryError(:|$)/,
  coreutils: /\w+: memory exhausted/,
};
export const PROGRAM_OUT_OF_MEMORY = new RegExp(
  Object.values(OUT_OF_MEMORY_MESSAGES)
    .map(({ source }) => `^(${source})`)
    .join("|"),
  "m",
);

const HEAP_SHARE = 0.75;
const LEAST_HEAP_MB = 16;

export function programFor(
  language: RunOnceLanguage,
  given: string,
  tool: string,
  workdir: string,
  memoryMb: number,
): Program {
  const row = RUN_ONCE[language];
  const { file = row.file, code = given, main = "" } = row.arrange?.(given) ?? {};
  const values: Record<string, string> = {
    TOOL: tool,
    BIN: tool.slice(0, tool.lastIndexOf("/")),
    WORKDIR: workdir,
    MAIN: main,
    HEAP: String(Math.max(LEAST_HEAP_MB, Math.floor(memoryMb * HEAP_SHARE))),
  };
  const command = (line: string, SOURCE: string) =>
    line
      .split(" ")
      .map((word) =>
        word.replace(/\$([A-Z]+)/g, (all, name) => ({ ...values, SOURCE })[name as "SOURCE"] ?? all),
      );
  return {
    files: { ...row.extraFiles, [file]: code },
    compile: row.compile ? command(row.compile, file) : undefined,
    run: command(row.run, `$BUILD/${file}`),
  };
}

const JAVA_NOISE =
  /\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|"""[\s\S]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?/g;
const JAVA_LANDMARK =
  /[{}]|\bpackage\s+([\p{L}\d_$.]+)|\bpublic\b|\b(?:class|interface|enum|record)\s+([\p{L}\d_$]+)|\bvoid\s+main\s*\(/gu;

/** The file must have the public class's name, and the class to start is the one with `main`. */
function arrangeJava(code: string): { file: string; main: string } {
  let [depth, isPublic, scope, current] = [0, false, "", "Main"];
  let [file, main]: (string | undefined)[] = [];
  for (const [mark, inPackage, type] of code.replace(JAVA_NOISE, " ").matchAll(JAVA_LANDMARK)) {
    if (mark === "{") depth++;
    else if (mark === "}") depth--;
    else if (mark.startsWith("void")) main ??= depth === 1 ? current : undefined;
    else if (depth > 0) continue;
    else if (inPackage) scope = `${inPackage}.`;
    else if (type) [current, file] = [type, isPublic ? (file ?? type) : file];
    else isPublic = true;
  }
  return { file: `${file ?? "Main"}.java`, main: scope + (main ?? file ?? current) };
}

/** Without its opening tag, PHP would print the code. */
function arrangePhp(code: string): { code: string } {
  return { code: /<\?(php|=)/i.test(code) ? code : `<?php ${code}` };
}
