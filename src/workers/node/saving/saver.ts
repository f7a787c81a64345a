/** Writes each variable's objects breadth first, and takes back a variable that cannot be finished. */
import { bare } from "../variables/bare.ts";
import type { Writer } from "./container.ts";
import {
  CLASS_BIT,
  type Encoded,
  encodePrimitive,
  FLAGS,
  flagsOf,
  type Head,
  type Kind,
  ORDINARY,
  type Piece,
  Refused,
  type Row,
  TooLarge,
} from "./format.ts";
import type { Internals } from "./internals.ts";
import type { Planner } from "./planner.ts";
import { isObject } from "./reflection.ts";

const VALUES_PER_PIECE = 4096;
const LONGEST_INLINE_TEXT = 256;
const TEXT_SLICE = 256 * 1024;
// Up to this length, listing an array's keys costs less than asking the inspector.
const SHORT_ARRAY = 500;
// Newer versions of Node keep an error's stack behind a getter.
const STACK_GETTER = Reflect.getOwnPropertyDescriptor(new Error(), "stack")?.get;

const WITHOUT_PROPERTIES = new Set<Kind>(["owned", "binding", "variable", "proxy", "promise"]);

/** Gives a long string an identity, so that it is written once. */
class Text {
  constructor(readonly content: string) {}
}

export class Saver {
  readonly pieces: Piece[] = [];
  private readonly ids = new Map<unknown, number>();
  private readonly nodes: unknown[] = [];
  private readonly texts = new Map<string, Text>();
  private readonly madeTexts = new Set<unknown>();
  private rows: Row[] = [];
  private row: Row = [0, null, [], []];
  private unwritten = 0;

  constructor(
    readonly planner: Planner,
    private readonly internals: Internals,
    private readonly writer: Writer,
    private readonly poll: () => void,
  ) {}

  /** Saves one value. If this throws, or is only a trial, nothing of the value is left in the file. */
  save(value: unknown, isTrial = false): Encoded {
    const [first, pieces, end] = [this.nodes.length, this.pieces.length, this.writer.end];
    const takeBack = () => {
      this.poll();
      for (const [at, node] of this.nodes.splice(first).entries()) {
        this.ids.delete(node);
        if (at % VALUES_PER_PIECE === 0) this.poll();
      }
      [this.pieces.length, this.rows, this.unwritten] = [pieces, [], 0];
      this.writer.goBack(end);
      this.planner.modulesPending.clear();
    };
    let id = first;
    try {
      const encoded = this.encode(value);
      for (; id < this.nodes.length; id++) this.writeNode(id, this.nodes[id]);
      this.flush();
      if (isTrial) takeBack();
      for (const module of this.planner.modulesPending) this.planner.modulesUsed.add(module);
      return encoded;
    } catch (error) {
      takeBack();
      if (!(error instanceof Refused) || error instanceof TooLarge) throw error;
      throw new Refused(`it ${id === first ? "is" : "holds"} ${error.message}`);
    }
  }

  private encode(value: unknown): Encoded {
    this.unwritten++;
    const node = typeof value === "string" && value.length > LONGEST_INLINE_TEXT ? this.textOf(value) : value;
    if (!isObject(node) && typeof node !== "symbol") return encodePrimitive(node);
    let id = this.ids.get(node);
    if (id === undefined) {
      id = this.nodes.push(node) - 1;
      this.ids.set(node, id);
    }
    return [id];
  }

  /** V8 hashes a very long string by its length alone, so the key is a sample. */
  private textOf(content: string): Text {
    const key = content.length < 4096 ? content : content.length + content.slice(0, 99) + content.slice(-99);
    let text = this.texts.get(key);
    if (text?.content !== content) {
      text = new Text(content);
      this.texts.set(key, text);
      this.madeTexts.add(text);
    }
    return text;
  }

  private writeNode(id: number, node: unknown): void {
    if (this.madeTexts.has(node)) {
      this.writeText(id, (node as Text).content);
      return;
    }
    const {
      items = [],
      parts,
      classes,
      fields = [],
      ...recipe
    } = typeof node === "symbol" ? this.planner.planSymbol(node) : this.planner.plan(node as object);
    const head = recipe as Head;
    if (parts) head.parts = parts.map((part) => this.encode(part));
    const hasContents = isObject(node) && !WITHOUT_PROPERTIES.has(head.kind);
    if (classes) head.classes = classes.map((each) => this.encode(each));
    if (hasContents) head.prototype = this.encode(Object.getPrototypeOf(node));
    if (hasContents && !Object.isExtensible(node)) head.isClosed = true;
    const isOrdinary = head.kind === "object" && !head.isClosed && !head.classes;
    this.startRow(id, isOrdinary && Array.isArray(head.prototype) ? head.prototype[0] : head);
    for (const item of items) this.addItem(item);
    if (hasContents) for (const key of this.keysLeft(node, head)) this.addProperty(node, key);
    for (const [at, name, value] of fields)
      this.row[2].push(name, FLAGS.field | (at << CLASS_BIT), this.encode(value));
    if (typeof node === "function" || classes) this.poll();
    this.flushIfFull();
  }

  private writeText(id: number, content: string): void {
    this.startRow(id, { kind: "text" });
    for (let at = 0; at < content.length; at += TEXT_SLICE) {
      const slice = content.slice(at, at + TEXT_SLICE);
      this.row[3].push(slice);
      this.unwritten += slice.length / 64;
      this.flushIfFull();
    }
  }

  /** Writes an array's elements, and returns the keys that are still to be written. */
  private keysLeft(node: object, { kind, data, parts }: Head): PropertyKey[] {
    if (kind === "array") return this.addElements(node as unknown[]);
    if (kind === "url" || kind === "query") return Object.getOwnPropertyNames(node);
    if (kind === "view" && data !== "DataView") return this.keysAfterIndexes(node, parts?.[2] as number);
    const keys = Reflect.ownKeys(node);
    // V8 gives these properties to every function that is not strict.
    const isFixed = (key: PropertyKey) =>
      (key === "arguments" || key === "caller") && !Reflect.getOwnPropertyDescriptor(node, key)?.configurable;
    return typeof node === "function" ? keys.filter((key) => !isFixed(key)) : keys;
  }

  private addElements(array: unknown[]): PropertyKey[] {
    let isRegular = true;
    let present = 0;
    for (let at = 0; at < array.length; at++) {
      const found = Reflect.getOwnPropertyDescriptor(array, at);
      isRegular &&= found !== undefined && flagsOf(found) === ORDINARY;
      if (isRegular) this.addItem(found?.value);
      else if (found) this.addProperty(array, at);
      else if (at > 8 * present + SHORT_ARRAY) return Reflect.ownKeys(array).slice(present);
      if (found) present++;
    }
    return this.keysAfterIndexes(array, present);
  }

  private keysAfterIndexes(node: object, count: number): PropertyKey[] {
    if (count <= SHORT_ARRAY) return Reflect.ownKeys(node).slice(count);
    this.poll();
    return this.internals.keysBesideIndexes(node);
  }

  private addItem(item: unknown): void {
    this.row[3].push(this.encode(item));
    this.flushIfFull();
  }

  private addProperty(node: object, key: PropertyKey): void {
    let found = Reflect.getOwnPropertyDescriptor(node, key);
    if (!found) return;
    if (STACK_GETTER && found.get === STACK_GETTER)
      found = { value: STACK_GETTER.call(node), writable: true, configurable: true };
    const flags = flagsOf(found);
    if (flags & FLAGS.accessor)
      this.row[2].push(this.encode(key), flags, this.encode(found.get), this.encode(found.set));
    else this.row[2].push(this.encode(key), flags, this.encode(found.value));
    this.flushIfFull();
  }

  private startRow(id: number, head: Row[1]): void {
    this.row = [id, head, [], []];
    this.rows.push(this.row);
    this.unwritten++;
  }

  private flushIfFull(): void {
    if (this.unwritten < VALUES_PER_PIECE) return;
    this.flush();
    this.startRow(this.row[0], null);
  }

  private flush(): void {
    if (this.rows.length > 0) this.pieces.push(this.writer.putText(JSON.stringify(bare(this.rows))));
    [this.rows, this.unwritten] = [[], 0];
  }
}
