/**
 * Works out from the text of JavaScript cells what each may read and change. The worker tells only which names are new.
 *
 * Variables that one cell names together may share objects from then on, so they form a group. A cell that may change
 * an object changes the groups of all that it names.
 */
import { ANYTHING, type Effects, type LineageRun, SETTINGS, storedEffects } from "./run.ts";

const WORD = /[\p{ID_Start}_$][\p{ID_Continue}$]*/gu;
const DECLARED = /\b(?:const|let|var)\s+([\p{ID_Continue}$]+)\s*=/gu;
const MAY_WRITE =
  /(?<![=!<>])=(?![=>])|<<=|>>=|\+\+|--|\b(?:delete|await|import|for|using)\b|[\])]\s*[(`]|\?\.\(/;
const CALLED = /(?<![\p{ID_Continue}$])([\p{ID_Continue}$]+)\s*\(/gu;
const ONLY_READS = new Set(
  `log error warn info table dir stringify parse keys values entries isArray slice concat join includes indexOf at
  map filter reduce find findIndex some every flat flatMap toSorted toReversed has get split trim toFixed toString
  toUpperCase toLowerCase startsWith endsWith padStart padEnd repeat min max abs round floor ceil sqrt pow
  String Number Boolean Map Set if typeof`.split(/\s+/),
);
/** A value that such a cell made may run code, or move on, whenever it is read. */
const MAY_BE_ACTIVE =
  /=>|\b(?:function|class|import|require|Proxy|bind|iterator|matchAll)\b|\)\s*(?::[^{;]{0,200})?\{|\.(?:keys|values|entries)\(\)/;
const REACHES_ANY_NAME = /\b(?:globalThis|global|eval|Function|runInThisContext)\b|(?<![\w$.])_(?![\w$.])/;
const SETS_SURROUNDINGS =
  /\bprocess\.chdir\b|\bprototype\b|__proto__|\b(?:process|Math|Date|JSON|Object|Array|console)(?:\.\w+|\[[^\]\n]{0,200}\]){1,9}\s*(?:\|\||\?\?|\+)?=(?!=)|\b(?:delete|assign\()\s*process\b|=\s*process\.env\s*(?:;|$)|^[ \t]*(?:import\s*["']|require\()/m;
const RUNS_LATER = /\b(?:setTimeout|setInterval|setImmediate|then|Worker|listen|async)\b/;
const MODULES = "@modules";
const USES_MODULES = /\b(?:import|require)\b/;

class Group {
  private parent: Group | undefined;
  isActive = false;
  usesModules = false;
  reachesAnyName = false;
  setsSurroundings = false;

  constructor(readonly name: string) {}

  get root(): Group {
    let root: Group = this;
    while (root.parent) root = root.parent;
    if (root !== this) this.parent = root;
    return root;
  }

  take(other: Group): void {
    if (other === this) return;
    other.parent = this;
    this.isActive ||= other.isActive;
    this.usesModules ||= other.usesModules;
    this.reachesAnyName ||= other.reachesAnyName;
    this.setsSurroundings ||= other.setsSurroundings;
  }
}

/** `runs` are the Node worker's, oldest first. */
export function javascriptEffects(runs: LineageRun[]): Effects[] {
  // Any word of a run of which nothing was noted may be a variable.
  const stored = runs.map((run) => {
    const effects = storedEffects(run);
    return run.effects ? effects : { ...effects, changes: [...(run.code.match(WORD) ?? [])] };
  });
  const groups = new Map<string, Group>([[MODULES, new Group(MODULES)]]);
  for (const { changes } of stored)
    for (const name of changes) if (name !== ANYTHING && !groups.has(name)) groups.set(name, new Group(name));

  const cells = runs.map(({ code, cut }, at) => {
    const words = [...(code.match(WORD) ?? []), ...(stored[at]?.changes ?? [])];
    const names = [...new Set(USES_MODULES.test(code) ? [...words, MODULES] : words)].filter((word) =>
      groups.has(word),
    );
    const declared = [...code.matchAll(DECLARED)].map(([, name = ""]) => name);
    const onlyReads =
      !MAY_WRITE.test(code.replace(DECLARED, "")) &&
      !/\b(?:function|class)\b/.test(code) &&
      [...code.matchAll(CALLED)].every(([, name = ""]) => ONLY_READS.has(name) && !groups.has(name));
    const made = [...declared, ...(stored[at]?.changes ?? [])];
    const [first, ...others] = names.flatMap((name) => groups.get(name) ?? []);
    if (first && (!onlyReads || made.length > 0)) {
      const group = first.root;
      for (const other of others) group.take(other.root);
      group.isActive ||= cut || MAY_BE_ACTIVE.test(code);
      group.usesModules ||= USES_MODULES.test(code);
      group.reachesAnyName ||= REACHES_ANY_NAME.test(code);
      group.setsSurroundings ||= SETS_SURROUNDINGS.test(code) && MAY_BE_ACTIVE.test(code);
    }
    return { code, names, made, onlyReads };
  });

  let hasCallbacks = false;
  return cells.map(({ code, names, made, onlyReads }, at) => {
    const effects = stored[at] as Effects;
    const used = [...new Set(names.flatMap((name) => groups.get(name)?.root ?? []))];
    const active = used.filter((group) => group.isActive);
    const whole = (group: Group) => `@objects of ${group.name}`;
    const members = (group: Group) => `@names of ${group.name}`;
    const isOpaque =
      REACHES_ANY_NAME.test(code) ||
      effects.changes.includes(ANYTHING) ||
      used.some((group) => group.reachesAnyName);
    const setsSurroundings = SETS_SURROUNDINGS.test(code) || used.some((group) => group.setsSurroundings);
    // A cell that only waits gives an earlier cell's callbacks their time.
    const mayWait = hasCallbacks && names.length === 0 && /\bawait\b/.test(code);
    hasCallbacks ||= RUNS_LATER.test(code);
    const usesFiles = USES_MODULES.test(code) || used.some((group) => group.usesModules);
    return {
      reads: [...names, ...used.map(whole), ...active.map(members), ...(isOpaque ? [ANYTHING] : [])],
      binds: [],
      refers: [],
      changes: [
        ...made,
        ...(made.length > 0 ? used.map(members) : []),
        ...(onlyReads ? active : used).map(whole),
        ...(setsSurroundings || mayWait ? [SETTINGS] : []),
        ...(isOpaque ? [ANYTHING] : []),
      ],
      opens: usesFiles || isOpaque || /\bprocess\b/.test(code) ? [ANYTHING] : [],
      writes: effects.writes,
    };
  });
}
