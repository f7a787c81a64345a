import { afterEach, describe, expect, test, vi } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { BrokenPromises } from "../../infra/home/broken-promises.ts";
import { OwnServices } from "../grants/own-services.ts";
import { requireNewApart } from "./separation.ts";

const HOME = "/no/such/home";
const OVER_TCP = "postgres://app:secret@127.0.0.1:6543/app";

function start(given, databaseUrl = OVER_TCP, sandbox = "bubblewrap") {
  const grants = { read: [], write: [], network: false, net: [], env: [], gpu: false, ...given };
  return () => requireNewApart({ databaseUrl, home: HOME }, { sandbox, grants }, []);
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

test("a sandbox that doctor has seen leak does not keep people apart", async () => {
  const home = scratchFolder();
  await new BrokenPromises(home, "bubblewrap").update(["network", "disk"], []);
  expect(() => requireNewApart({ home }, { sandbox: "bubblewrap" }, [])).toThrow(
    "failed to enforce network.",
  );
});

test("data to read, another service and its password are fine", () => {
  expect(
    start({ read: ["/srv/data"], net: ["localhost:5432"], env: ["PGPASSWORD"], gpu: true }),
  ).not.toThrow();
});

describe("in a cluster", () => {
  const nats = {
    urls: ["nats://token-for-nats@queue.example.com", "tls://127.0.0.1:4300"],
    creds: "/srv/keys/nats.creds",
  };
  const settings = {
    databaseUrl: "postgres://app@db.example.com/app",
    home: HOME,
    userHome: "/srv/user",
    cluster: { nats },
  };
  const interpreter = { path: "/opt/python/bin/python", prefixes: ["/opt/python"], importPaths: [] };
  afterEach(() => void vi.unstubAllEnvs());

  function startWith(given, env = {}, lasting = []) {
    for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) vi.stubEnv(name, undefined);
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const grants = { read: [], write: [], network: false, net: [], env: [], gpu: false, ...given };
    return () => requireNewApart(settings, { sandbox: "bubblewrap", grants, interpreter }, lasting);
  }

  test.each([
    [{ net: ["queue.example.com:4222"] }, {}, "own NATS"],
    [{ net: ["localhost:4300"] }, {}, "own NATS"],
    [{ net: ["bucket.s3.example.com:443"] }, { AWS_ENDPOINT_URL: "https://s3.example.com" }, "own S3"],
    [
      { net: ["localhost:911"] },
      { AWS_CONTAINER_CREDENTIALS_FULL_URI: "http://127.0.0.1:911/" },
      "keys for S3",
    ],
    [{ env: ["AWS_SECRET_ACCESS_KEY"] }, {}, "own variable"],
    [{ env: ["KEY"] }, { KEY: "is made-up-key", AWS_SECRET_ACCESS_KEY: "made-up-key" }, "own variable KEY"],
    [{ env: ["QUEUE"] }, { QUEUE: nats.urls[0] }, "own variable QUEUE"],
    [{ env: ["PGPASSWORD"] }, { PGPASSWORD: "made-up" }, "own variable"],
    [{ read: ["/srv/keys"] }, {}, "own credentials"],
    [{ read: ["/srv/user/.aws/credentials"] }, {}, "own credentials"],
    [{ read: ["/data"] }, { AWS_SHARED_CREDENTIALS_FILE: "/data/aws" }, "own credentials"],
    [{}, { AWS_CONFIG_FILE: "/usr/local/etc/aws" }, "own credentials"],
    [{}, { AWS_WEB_IDENTITY_TOKEN_FILE: "/opt/python/token" }, "own credentials"],
  ])("%j is refused with %j", (grants, env, why) => {
    expect(startWith(grants, env)).toThrow(why);
  });

  test("a saved value is judged too", () => {
    expect(startWith({}, {}, [{ kind: "env", value: "T", saved: "token-for-nats" }])).toThrow(
      "own variable T",
    );
  });

  test("other data, ports and variables are fine", () => {
    const grants = { read: ["/srv/data"], net: ["queue.example.com:443"], env: ["API_KEY"] };
    expect(startWith(grants, { API_KEY: "another-key" })).not.toThrow();
  });

  test("probes and installers get none of the server's variables", () => {
    const env = { PATH: "/bin", AWS_PROFILE: "team", SESSIONWELL_NATS_URL: nats.urls[0], COPY: nats.urls[0] };
    expect(new OwnServices(settings, env).withoutOwnVariables()).toEqual({ PATH: "/bin" });
  });
});
