/** Makes every node that a variable reaches, and fills them only once all variables have been tried. */

import type { Reader } from "./container.ts";
import {
  CLASS_BIT,
  decodePrimitive,
  descriptorOf,
  type Encoded,
  FLAGS,
  type Head,
  type ModuleRequest,
  ORDINARY,
  type Piece,
  type Place,
  Refused,
  type Row,
} from "./format.ts";
import type { Internals } from "./internals.ts";
import { valueAt } from "./places.ts";
import type { Scope } from "./scope.ts";
import { Shells } from "./shells.ts";

const NODES_PER_STEP = 50_000;
// Objects of these kinds begin with properties of their own, which a cell may have deleted.
const BORN_WITH_PROPERTIES = new Set(["error", "function", "bound", "member", "prototype"]);

interface Node {
  head: Head;
  properties: Encoded[];
  items: Encoded[];
  value: unknown;
  isReached: boolean;
}

export class Loader {
  private readonly nodes: Node[] = [];
  private readonly shells: Shells;
  private readonly modules = new Map<string, Promise<unknown>>();
  private readonly ordinaryHeads = new Map<number, Head>();
  private readonly homes = new Set<unknown>();

  constructor(
    private readonly scope: Scope,
    reader: Reader,
    private readonly internals: Internals,
    pieces: Piece[],
    private readonly moved: (path: string) => string,
    private readonly movedValue: (text: string) => string,
    private readonly onProgress: () => void,
  ) {
    this.shells = new Shells(scope, reader);
    for (const piece of pieces) for (const row of reader.json<Row[]>(piece)) this.addRow(row);
  }

  /** Makes the objects that a value reaches. They have their properties only after `fill`. */
  async make(root: Encoded): Promise<void> {
    const reached: Node[] = [];
    const reach = (value: Encoded | undefined) => {
      const node = Array.isArray(value) ? this.nodeAt(value) : undefined;
      if (!node || node.isReached) return;
      node.isReached = true;
      reached.push(node);
    };
    try {
      reach(root);
      for (const node of reached) {
        const { head, properties, items } = node;
        reach(head.prototype);
        head.parts?.forEach(reach);
        head.classes?.forEach(reach);
        properties.forEach(reach);
        items.forEach(reach);
        if (node.value === undefined && (head.kind === "owned" || head.home)) await this.findInModule(node);
      }
      for (const [at, node] of reached.entries()) {
        this.shellOf(node);
        if (at % NODES_PER_STEP === 0) this.onProgress();
      }
    } catch (error) {
      for (const node of reached) node.isReached = false;
      throw error;
    }
  }

  fill(): void {
    for (const [at, node] of this.nodes.entries()) {
      if (node.isReached && node.head.prototype !== undefined) this.fillNode(node);
      if (node.isReached && node.head.kind === "variable")
        this.shells.setShared(node.value, this.decode(node.items[0]));
      if (at % NODES_PER_STEP === 0) this.onProgress();
    }
  }

  private addRow([id, head, properties, items]: Row): void {
    if (head !== null) {
      this.nodes[id] = {
        head: typeof head === "number" ? this.ordinaryHead(head) : head,
        properties,
        items,
        value: undefined,
        isReached: false,
      };
      return;
    }
    this.nodeAt([id]).properties.push(...properties);
    this.nodeAt([id]).items.push(...items);
  }

  private ordinaryHead(prototype: number): Head {
    const head = this.ordinaryHeads.get(prototype) ?? { kind: "object", prototype: [prototype] };
    this.ordinaryHeads.set(prototype, head);
    return head;
  }

  private nodeAt([id]: [number]): Node {
    const node = this.nodes[id];
    if (!node) throw new Refused("a part of it is missing from the file");
    return node;
  }

  private async findInModule(node: Node): Promise<void> {
    const { home, data, kind } = node.head;
    const place = home ?? (data as Place);
    let found: object | undefined;
    try {
      found = valueAt(place, place.module && (await this.moduleOf(place.module)), this.internals) as object;
    } catch (error) {
      if (!home) throw error;
    }
    if (!home) {
      node.value = found;
      return;
    }
    // Where the module's object cannot take the saved contents, a copy does.
    const prototype = Object.getPrototypeOf(this.shells.make({ kind }, []));
    if (!found || this.homes.has(found) || Object.getPrototypeOf(found) !== prototype) return;
    if (!Object.isExtensible(found) && !node.head.isClosed) return;
    this.homes.add(found);
    node.value = found;
  }

  moduleOf({ how, specifier }: ModuleRequest): Promise<unknown> {
    const key = `${how} ${specifier}`;
    const loading = this.modules.get(key) ?? this.scope.load({ how, specifier: this.moved(specifier) });
    this.modules.set(key, loading);
    return loading;
  }

  private shellOf(node: Node): unknown {
    const { head, items } = node;
    if (node.value !== undefined) return node.value;
    let shell =
      head.kind === "text"
        ? items.join("")
        : this.shells.make(head, head.parts?.map((part) => this.decode(part)) ?? []);
    for (const maker of head.classes?.map((each) => this.decode(each)) ?? [])
      shell = this.shells.openings.get(maker)?.stamp(maker as object, shell as object);
    node.value = shell;
    return node.value;
  }

  decode(value: Encoded | undefined): unknown {
    if (typeof value === "string") return this.movedValue(value);
    return Array.isArray(value) ? this.shellOf(this.nodeAt(value)) : decodePrimitive(value as null);
  }

  private fillNode({ head, properties, items, value }: Node): void {
    const target = value as object;
    const isAtHome = this.homes.has(target);
    if (isAtHome || BORN_WITH_PROPERTIES.has(head.kind))
      for (const key of Reflect.ownKeys(target)) Reflect.deleteProperty(target, key);
    if (isAtHome && (target instanceof Map || target instanceof Set)) target.clear();
    this.addItems(head, target, items);
    for (let at = 0; at < properties.length; ) {
      const key = this.decode(properties[at++]) as PropertyKey;
      const flags = properties[at++] as number;
      const first = this.decode(properties[at++]);
      if (flags & FLAGS.field) {
        const maker = head.classes ? this.decode(head.classes[flags >> CLASS_BIT]) : target;
        this.shells.openings.get(maker)?.set(target, key as string, first);
        continue;
      }
      // Assigning is much quicker than defining, and the same where nothing is inherited.
      if (flags === ORDINARY && head.kind === "object" && !isAtHome && !(key in target)) {
        (target as Record<PropertyKey, unknown>)[key] = first;
        continue;
      }
      const setter = flags & FLAGS.accessor ? this.decode(properties[at++]) : undefined;
      Reflect.defineProperty(target, key, descriptorOf(flags, first, setter));
    }
    Reflect.setPrototypeOf(target, this.decode(head.prototype) as object | null);
    if (head.isClosed) Object.preventExtensions(target);
  }

  private addItems({ kind }: Head, target: object, items: Encoded[]): void {
    if (items.length === 0) return;
    const values = items.map((item) => this.decode(item));
    if (kind === "function") this.shells.giveVariables(target, values);
    if (kind === "array") for (let at = 0; at < values.length; at++) (target as unknown[])[at] = values[at];
    if (target instanceof Set || target instanceof WeakSet)
      for (const each of values) (target as Set<unknown>).add(each);
    if (target instanceof Map || target instanceof WeakMap)
      for (let at = 0; at < values.length; at += 2)
        (target as Map<unknown, unknown>).set(values[at], values[at + 1]);
  }
}
