import { anyOf, eachMatch, endOf, matchAt, type Rule } from "./rule.ts";
import { isLiteral, looksRandom } from "./values.ts";

const AUTHORITY = /:\/\/|@tcp\(/g;
const USER_AND_PASSWORD = /([^\s:/"'`]{0,100}):([^\s"'`/]{1,2000}|[^\s"'`@:]{1,100})@(?=[\w[$<{])/y;
const TOKEN_AS_USER = /([\w-]{20,500})(?::|:x-oauth-basic)?@/y;
const BEFORE_TCP = /(?<=\w:([^\s:"'`]{1,100}))/y;
const WEBHOOK = anyOf(
  "y",
  /hooks\.[\w.-]{1,60}\/(?:[\w-]{1,60}\/){1,5}([\w-]{16,200})/,
  /[\w.:-]{1,100}\/(?:[\w@-]{1,80}\/){0,4}(?:web)?hooks?(?:b2)?\/(?:[\w@-]{1,80}\/){0,3}([\w-]{20,200})/,
  /api\.telegram\.org\/bot(\d{6,12}:[\w-]{30,60})/,
);

/** A line of PostgreSQL's password file: host, port, database, user, password. */
const PGPASS = /:[56]432:[\w*-]{1,63}:[\w*.-]{1,63}:([^\s"'`]{1,200})/g;

export const findUrlSecrets: Rule = (text, found) => {
  if (!text.includes(":")) return;
  eachMatch(PGPASS, text, (line) => {
    const [, password = ""] = line;
    if (isLiteral(password))
      found.push({ kind: "password", start: endOf(line) - password.length, end: endOf(line) });
  });
  eachMatch(AUTHORITY, text, (mark) => {
    if (mark[0] !== "://") {
      const password = matchAt(BEFORE_TCP, text, mark.index)?.[1] ?? "";
      if (isLiteral(password))
        found.push({ kind: "password", start: mark.index - password.length, end: mark.index });
      return;
    }
    const start = endOf(mark);
    const login = matchAt(USER_AND_PASSWORD, text, start);
    const password = login?.[2] ?? "";
    const isPortAndPath = /^\d{1,5}[/?]/.test(password);
    if (login && !isPortAndPath && isLiteral(password)) {
      found.push({ kind: "password", start: endOf(login) - 1 - password.length, end: endOf(login) - 1 });
    }
    const user = matchAt(TOKEN_AS_USER, text, start)?.[1] ?? "";
    if (looksRandom(user)) found.push({ kind: "token", start, end: start + user.length });
    const hook = matchAt(WEBHOOK, text, start);
    const token = hook?.slice(1).find(Boolean) ?? "";
    if (hook && looksRandom(token))
      found.push({ kind: "webhook", start: endOf(hook) - token.length, end: endOf(hook) });
  });
};
