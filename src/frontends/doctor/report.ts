import { canonical } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { literalPattern } from "../../core/text.ts";
import { mask } from "../../infra/secrets/screen.ts";
import type { Check } from "./finding.ts";

/** People paste the report in public, and an error's text can hold anything. */
export function fitToShare(checks: Check[], { userHome }: Pick<Settings, "userHome">): Check[] {
  const { HOME = userHome } = process.env;
  const names = [userHome, ...(canonical(HOME) === userHome ? [HOME.replace(/\/$/, "")] : [])];
  const home = new RegExp(`(?<![\\w./-])(?:${names.map(literalPattern).join("|")})(?![\\w-]|\\.\\w)`, "g");
  const clean = (text: string) => mask(userHome === "/" ? text : text.replace(home, "~"));
  return checks.map((one) => ({
    ...one,
    detail: clean(one.detail),
    remedy: one.remedy && clean(one.remedy),
  }));
}

export function linesOf(checks: Check[]): string[] {
  const widthOf = (key: "status" | "name") => Math.max(...checks.map((one) => one[key].length));
  return checks.flatMap(({ name, status, detail, remedy }) => {
    const head = `${status.padEnd(widthOf("status"))}  ${name.padEnd(widthOf("name"))}  `;
    const lines = [detail, remedy ?? []].flat().flatMap((text) => text.split("\n"));
    return lines.map((line, index) => (index === 0 ? head : " ".repeat(head.length)) + line);
  });
}
