import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { compileCached } from "./code-cache.ts";

test("a code cache is used only while it is whole, and only for the source that it was made from", () => {
  const folder = mkdtempSync(join(tmpdir(), "code-cache-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const bundle = join(folder, "bundle.cjs");
  const cache = join(folder, `cache-${process.version}-${process.arch}`);
  function start(): unknown {
    const { run, saveCache } = compileCached(bundle, join(folder, "cache"));
    const exported = run();
    saveCache();
    return exported;
  }
  for (const word of ["damaged", "healthy"]) {
    writeFileSync(bundle, `module.exports = "${word}"`);
    expect(start()).toBe(word);
  }
  const whole = readFileSync(cache);
  expect(start()).toBe("healthy");
  expect(readFileSync(cache)).toEqual(whole);
  const altered = Buffer.from(whole.toString("latin1").replace("healthy", "wealthy"), "latin1");
  for (const damaged of [altered, whole.subarray(0, -20), Buffer.alloc(4), Buffer.alloc(0)]) {
    writeFileSync(cache, damaged);
    expect(start()).toBe("healthy");
    expect(readFileSync(cache)).not.toEqual(damaged);
  }
});
