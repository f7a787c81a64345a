import { eachMatch, endOf, type Finding, matchAt, type Rule } from "./rule.ts";
import { isLiteral, looksLikePassword, report, valueAt } from "./values.ts";

/** A short flag means a password only to certain programs. Each pattern ends where the password starts. */
const PASSWORD_ARGUMENTS: [programs: string, upToPassword: RegExp][] = [
  ["mysql mysqldump mysqladmin mariadb 7z 7za unrar", /[^\n|;&]{0,300}? -p(?=\S)/y],
  ["sshpass", / -p ?/y],
  ["mongo mongosh mongodump mongorestore login", /[^\n|;&]{0,300}? -p[ =]/y],
  ["redis-cli", /[^\n|;&]{0,300}? -a /y],
  ["sqlcmd bcp zip unzip ipmitool mosquitto_pub mosquitto_sub", /[^\n|;&]{0,300}? -P ?/y],
  ["ldapsearch ldapadd ldapmodify", /[^\n|;&]{0,300}? -w /y],
  [
    "curl http https",
    /(?= )(?:[^\n|;]|\\\n){0,600}? (?:-[a-zA-Z]{0,4}[uUa] ?|--(?:proxy-)?user[ =]|--auth[ =])["']?[^\s:"']{0,80}:(?!\/\/)/y,
  ],
  ["smbclient", /[^\n|;&]{0,300}? -U ?["']?[^\s%]{1,80}%/y],
  ["htpasswd", / -[a-zA-Z]{0,4}b[a-zA-Z]{0,4} (?:[^\s]{0,100}[./]\S{1,100} )?\S{1,80} /y],
  ["sqlplus", / (?:-\w )?\w{1,40}\/(?=\w)/y],
  ["openssl", /[^\n|;&]{0,300}? (?:-k |-pass\w{0,4} pass:)/y],
  ["ConvertTo-SecureString", / (?:-String )?(?=["'])/y],
  ["net", / user \S{1,80} (?!\/)/y],
  ["ssh-keygen", /[^\n|;&]{0,300}? -N /y],
];
const BY_PROGRAM = new Map(
  PASSWORD_ARGUMENTS.flatMap(([programs, pattern]) =>
    programs.split(" ").map((name) => [name, pattern] as const),
  ),
);
const PROGRAM = new RegExp(`(?:${[...BY_PROGRAM.keys()].join("|")}) `, "g");
const PIPED =
  /\| ?(?:sudo -S|chpasswd|[^\n|]{0,80}--password-stdin)(?<=(echo (?:-n )?["']?(?:\w{1,32}:)?)([^\s"']{1,200})(["']? ?\|[^\n|]{1,100}))/g;

const FLAG = / -[-A-Za-z]|sqlplus |net user /g;
const AFTER_USER = / -(?:u|-user|-username) [^\s:]{1,80} -p /y;
/** mysql's `-p` followed by a space prompts, and the next word names a database. */
const isPasswordOfAnyProgram = (value: string) => looksLikePassword(value) && /[A-Z]/.test(value);
const LONGEST_COMMAND = 600;

function findArgument(
  text: string,
  upToPassword: RegExp | undefined,
  index: number,
  isPassword: (value: string) => boolean,
  found: Finding[],
): void {
  const flag = upToPassword && matchAt(upToPassword, text, index);
  const value = flag && valueAt(text, endOf(flag));
  if (value && !value.text.startsWith("-") && isPassword(value.text)) report(text, value, "password", found);
}

export const findCommandPasswords: Rule = (text, found) => {
  let done = 0;
  // Flags are rarer and quicker to find than programs, so only the text before one is searched.
  eachMatch(FLAG, text, (flag) => {
    const from = Math.max(done, flag.index - LONGEST_COMMAND);
    done = endOf(flag);
    eachMatch(PROGRAM, text.slice(from, done), (program) => {
      if (/\w/.test(text[from + program.index - 1] ?? "")) return;
      findArgument(text, BY_PROGRAM.get(program[0].trimEnd()), from + endOf(program) - 1, isLiteral, found);
    });
    findArgument(text, AFTER_USER, flag.index, isPasswordOfAnyProgram, found);
  });
  if (!text.includes("echo ")) return;
  eachMatch(PIPED, text, (pipe) => {
    const [, , password = "", after = ""] = pipe;
    const end = endOf(pipe) - after.length;
    if (isLiteral(password)) found.push({ kind: "password", start: end - password.length, end });
  });
};
