import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { Refusal } from "../../core/errors.ts";
import { canonical, isWithin, smallText } from "../../core/paths.ts";
import { type Supplied, SYSTEM_PATH, searchPath } from "../../core/supplied.ts";
import { keepsState, LANGUAGES, type Language } from "../../workers/languages.ts";
import { RUN_ONCE } from "../../workers/run-once.ts";
import { findPaths, isProgram } from "./programs.ts";

/** The program behind each language but Python, where one was found. */
export type Toolchains = Partial<Record<Language, string>>;

// Where version managers install. A desktop client's PATH has none of these folders,
// and a version manager's shim does not work in a sandbox.
const UNDER_HOME =
  `.local/bin bin .sdkman/candidates/java/current/bin sdk/go*/bin .local/go/bin .rbenv/versions/*/bin
  .rvm/rubies/*/bin perl5/perlbrew/perls/*/bin .plenv/versions/*/bin .phpenv/versions/*/bin .asdf/installs/*/*/bin
  .asdf/installs/golang/*/go/bin .local/share/mise/installs/*/*/bin`.split(/\s+/);
const ELSEWHERE = ["/usr/local/go/bin", "/home/linuxbrew/.linuxbrew/bin"];
// Conda's Node does not start without the settings in `ssl`, and finds its certificates there.
const OPENSSL_PARTS = ["openssl.cnf", "cert.pem", "certs"].map((name) => `ssl/${name}`);
const USUAL_PARTS = ["bin", "lib", "lib64", "libexec", "include", ...OPENSSL_PARTS];

/** Looks only at the disk and runs no toolchain, since every sandbox waits for this before it starts. */
export function findToolchains(userHome: string): Toolchains {
  const folders = [
    ...searchPath().filter((folder) => basename(folder) !== "shims" && !SYSTEM_PATH.includes(folder)),
    join(userHome, ".cargo/bin"),
    ...UNDER_HOME.flatMap((pattern) => findPaths(userHome, pattern)),
    ...ELSEWHERE,
    ...SYSTEM_PATH,
  ]
    .filter(existsSync)
    .flatMap((folder) => (existsSync(join(folder, "rustup")) ? behindRustup(folder, userHome) : [folder]))
    .filter((folder, index, all) => all.indexOf(folder) === index);
  const find = (names: readonly string[]) =>
    names.flatMap((name) => folders.map((folder) => `${folder}/${name}`)).find(isProgram);
  const found: Toolchains = { node: process.execPath, typescript: process.execPath, bash: find(["bash"]) };
  for (const language of LANGUAGES) {
    const tool = keepsState(language) ? undefined : find(RUN_ONCE[language].tools);
    // javac's own folder has the java that matches it. Other programs act on the name that they are called by.
    if (tool) found[language] = basename(canonical(tool)) === "javac" ? canonical(tool) : tool;
  }
  return found;
}

/** rustup's rustc only forwards to a toolchain, and its folder lies beside Cargo's credentials. */
function behindRustup(folder: string, userHome: string): string[] {
  const cargoHome = dirname(folder);
  const beside = join(dirname(cargoHome), basename(cargoHome).replace("cargo", "rustup"));
  const toolchains = [beside, join(userHome, ".rustup")].flatMap((home) => {
    const name = /^default_toolchain = "([^"/*]+)"/m.exec(smallText(join(home, "settings.toml")))?.[1];
    return name ? findPaths(home, `toolchains/${name}*/bin`) : [];
  });
  return /cargo$/.test(cargoHome) ? toolchains : [...toolchains, folder];
}

/** The paths that the toolchains need. Never a whole prefix, since one such as ~/.local holds much besides the toolchain. */
export function toolchainPaths(toolchains: Toolchains, supplied: Supplied): string[] {
  const paths = LANGUAGES.flatMap((language) => {
    const tool = toolchains[language];
    if (!tool) return [];
    const own = keepsState(language) ? [] : (RUN_ONCE[language].parts ?? []);
    const real = canonical(tool);
    const folder = dirname(real);
    // The project's link could lead to any program, and its lib to any folder.
    if (supplied.has(tool) && !basename(real).startsWith(basename(tool))) return [];
    const staysInside = (part: string) => !supplied.has(real) || isWithin(canonical(part), dirname(folder));
    // All of /usr is readable anyway, and each path costs time at every start.
    if (isWithin(folder, "/usr")) return isWithin(tool, "/usr") ? [] : [tool];
    const parts = basename(folder) === "bin" ? [...USUAL_PARTS, ...own] : [];
    return [tool, ...parts.map((part) => join(folder, "..", part)).filter(staysInside)];
  });
  return [...new Set(paths)];
}

export function hasToolchain(toolchains: Toolchains, language: Language): boolean {
  return language === "python3" || toolchains[language] !== undefined;
}

export function missingToolchain(language: Language, isInstalledByNow: boolean): Refusal {
  const names = keepsState(language) ? language : RUN_ONCE[language].tools.join(", ");
  return isInstalledByNow
    ? new Refusal(
        "dependency_missing",
        `The toolchain for ${language} was installed after this session's sandbox started.`,
        "Use a new session, or a fork of this one from session_snapshot.",
      )
    : new Refusal(
        "dependency_missing",
        `There is no toolchain for ${language} here: none of ${names} was found.`,
        "Ask the person to install it, or start a session in a language that session_list names.",
      );
}
