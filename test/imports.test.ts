import { expect, test } from "vitest";
import { faultOf } from "../scripts/check-imports.mjs";

test("the import check knows the layers", () => {
  expect(faultOf("dispatch/dispatcher.ts", "sessions/tools.ts")).toBeUndefined();
  expect(faultOf("core/tool.ts", "sessions/tools.ts")).toMatch(/may not import/);
  expect(faultOf("sessions/runs.ts", "device/local/local-device.ts")).toMatch(/only through/);
});
