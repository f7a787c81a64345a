import { findSecrets } from "../../src/infra/secrets/screen.ts";
import { draws } from "./secret-draws.ts";
import { lookAlikes } from "./secret-look-alikes.ts";
import { pastedSecrets } from "./secret-pastes.ts";

const SEEDS = 20;

/** Kinds go alternately to A, which the rules are tuned on, and B, of which only the totals are read. */
export function measureHalf(half: "A" | "B") {
  const inHalf = (_: unknown, index: number) => index % 2 === (half === "A" ? 0 : 1);
  const seeds = Array.from({ length: SEEDS }, (_, index) => Math.imul(index + 1, 2654435761));
  const secrets = seeds.flatMap((seed) => pastedSecrets(draws(seed)).filter(inHalf));
  const harmless = seeds.flatMap((seed) => lookAlikes(draws(seed)).filter(inHalf));
  return {
    secrets: secrets.length,
    harmless: harmless.length,
    misses: secrets.filter(([text, secret]) => !isCovered(text, secret)),
    alarms: harmless.filter((text) => findSecrets(text).length > 0),
  };
}

/** A secret counts as found only when all of it is. */
function isCovered(template: string, secret: string): boolean {
  const at = template.indexOf("§");
  const found = findSecrets(template.replace("§", () => secret));
  return found.some(({ start, end }) => start <= at && end >= at + secret.length);
}
