/** Decides from an object's prototypes whether its properties are all that there is to it. */
import { Buffer } from "node:buffer";
import { EventEmitter } from "node:events";
import { Stats } from "node:fs";
import { types } from "node:util";
import { type Kind, Refused } from "./format.ts";
import type { Functions } from "./functions.ts";
import type { Internals } from "./internals.ts";
import type { Owners } from "./owners.ts";
import { classNameOf, constructorOf, isNative, isObject, ownFunctions } from "./reflection.ts";
import { isWeak } from "./watches.ts";

const GENERATORS = [function* () {}, async function* () {}].map((fn) => Object.getPrototypeOf(fn.prototype));
const WITHOUT_STATE = new Set<object>([
  ...[Object, Array, Error, EventEmitter, Stats].map((maker) => maker.prototype),
  Object.getPrototypeOf(Stats.prototype),
  ...GENERATORS,
  ...GENERATORS.map((prototype) => Object.getPrototypeOf(prototype)),
]);
const KIND_BY_PROTOTYPE = new Map<object, Kind>([
  [URL.prototype, "url"],
  [URLSearchParams.prototype, "query"],
]);
const BUFFER: object = Buffer.prototype;
const DOM_EXCEPTION = "DOMException";

export interface Lineage {
  /** The nearest class whose instances have state that no property shows. */
  opaque?: string | undefined;
  /** Whether the hidden state is in #private members, and not Node's or a module's own. */
  isPrivate?: boolean;
  kind?: Kind | undefined;
  /** The cells' classes with #private members, a parent first. */
  classes?: object[];
  /** The nearest class from a module. */
  library?: string;
  /** Where such classes may keep an instance's state. */
  sideTables: object[];
}

export class Lineages {
  private readonly known = new Map<object | null, Lineage>([[null, { sideTables: [] }]]);

  constructor(
    private readonly owners: Owners,
    private readonly functions: Functions,
    private readonly internals: Internals,
  ) {}

  of(prototype: object | null): Lineage {
    const unknown: object[] = [];
    let link = prototype;
    for (; link && !this.known.has(link); link = Object.getPrototypeOf(link)) {
      if (types.isProxy(link)) throw new Refused("an object that inherits from a Proxy");
      unknown.push(link);
    }
    let lineage = this.known.get(link) as Lineage;
    for (const each of unknown.reverse()) {
      lineage = this.extend(lineage, each);
      this.known.set(each, lineage);
    }
    return lineage;
  }

  private extend(parent: Lineage, prototype: object): Lineage {
    if (WITHOUT_STATE.has(prototype) || prototype === BUFFER) return parent;
    const kind = KIND_BY_PROTOTYPE.get(prototype);
    if (kind) return { ...parent, kind };
    const name = classNameOf(prototype);
    const place = this.owners.ways.get(prototype);
    const maker = constructorOf(prototype);
    if (maker && this.functions.hasPrivateMembers(prototype))
      return place || !this.functions.isFromCell(maker)
        ? { ...parent, opaque: name, isPrivate: true }
        : { ...parent, classes: [...(parent.classes ?? []), maker] };
    if (!place) return !maker || this.functions.isFromCell(maker) ? parent : { ...parent, opaque: name };
    if (place.owner.kind === "node" || (maker && isNative(maker)))
      return { ...parent, opaque: name, isPrivate: parent.isPrivate || name === DOM_EXCEPTION };
    // Compilers turn #private fields into WeakMaps. Those of the project's modules are saved.
    const around = ownFunctions(prototype).flatMap((fn) => [...this.internals.scopeOf(fn).values()]);
    const tables = around.filter(
      (each) => isObject(each) && isWeak(each) && this.owners.ways.get(each)?.owner.kind !== "own",
    );
    return {
      ...parent,
      library: name,
      sideTables: [...new Set([...parent.sideTables, ...(tables as object[])])],
    };
  }
}

export function isInSideTable({ sideTables }: Lineage, value: object): boolean {
  return sideTables.some((table) =>
    (types.isWeakMap(table) ? WeakMap : WeakSet).prototype.has.call(table, value),
  );
}
