import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { OutputStore } from "./output-store.ts";

function storeOf(mostBytes) {
  const folder = mkdtempSync(join(tmpdir(), "sw-output-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return new OutputStore(folder, mostBytes);
}

function textOf(store) {
  store.finishLines();
  return store.read({ start: 0, end: store.size }, { mostBytes: 1000 }).text;
}

test("the output limit cuts no character", () => {
  const store = storeOf(7);
  store.receive("stdout", Buffer.from("€€€€"));
  expect([textOf(store).stdout, store.isFlooded]).toEqual(["€€", true]);
});

test.each(["\rbar", "\rbar\n"])("a note follows %j on a line of its own", (printed) => {
  const store = storeOf(100);
  store.receive("stderr", Buffer.from(printed));
  store.addNote("Note.");
  expect(textOf(store).stderr).toBe("bar\n[sessionwell] Note.\n");
});
