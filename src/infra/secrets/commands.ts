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
/** To any program, `-p` near a user's name is a port, a project or a password; the value tells which. */
const BESIDE_USER =
  / -[pP][ =](?:(?<= -(?:[uU]|-?user(?:name)?|-login)[ =][^\n|;&]{1,120})|(?=\S{1,80} [^\n|;&]{0,80}?(?<= )-(?:[uU]|-?user(?:name)?|-login)[ =]))/y;
/** mysql's `-p` followed by a space prompts, and the next word names a database. */
const AFTER_OTHER_USE =
  /(?<=\b(?:mysql\w{0,5}|mariadb|docker|podman|systemctl|journalctl|git|cargo) [^\n|;&]{0,200})/y;
/** A subcommand about an account, then the user's name; a password given by position ends the command. */
const ACCOUNT_VERB = /(?<= (?:login|signin|auth|(?:set-?)?passw(?:or)?d|(?:add|create|new)[-_]?user)) /y;
const UP_TO_LAST_ARGUMENT = /[A-Za-z][\w.@-]{1,60} (?=\S{6,80}(?:[ \t]{0,4}(?:[\n`|;&]|$)| -))/y;
const NOT_A_USER = /(?:to|on|in|at|for|from|via|with|using|is|and|or|uses?|the|page|flow|login|token) /y;

function isPasswordOfAnyProgram(value: string): boolean {
  const isAddressOrId = /[/:=]|\.[a-z\d]{1,8}$|^[\da-f]{7,}$|^[A-Z]+-\d+$|^[a-z\d]+(?:[-_][a-z\d]+)+$/.test(
    value,
  );
  return looksLikePassword(value) && !isAddressOrId && /[A-Z!@#$%^&*]|\d.*\d/.test(value);
}

const hasCapital = (value: string) => isPasswordOfAnyProgram(value) && /[A-Z]/.test(value);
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

/** This is called at the end of each keyword, since a search of its own would slow every text. */
export function findAfterSubcommand(text: string, end: number, found: Finding[]): void {
  if (matchAt(ACCOUNT_VERB, text, end) && !matchAt(NOT_A_USER, text, end + 1))
    findArgument(text, UP_TO_LAST_ARGUMENT, end + 1, isPasswordOfAnyProgram, found);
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
    if (!matchAt(BESIDE_USER, text, flag.index)) return;
    const isPassword = matchAt(AFTER_OTHER_USE, text, flag.index) ? hasCapital : isPasswordOfAnyProgram;
    findArgument(text, BESIDE_USER, flag.index, isPassword, found);
  });
  if (!text.includes("echo ")) return;
  eachMatch(PIPED, text, (pipe) => {
    const [, , password = "", after = ""] = pipe;
    const end = endOf(pipe) - after.length;
    if (isLiteral(password)) found.push({ kind: "password", start: end - password.length, end });
  });
};

/** Calls whose second argument is a password or a signing key, found from the comma, which is quicker. */
const UP_TO_SECOND_ARGUMENT =
  /, ?(?=["'])(?<=(?:login|authenticate|Credentials?|jwt\.(?:sign|verify|encode|decode))\((?:\{[^{}\n]{0,120}\}|[^,()\n]{1,80}), ?)/g;

export const findCallArguments: Rule = (text, found) => {
  eachMatch(UP_TO_SECOND_ARGUMENT, text, (call) => {
    const value = valueAt(text, endOf(call));
    if (value && looksLikePassword(value.text)) report(text, value, "credential", found);
  });
};
