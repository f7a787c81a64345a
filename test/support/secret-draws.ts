/** Seeded values for the pasted cases, built at run time so that no file holds a likely credential. */
const LOWER = "abcdefghijklmnopqrstuvwxyz";
const UPPER = LOWER.toUpperCase();
const DIGITS = "0123456789";
const WORDS = [
  "maple",
  "tiger",
  "winter",
  "rocket",
  "purple",
  "falcon",
  "coffee",
  "harbor",
  "monkey",
  "cedar",
];

export function draws(seed: number) {
  let state = seed;
  const below = (limit: number) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * limit);
  };
  const from = (alphabet: string) => (length: number) =>
    Array.from({ length }, () => alphabet[below(alphabet.length)]).join("");
  const hex = from(`${DIGITS}abcdef`);
  const mixed = from(LOWER + UPPER + DIGITS);
  const digits = from(DIGITS);
  const word = () => WORDS[below(WORDS.length)] ?? "";
  const capital = () => word().replace(/^./, (letter) => letter.toUpperCase());
  const encode = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");
  return {
    hex,
    mixed,
    digits,
    word,
    lower: from(LOWER + DIGITS),
    upper: from(UPPER + DIGITS),
    letters: from(LOWER),
    base64: from(`${LOWER}${UPPER}${DIGITS}+/`),
    uuid: () => [8, 4, 4, 4, 12].map(hex).join("-"),
    jwt: () => `${encode({ alg: "HS256" })}.${encode({ sub: digits(8) })}.${mixed(43)}`,
    password: () =>
      [
        `${capital()}${digits(4)}!`,
        `${word()}${digits(3)}`,
        `${capital()}_${word()}${digits(2)}`,
        `${mixed(12)}${digits(1)}`,
      ][below(4)] ?? "",
  };
}

export type Draws = ReturnType<typeof draws>;
