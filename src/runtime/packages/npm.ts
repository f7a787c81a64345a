import { readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Refusal, unless } from "../../core/errors.ts";
import { packagesIn } from "../../device/runs.ts";
import { ENTRY_CHANGED, Folder } from "../../infra/files/folder.ts";
import { NODE_FOLDER, nodePackagesIn } from "./listing.ts";
import { discard, openToWrite, readIn, replace } from "./placing.ts";
import { type InstallOrder, type Staged, type Staging, thereAlready } from "./staging.ts";

const SCRIPTS = [...NODE_FOLDER, ".bin"];

type Locked = Record<string, { link?: boolean; hasInstallScript?: boolean }>;

/** Each package gets its dependencies within its own folder, so that one install never breaks another. */
export async function stageNpm(
  order: InstallOrder,
  staging: Staging,
  workdir: string,
  viewed: string | null,
): Promise<Staged> {
  const before = nodePackagesIn(workdir, viewed);
  const all = packagesIn(order);
  const kept = all.filter(
    ({ name, version }) => before.has(name) && (!version || version === before.get(name)),
  );
  const keptNotes = kept.map(({ name }) => thereAlready(name, before.get(name)));
  const wanted = all.filter((one) => !kept.includes(one));
  if (wanted.length === 0)
    return { installed: [], notes: keptNotes, folders: [], destinations: [], modules: [], place: () => {} };
  const isWanted = (name: string) => wanted.some((one) => one.name === name);
  const specs = wanted.map(({ name, version = "latest" }) => `${name}@${version}`);
  const locked = await fetch(order, specs, staging);
  const staged = [...nodePackagesIn(staging.path)];
  // The other packages at the top are peers, which the session's packages share.
  const placed = staged.filter(([name]) => isWanted(name) || !before.has(name));
  const otherPeers = staged.filter(
    ([name, version]) => !isWanted(name) && (before.get(name) ?? version) !== version,
  );
  const scripted = Object.entries(locked).flatMap(([path, { hasInstallScript }]) =>
    hasInstallScript ? path.split("node_modules/").slice(-1) : [],
  );
  return {
    installed: placed.map(([name, version]) => ({
      name,
      version,
      replaced: before.get(name) === version ? undefined : before.get(name),
    })),
    notes: [
      ...keptNotes,
      ...otherPeers.map(
        ([name, version]) =>
          `The session keeps its ${name} ${before.get(name)}, where npm chose ${version} as a peer.`,
      ),
      ...(scripted.length > 0
        ? [
            `The install scripts of ${[...new Set(scripted)].join(", ")} were not run. If they are needed, run them in bash, inside the sandbox.`,
          ]
        : []),
    ],
    folders: placed.map(([name]) => join(staging.path, ...NODE_FOLDER, name)),
    destinations: [join(...SCRIPTS), ...placed.map(([name]) => join(...NODE_FOLDER, name, ".."))],
    modules: [],
    place: () =>
      place(
        placed.map(([name]) => name),
        staging.path,
        workdir,
      ),
  };
}

async function fetch({ path, guard = "" }: InstallOrder, specs: string[], staging: Staging): Promise<Locked> {
  writeFileSync(join(staging.path, "package.json"), '{"private":true}');
  const hasWorked = await staging.run(process.execPath, [
    ...["--require", guard, path, "install", "--ignore-scripts"],
    ...["--install-strategy=shallow", "--cache=cache", "--no-audit", "--no-fund", "--no-update-notifier"],
    // The user's settings choose where packages come from, and not where they go.
    ...["--no-global", "--location=project", "--no-workspaces", "--no-dry-run", "--no-package-lock-only"],
    ...["--package-lock", "--lockfile-version=3", "--save", "--bin-links", "--logs-max=0", "--loglevel=warn"],
    ...["--", ...specs],
  ]);
  const locked: Locked | undefined = hasWorked
    ? JSON.parse(readFileSync(join(staging.path, "package-lock.json"), "utf8")).packages
    : undefined;
  if (locked && !Object.values(locked).some(({ link }) => link)) return locked;
  throw new Refusal(
    "not_found",
    `npm could not install ${specs.join(" ")}, and nothing was changed.`,
    "Check the name and version, and that the registry can be reached. Only packages from the registry are taken: no dependency on a URL, git or a path is followed.",
  );
}

/** npm's lock files stay behind, since their URLs can hold credentials. */
function place(names: string[], staging: string, workdir: string): void {
  const paths = names.map((name) => [...NODE_FOLDER, ...name.split("/")]);
  // Whatever is in the way must stop the install before it has changed anything.
  for (const folder of [SCRIPTS, ...paths.map((path) => path.slice(0, -1))])
    openToWrite(workdir, folder).close();
  const scriptsIn = (folder: Folder) =>
    folder.names().filter((script) => {
      const target = unless([...ENTRY_CHANGED, "EINVAL"], () => readlinkSync(folder.pathOf(script)));
      return names.some((name) => target?.startsWith(`../${name}/`));
    });
  for (const path of paths) {
    const [parent, name = ""] = [path.slice(0, -1), path.at(-1)];
    openToWrite(workdir, parent).use((to) =>
      Folder.open(join(staging, ...parent)).use((from) => replace(from, to, name, staging)),
    );
  }
  openToWrite(workdir, SCRIPTS).use((to) => {
    for (const script of scriptsIn(to)) discard(to, script, staging);
    readIn(staging, SCRIPTS, (from) => {
      for (const script of scriptsIn(from)) replace(from, to, script, staging);
    });
  });
}
