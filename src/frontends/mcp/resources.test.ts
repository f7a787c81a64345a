import { expect, test } from "vitest";
import { serveResources } from "./resources.ts";

function listWhenFilesAnswer(code) {
  const handlers = {};
  const callTool = async (name) => ({
    result:
      name === "session_list"
        ? { ok: true, sessions: [{ session_id: "ses_1" }] }
        : { ok: false, code, error: "Refused.", remedy: "Wait." },
  });
  const server = { setRequestHandler: (method, handler) => Object.assign(handlers, { [method]: handler }) };
  serveResources(server, callTool);
  return handlers["resources/list"]({});
}

test("a list of resources leaves out a session that has gone, but is refused when a limit cuts it short", async () => {
  expect((await listWhenFilesAnswer("not_found")).resources).toEqual([]);
  await expect(listWhenFilesAnswer("resource_exhausted")).rejects.toThrow("Refused. Wait.");
});
