import { expect, test } from "vitest";
import { programFor } from "./run-once.ts";

const MAIN = "public static void main(String[] a) {}";

test.for([
  [`class Helper {}\nclass App { ${MAIN} }`, "Main.java", "App"],
  [`package a.b;\npublic final class Größe { static class Inner {} ${MAIN} }`, "Größe.java", "a.b.Größe"],
  [
    `// public class No {\n/* class No */ class A { String s = "} public class No"; char c = '{'; ${MAIN} }`,
    "Main.java",
    "A",
  ],
  [`public record Point(int x) {}\nclass Use { ${MAIN} }`, "Point.java", "Use"],
])("Java's file and main class are those of %j", ([code, file, main]) => {
  const program = programFor("java", code, "/jdk/bin/javac", "/work", 1024);
  expect([...Object.keys(program.files), program.run[0], program.run.at(-1)]).toEqual([
    file,
    "/jdk/bin/java",
    main,
  ]);
});

test("a path stays one word, whatever is in it", () => {
  expect(programFor("c", "", "/my tools/cc", "/a $TOOL b", 1024).compile).toEqual(
    expect.arrayContaining(["/my tools/cc", "-I/a $TOOL b"]),
  );
});
