import fc from "fast-check";
import { expect, test } from "vitest";
import { TerminalText } from "./terminal-text.ts";

function shown(...chunks) {
  const terminal = new TerminalText();
  return chunks.map((chunk) => terminal.write(Buffer.from(chunk))).join("") + terminal.end();
}

test.each([
  ["colours", "\x1b[1;31mred\x1b[0m\x1b[K\n", "red\n"],
  ["a link", "\x1b]8;;file\x1b\\name\x1b]8;;\x07", "name"],
  ["Windows line ends", "a \r\n\r\nb\r\n", "a \n\nb\n"],
  ["a bar", "\r10%\r50%\r100%\ndone\n", "100%\ndone\n"],
  ["a bar that rewinds last", "1\r2\r3\r", "3"],
  ["a bar rubbed out with spaces", "\r50%\r   \r", ""],
  ["a bar that erases its line", "50%\x1b[2K\x1b[1Gdone\n", "done\n"],
  ["a spinner", "wait |\b/\b😀\bok", "wait ok"],
  ["nested bars", "\ra0\n\rb0\x1b[A\ra1\n\rb1\x1b[A\n\r  \x1b[A\ra2\n", "a2\n"],
  ["a block drawn again", "a0\nb0\n\x1b[2Aa1\nb1\n\x1b[2Aa2\nb2\nend\n", "a0\nb0\na2\nb2\nend\n"],
])("%s", (_name, printed, expected) => {
  expect(shown(printed)).toBe(expected);
});

test("a bar stays open while a plain line is given up", () => {
  const terminal = new TerminalText();
  expect(terminal.write(Buffer.from("one\ntw"))).toBe("one\n");
  expect(terminal.takePlainLine()).toBe("tw");
  expect(terminal.write(Buffer.from("o\n\r5%"))).toBe("o\n");
  expect([terminal.takePlainLine(), terminal.redrawnText]).toEqual(["", "5%"]);
});

test("the text is the same however the bytes are chunked, and holds no control codes", () => {
  const controls = ["\n", "\r", "\b", "\x1b", "\x07", "\x1b[A", "\x1b[2A", "\x1b[K", "\x1b[31m", "\x1b]0;"];
  const piece = fc.constantFrom(...controls, ..."ab 1[]\\é€😀");
  const property = fc.property(fc.array(piece, { size: "medium" }), fc.array(fc.nat()), (pieces, places) => {
    const bytes = Buffer.from(pieces.join(""));
    const cuts = [0, ...places.map((place) => place % (bytes.length + 1)).sort((a, b) => a - b)];
    const whole = shown(bytes);
    expect(shown(...cuts.map((cut, at) => bytes.subarray(cut, cuts[at + 1])))).toBe(whole);
    expect(shown(...[...bytes].map((byte) => [byte]))).toBe(whole);
    expect([..."\r\b\x1b\ufffd"].filter((unwanted) => whole.includes(unwanted))).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
