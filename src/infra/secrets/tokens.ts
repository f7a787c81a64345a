import { anyOf, eachMatch, endOf, type Kind, matchAt, type Rule } from "./rule.ts";
import { looksRandom } from "./values.ts";

/** Formats that name their vendor. Each is tried at the start of a word. */
const FORMATS: [Kind, RegExp][] = [
  ["AWS key", /(?:AKIA|ASIA|ABIA)[A-Z\d]{16}\b/],
  ["Anthropic key", /sk-ant-[\w-]{20}/],
  ["GitHub token", /(?:gh[pousr]|github_pat)_\w{20}/],
  ["GitLab token", /gl(?:pat|ptt|rt|dt|cbt|oas|soat)-[\w-]{20}/],
  ["Google credential", /AIza[\w-]{30}|ya29\.[\w.-]{20}|GOCSPX-[\w-]{20}|1\/\/0[\w-]{40}/],
  ["Slack token", /(?:xox[a-z]|xapp)-\d[\w-]{20}/],
  ["Stripe key", /(?:[sr]k_(?:live|test)|whsec)_\w{16}/],
  ["JWT", /eyJ[\w-]{8,2000}\.[\w-]{2,8000}\.[\w.-]{8}/],
  ["private key", /AGE-SECRET-KEY-1\w{20}|LS0tLS1CRUdJTi[\w+/]{0,20}(?:UFJJVkFURS|BSSVZBVEUg|QUklWQVRF)/],
  [
    "API key",
    /sk-[\w-]{20}|SG\.[\w-]{20,24}\.[\w-]{20}|(?:hf|npm(?!-[\da-f]{32})|gsk|r8|ntn|sbp|glsa|glc|pplx|xai|fw|rubygems)[_-][A-Za-z\d]{24}/,
  ],
  ["API key", /(?:dapi|key-|shp[a-z]{2}_|do[opr]_v1_|pul-|SK)[a-f\d]{32}|[a-f\d]{32}-us\d/],
  [
    "token",
    /(?:pypi-Ag|waka_|EAA[B-Z](?=[A-Za-z\d]{100})|hv[sbr]\.|dp\.[a-z]{2}\.|tskey-|ATATT|AKCp|PMAK-|NRAK-|sq0[a-z]{3}-|xkeysib-)[\w.-]{20}/,
  ],
  [
    "token",
    /pat[A-Za-z\d]{14}\.[a-f\d]{64}|[A-Za-z\d]{14}\.atlasv1\.\w{40}|\bs\.[A-Za-z\d]{24}\b|re_[A-Za-z\d]{8}_[A-Za-z\d]{24}/,
  ],
  ["token", /\d{8,10}:AA[\w-]{30}|[\w~.-]{3}\dQ~[\w~.-]{30}|[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27}/],
];
const STICKY_FORMATS = FORMATS.map(([kind, format]) => [kind, new RegExp(format, "y")] as const);
const ANY_FORMAT = anyOf("y", ...FORMATS.map(([, format]) => format));

/** An unknown vendor's token: a short prefix, then a long random body. */
const PREFIXED = /((?:[A-Za-z][A-Za-z\d]{0,11}[_.-]){1,3})([A-Za-z\d][\w-]{19,200})/y;
const SECRET_PREFIX =
  /(?:^|[_.-])(?:[a-z]{0,3}(?:sk|pat|key|tok|tkn)|pt|[a-z]*(?:secret|token)|api|live|sec|priv|auth)[_.-]/i;
const ID_PREFIX =
  /^(?:pk|pub|public|sha\d*|md5|ses|run|snap|conv|session|(?:srv)?toolu|msg|req|call|chatcmpl|resp|file|thread|asst|cs|price|user|org|evt|acct|index|chunk|commit|cache|id|dpl|prj|team|hash|digest|tx|blob)[_.-]/i;

/** Every format is this long; finding such runs first lets the engine skip over ordinary words. */
const LONG_RUN = new RegExp(`${"[\\w.~:/-]".repeat(20)}[\\w.~:/-]*`, "g");
const WORD_START = /(?<![A-Za-z\d])[A-Za-z\d]|(?<=\\[nrt]|%3D)\w|gh[pousr]_|sk-ant-|AKIA/g;
const REST_OF_TOKEN = /(?:[\w~+=-]|\.(?=[\w-]{6})){0,20000}/y;

function hasUnknownVendor(text: string, index: number): boolean {
  const match = matchAt(PREFIXED, text, index);
  if (!match || /[\w-]/.test(text[index - 1] ?? "")) return false;
  const [whole, prefix = "", body = ""] = match;
  if (!/\d/.test(body) || ID_PREFIX.test(prefix) || /^[\da-f]{8}-[\da-f]{4}-/.test(body)) return false;
  if (/^\.[a-z]{2,5}\b/.test(text.slice(index + whole.length, index + whole.length + 7))) return false;
  if (SECRET_PREFIX.test(prefix)) return /[A-Za-z\d]{20}/.test(body) && looksRandom(body);
  if (/^[a-z]{2,10}_$/.test(prefix) && /^[\da-f]{40,}$/.test(body))
    return !/[/.]/.test(text[index - 1] ?? "");
  // Object ids have prefixes too, but are shorter, or of one case, or part of a path.
  const isLongAndMixed = body.length >= 28 && /[A-Za-z\d]{20}/.test(body) && /[a-z][A-Z]/.test(body);
  return isLongAndMixed && /^[a-z\d_]+[_-]$/.test(prefix) && text[index - 1] !== "/" && looksRandom(body);
}

function kindAt(text: string, index: number): Kind | undefined {
  if (matchAt(ANY_FORMAT, text, index)) {
    for (const [kind, format] of STICKY_FORMATS) {
      if (!matchAt(format, text, index)) continue;
      const head = /^[\w.~:/-]*/.exec(text.slice(index, index + 80))?.[0] ?? "";
      if (/x{8}|X{8}|0{12}|EXAMPLE$/.test(head)) return undefined;
      if (
        kind === "AWS key" ||
        kind === "JWT" ||
        looksRandom(head.replace(/\.{3}.*/, "").replaceAll(/[-_]/g, ""))
      )
        return kind;
    }
  }
  return hasUnknownVendor(text, index) ? "token" : undefined;
}

export const findTokens: Rule = (text, found) => {
  let done = 0;
  eachMatch(LONG_RUN, text, (run) => {
    if (!/\d|[A-Z][A-Z]/.test(run[0])) return;
    const from = Math.max(0, run.index - 1);
    eachMatch(WORD_START, text.slice(from, endOf(run) - 19 + 7), (word) => {
      const start = from + word.index;
      const kind = start >= Math.max(done, run.index) && kindAt(text, start);
      if (!kind) return;
      const format = matchAt(ANY_FORMAT, text, start);
      const rest = matchAt(REST_OF_TOKEN, text, format ? endOf(format) : start);
      done = rest ? endOf(rest) : start;
      found.push({ kind, start, end: done });
    });
  });
};
