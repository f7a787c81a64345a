import { expect, test } from "vitest";
import { faultOf } from "./log.ts";

test.for([
  Object.assign(new TypeError("marked"), { code: "marked", name: "marked", detail: "marked" }),
  new Error("first line\n    at marked (/marked.js:1:1)"),
  new Error("outer", { cause: new Error("marked") }),
])("a fault says where it happened, and nothing that %s quotes", (error) => {
  const fault = faultOf(error);
  expect(JSON.stringify(fault)).not.toContain("marked");
  expect(fault.at?.[0]).toContain("log.test.ts");
});

test("a system error keeps its code, and a thrown text only its type", () => {
  expect(faultOf(Object.assign(new Error("marked"), { code: "ENOSPC" })).code).toBe("ENOSPC");
  expect(faultOf("marked")).toEqual({ type: "string" });
});
