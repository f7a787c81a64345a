import { expect, test } from "vitest";
import { requireNewApart } from "./separation.ts";

const OVER_TCP = "postgres://app:secret@127.0.0.1:6543/app";

function start(given, databaseUrl = OVER_TCP, sandbox = "bubblewrap") {
  const grants = { read: [], write: [], network: false, net: [], env: [], gpu: false, ...given };
  return () => requireNewApart({ databaseUrl }, { sandbox, grants }, []);
}

test.each([
  [{ network: true }, OVER_TCP, "the machine's own network"],
  [{ write: ["/srv/out"] }, OVER_TCP, "everyone's code can write"],
  [{ read: ["/"] }, OVER_TCP, "processes or sockets"],
  [{ read: ["/run/postgresql"] }, OVER_TCP, "processes or sockets"],
  [{ read: ["/srv"] }, "postgres://app@/app?host=/srv/sockets", "processes or sockets"],
  [{ read: ["/srv"] }, "postgres://%2Fsrv%2Fsockets/app", "processes or sockets"],
  [{ net: ["localhost:6543"] }, OVER_TCP, "own database"],
  [{ net: ["db.example.com:5432"] }, "postgres://DB.example.com/app", "own database"],
  [{ env: ["SESSIONWELL_DATABASE_URL"] }, OVER_TCP, "own variable"],
])("%j is refused", (grants, databaseUrl, why) => {
  expect(start(grants, databaseUrl)).toThrow(why);
});

test.each(["landlock", "seatbelt", "none"])("%s does not keep people apart", (sandbox) => {
  expect(start({}, OVER_TCP, sandbox)).toThrow("could not keep people apart");
});

test("data to read, another service and its password are fine", () => {
  expect(
    start({ read: ["/srv/data"], net: ["localhost:5432"], env: ["PGPASSWORD"], gpu: true }),
  ).not.toThrow();
});
