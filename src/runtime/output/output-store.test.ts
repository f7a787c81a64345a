import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DAMAGED, HARMS } from "../../../test/support/damage.ts";
import { scratchFolder } from "../../../test/support/folders.ts";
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

test.for(Object.keys(HARMS))(
  "text and pictures that are %s are called damaged, and later ones are whole",
  (harm) => {
    const folder = scratchFolder();
    const view = { mostBytes: 100 };
    const drawn = [{ mimeType: "image/png", data: "AAAA".repeat(50) }];
    const record = (store, text) => {
      store.receive("stdout", Buffer.from(text));
      store.addRich({ kind: "display", data: { "image/png": drawn[0].data } }, { picture: drawn[0] });
      const { output, rich } = store.take();
      return { text: output, pictures: rich };
    };
    const earlier = record(new OutputStore(folder, 10 ** 7), "earlier\n".repeat(100_000));
    for (const log of ["output", "pictures"]) HARMS[harm](join(folder, log, "0"));
    const store = new OutputStore(folder, 10 ** 7);
    store.resume({ text: earlier.text.end, rich: earlier.pictures.end });
    const later = record(store, "later\n".repeat(100_000));
    for (const offset of [undefined, 400_000])
      expect(store.read(earlier.text, { ...view, offset }).text).toMatchObject({
        stdout: "",
        stderr: DAMAGED,
      });
    expect(store.read(later.text, { mostBytes: 6, offset: 300_000 }).text.stdout).toBe("later\n");
    expect(store.readPictures(earlier.pictures)).toBeUndefined();
    expect(store.readPictures(later.pictures)).toEqual(drawn);
  },
);
