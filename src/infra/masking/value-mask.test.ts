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

test("however a stream is cut, its pieces of a token and whole hosts are masked as in one text", () => {
  const values = { TOKEN: "tok-4fQ9zLx81mPbV7€aa", DB_HOST: "db.internal.example.test", PIN: "8214" };
  const parts = fc.constantFrom(
    ...Object.values(values),
    "4fQ9zLx81mPbV",
    "db.internal.exa",
    "tok-",
    " ",
    "\n",
    "€",
  );
  const mask = new ValueMask().add(values);
  fc.assert(
    fc.property(fc.array(parts, { maxLength: 12 }), fc.integer({ min: 1, max: 30 }), (chosen, size) => {
      const bytes = Buffer.from(chosen.join(""));
      const passed = [];
      for (let at = 0; at < bytes.length; at += size)
        passed.push(mask.pass("out", bytes.subarray(at, at + size)));
      const text = Buffer.concat([...passed, mask.release("out") ?? Buffer.of()]).toString();
      expect(text).toBe(mask.text(chosen.join("")));
      expect(text).not.toMatch(/9zLx81m|example\.test|8214/);
    }),
    { seed: 7 },
  );
});

test.for([
  ["DB_PASS", "correct-horse-battery", "correct-horse-ba"],
  ["ANYTHING", "ghx_Qm3kV8zLw2RtY6uPa9", "V8zLw2RtY6uP"],
  ["AWS_SECRET", "/Qm3kV8zLw2/RtY6uPa9", "m3kV8zLw2/RtY"],
  ["URL", "postgres://me:made-up%40pass-word-1@db.test/app", "made-up@pass-w"],
  ["URL", "https://api.test/v1?user=me&api_key=abcdefghijklmnop", "bcdefghijklmn"],
  ["HOOK", "https://hooks.test/services/Qm3kV8zLw2RtY6uPa9Xc4d", "V8zLw2RtY6uP"],
  ["JDBC", "jdbc:sqlserver://db.test:1433;user=sa;password=made@up-pass-word", "made@up-pass-w"],
  ["DSN", "Server=x;User Id=sa;Password=made&up, pass-word;", "up, pass-word"],
  ["DSN", "Password={made;up-pass-word};Server=db.test", "made;up-pass-"],
  ["DSN", "app:made-up-pass-word@tcp(db.test:3306)/app", "up-pass-word"],
  ["RPC", "https://node.test/v3/0f3c9a71be2d48c6a5e07d19b4f8c2a6", "0f3c9a71be2d48c6a5"],
  ["SIGNING_KEY_2", "only-lower-case-words", "lower-case-w"],
  ["DSN", "Server=db.test;Password=made-up-pass-word;", "de-up-pass-word"],
  ["ACCOUNT", '{"host": "db.test", "private_key": "first-line-of-it\\nsecond-line-of-it"}', "second-line-o"],
])("a piece of the secret in %s=%s is masked", ([name, value, piece]) => {
  expect(new ValueMask().add({ [name]: value }).text(`<${piece}...>`)).toBe(`<[masked ${name}]...>`);
});

test.for([
  ["DB_PASS", "correct-horse-battery", "correct-hor"],
  ["PGHOST", "analytics-db.internal.test", "other-db.internal.test"],
  ["UPSTREAM", "ec2-54a1b2c3d.compute.test:5432", "ec2-54a1b2c3d.compute"],
  ["DATA", "/home/someone/Projects/data2", "/home/someone/Projects"],
  ["SSH_KEY", "/home/someone/.ssh/id_ed25519", "/home/someone/.ssh"],
  ["TOKEN_FILE", "secrets/of/the/team.txt", "secrets/of/the/"],
  [
    "DATABASE_URL",
    "postgres://me:made-up@analytics.internal.test/warehouse",
    "analytics.internal.test/warehouse",
  ],
  ["DSN", "host=analytics.internal.test password=made-up", "analytics.internal.test"],
  ["BROKERS", "Kafka1.corp.example.test:9092", "Kafka2.corp.example.test"],
  ["MODEL_CACHE", "data/Models/BertBase", "data/Models/Other"],
  ["SSH_KEY", "keys/deploy/id_ed25519.pem", "keys/deploy/id.txt"],
  ["OAUTH_PROVIDER", "accounts.example.test", "accounts.example.org"],
  ["DSN", "app:made-up@tcp(analytics.internal.test:3306)/app", "analytics.internal.test"],
  ["DSN", "jdbc:oracle:thin:app/made-up@analytics.internal.test:1521", "analytics.internal.test"],
  ["REGION", "ap-southeast-2", "ap-southeast-1"],
])("%s=%s is masked whole, and %s is not", ([name, value, text]) => {
  expect(new ValueMask().add({ [name]: value }).text(`${value} ${text}`)).toBe(`[masked ${name}] ${text}`);
});

test("a common setting is not masked, unless it is a password", () => {
  const mask = new ValueMask().add({ NODE_ENV: "test", DB_PASSWORD: "debug" });
  expect(mask.text("import pytest, debug")).toBe("import pytest, [masked DB_PASSWORD]");
});

test("a finished line or word is not held back", () => {
  const mask = new ValueMask().add({ KEY: "first-line-of-it\nsecond-line-of-it" });
  expect(mask.pass("out", Buffer.from("started\nstep 1 ")).toString()).toBe("started\nstep 1 ");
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
