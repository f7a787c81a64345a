import fc from "fast-check";
import { expect, test } from "vitest";
import { ValueMask } from "./value-mask.ts";

test("however output is cut into pieces, the same is masked and nothing else is lost", () => {
  const parts = fc.array(fc.constantFrom("abab€c", "ab", "a", "€", "\n", "1"), { maxLength: 12 });
  fc.assert(
    fc.property(parts, fc.integer({ min: 1, max: 9 }), (chosen, size) => {
      const mask = new ValueMask();
      mask.add({ KEY: "abab€c", SHORT: "1" });
      const bytes = Buffer.from(chosen.join(""));
      const passed = [];
      for (let at = 0; at < bytes.length; at += size)
        passed.push(mask.pass("out", bytes.subarray(at, at + size)));
      const text = Buffer.concat([...passed, mask.release("out") ?? Buffer.of()]).toString();
      expect(text).toBe(chosen.join("").replaceAll("abab€c", "[masked KEY]"));
    }),
    { seed: 7 },
  );
});

test("a URL's password is masked by itself too", () => {
  const mask = new ValueMask();
  mask.add({ URL: "postgres://me:made-up@db.test/app" });
  expect(mask.whole(Buffer.from("me made-up db.test")).toString()).toBe("me [masked URL] db.test");
});

test.for(["made+up%2Fword%21", "made%20up/word%21", "made%20up%2Fword!"])("%s is masked", (spelling) => {
  const mask = new ValueMask();
  mask.add({ KEY: "made up/word!" });
  expect(mask.whole(Buffer.from(spelling)).toString()).toBe("[masked KEY]");
});
