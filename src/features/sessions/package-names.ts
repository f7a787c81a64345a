import { Refusal } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import type { WantedPackage } from "../../device/device.ts";

const PYTHON_NAME = "[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?";
const PYTHON_PACKAGE = new RegExp(`^(${PYTHON_NAME}) *(?:\\[([^\\]]*)\\])? *(?:@(.+)|([=<>!~].+))?$`, "i");
const PYTHON_CLAUSE = /^(?:==|!=|~=|<=?|>=?)v?\d[a-z0-9.!+_-]*(?:\.\*)?$/i;
const NPM_PACKAGE = /^((?:@[a-z0-9][\w.-]*\/)?[a-z0-9][\w.-]*)(?:(?:@|==)(.+))?$/i;
const NPM_VERSION = /^[a-z0-9^~<>=*][a-z0-9^~<>=*|.+ -]*$/i;
// Installers take a word that ends in one of these for a file.
const FILE_NAME = {
  python3: /\.(?:whl|zip|egg|tar|tgz|tbz2?|txz|tlz|gz|bz2|xz|lz|lzma|zst|txt|toml)$/i,
  node: /\.(?:tgz|tar|tar.gz|whl)$/i,
};

interface Named {
  language: string;
  package?: string | undefined;
  version?: string | undefined;
  packages?: string[] | undefined;
}

export function wantedPackages({ language, package: one, version, packages = [] }: Named): WantedPackage {
  if (version && !one && packages.length > 1) {
    throw new Refusal(
      "validation",
      "version does not say which of the packages it is for.",
      "Put each version after its name, as in polars>=1 or lodash@4.",
    );
  }
  const texts = [...new Set([...(one ? [one] : []), ...packages])];
  const several = texts.map((text, at) => wantedPackage(language, text, at === 0 ? version : undefined));
  const [first] = several;
  if (!first)
    throw new Refusal(
      "validation",
      "package is required.",
      "Pass one name as package, or several as packages.",
    );
  const names = several.map(({ name }) => name);
  const plain = names.map((name) =>
    language === "python3" ? name.toLowerCase().replace(/[-_.]+/g, "-") : name,
  );
  const twice = plain.find((name, at) => plain.indexOf(name) !== at);
  if (twice) throw new Refusal("validation", `${quote(twice)} is named twice.`, "Name each package once.");
  if (several.length === 1) return first;
  return { language: first.language, name: names.join(", "), extras: [], version: undefined, several };
}

/** Only a registry's name and version get through, since the installer has the network. */
export function wantedPackage(language: string, text: string, version: string | undefined): WantedPackage {
  if (language === "python3") return forPython(text, version);
  if (language === "node" || language === "typescript") return forNode(text, version);
  throw new Refusal(
    "validation",
    `Packages cannot be installed for ${quote(language)}.`,
    "Pass python3 for a package from pip's index, or node or typescript for one from npm's registry.",
  );
}

function forPython(text: string, given: string | undefined): WantedPackage {
  const [, name, listed, afterAt, clauses] = PYTHON_PACKAGE.exec(text) ?? [];
  const extras = listed?.split(",").map((extra) => extra.trim()) ?? [];
  const areNames = extras.every((extra) => new RegExp(`^${PYTHON_NAME}$`, "i").test(extra));
  if (!name || !areNames || FILE_NAME.python3.test(name)) throw notAName(text, "requests or polars[excel]");
  const [inText, apart] = [afterAt ?? clauses, given].map((version) => version && pythonVersion(version));
  return { language: "python3", name, extras, version: agreed(inText, apart) };
}

function pythonVersion(text: string): string {
  if (text.trim().toLowerCase() === "latest") return "latest";
  const clauses = text.split(",").map((clause) => clause.trim().replace(/^([=<>!~]+) +/, "$1"));
  const exact = clauses.map((clause) => (/^v?\d/i.test(clause) ? `==${clause}` : clause));
  if (exact.every((clause) => PYTHON_CLAUSE.test(clause) && !FILE_NAME.python3.test(clause)))
    return exact.join(",");
  throw notAVersion(text, "1.2.3, >=1.2,<2 or latest");
}

function forNode(text: string, given: string | undefined): WantedPackage {
  const [, name, inText] = NPM_PACKAGE.exec(text) ?? [];
  if (!name || name === "node_modules" || FILE_NAME.node.test(name))
    throw notAName(text, "lodash or @scope/name");
  for (const version of [inText, given]) {
    if (version && (!NPM_VERSION.test(version) || FILE_NAME.node.test(version)))
      throw notAVersion(version, "1.2.3, ^1.2 or latest");
  }
  return { language: "node", name, extras: [], version: agreed(inText, given) };
}

function agreed(inText: string | undefined, apart: string | undefined): string | undefined {
  if (!inText || !apart || inText === apart) return inText || apart || undefined;
  throw new Refusal(
    "validation",
    `package names the version ${quote(inText)}, and version is ${quote(apart)}.`,
    "Give the version once.",
  );
}

function notAName(text: string, examples: string): Refusal {
  return new Refusal(
    "validation",
    `${quote(text)} is not the name of one package in a registry.`,
    `Pass a name such as ${examples}, or a list of them as packages. URLs, paths, files, aliases and flags are not taken.`,
  );
}

function notAVersion(text: string, examples: string): Refusal {
  return new Refusal(
    "validation",
    `${quote(text)} is not a version.`,
    `Pass one such as ${examples}. URLs, paths, files, aliases and flags are not taken.`,
  );
}
