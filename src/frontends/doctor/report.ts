import { hostname, userInfo } from "node:os";
import { basename } from "node:path";
import { attempt } from "../../core/errors.ts";
import { canonical } from "../../core/paths.ts";
import type { Settings } from "../../core/settings/settings.ts";
import { literalPattern } from "../../core/text.ts";
import { withStandInHost } from "../../infra/db/url.ts";
import { otherMachines } from "../../infra/home/machines.ts";
import { mask } from "../../infra/secrets/screen.ts";
import type { Check } from "./finding.ts";

// These name nobody, and the report uses them as words and in the paths of programs.
const COMMON_NAMES = /^(|root|user|home|node|git|postgres|nats|sessionwell|localhost|127\.[\d.]+|\[::1\])$/;
const ADDRESS_WITH_PORT = /(?<![\w.])(?!127\.)\d+(?:\.\d+){3}(?=:\d)/g;

/** People paste the report in public, and an error's text can hold anything. */
export function fitToShare(checks: Check[], settings: Settings): Check[] {
  const { userHome, databaseUrl, cluster } = settings;
  const { HOME = userHome, AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL } = process.env;
  const homes = [userHome, ...(canonical(HOME) === userHome ? [HOME.replace(/\/$/, "")] : [])];
  const services = [
    databaseUrl && withStandInHost(databaseUrl),
    AWS_ENDPOINT_URL_S3,
    AWS_ENDPOINT_URL,
    ...(cluster?.nats.urls ?? []),
  ].flatMap((url) => (url && attempt(() => new URL(url))) || []);
  const hosts = [
    ...[hostname(), hostname().toLowerCase(), ...otherMachines(settings)],
    ...services.map((url) => url.searchParams.get("host")?.replace(/^\/.*/, "") ?? url.hostname),
  ];
  const users = [
    ...[basename(userHome), attempt(() => userInfo().username) ?? ""],
    ...services.map(
      (url) => url.searchParams.get("user") ?? attempt(() => decodeURIComponent(url.username)) ?? "",
    ),
  ];
  const clean = (text: string) =>
    mask(userHome === "/" ? text : text.replace(anyOf(homes, "(?<![\\w./-])"), "~"))
      .replace(anyOf(hosts, "(?<![\\w-])"), "HOST")
      .replace(ADDRESS_WITH_PORT, "HOST")
      // A user's name comes in a path, a URL or a database's error.
      .replace(anyOf(users, '(?<=[/"])'), "USER");
  return checks.map((one) => ({
    ...one,
    detail: clean(one.detail),
    remedy: one.remedy && clean(one.remedy),
  }));
}

/** Matches each name as a whole, where the pattern `before` holds. */
function anyOf(names: string[], before: string): RegExp {
  const patterns = names.filter((name) => !COMMON_NAMES.test(name)).map(literalPattern);
  return new RegExp(`${before}(?:${patterns.join("|") || "(?!)"})(?![\\w-]|\\.\\w)`, "g");
}

export function linesOf(checks: Check[]): string[] {
  const widthOf = (key: "status" | "name") => Math.max(...checks.map((one) => one[key].length));
  return checks.flatMap(({ name, status, detail, remedy }) => {
    const head = `${status.padEnd(widthOf("status"))}  ${name.padEnd(widthOf("name"))}  `;
    const lines = [detail, remedy ?? []].flat().flatMap((text) => text.split("\n"));
    return lines.map((line, index) => (index === 0 ? head : " ".repeat(head.length)) + line);
  });
}
