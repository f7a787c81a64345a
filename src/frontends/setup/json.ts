import { isDeepStrictEqual as same } from "node:util";
// The package's main file is UMD, whose imports a bundler cannot follow.
import { type Node, parseTree } from "jsonc-parser/lib/esm/main.js";
import { LENIENT_JSON, parseLenientJson } from "../../core/settings/config-json.ts";
import { cannotEdit, type Format, isTable, lineEndOf, type Table, unusable } from "./format.ts";

type Path = (string | number)[];

const COMMENT_OR_COMMA = /\/\/.*|\/\*[\s\S]*?\*\/|,/g;
const UP_TO_COMMA = /^(?:\s|\/\/[^\r\n]*[\r\n]|\/\*(?:[^*]|\*(?!\/))*\*\/)*,/;

/** JSON with comments and trailing commas. */
export const json: Format = {
  parse(text) {
    const value = parseLenientJson(text, unusable);
    if (isTable(value)) return value;
    throw unusable("it holds no JSON object at line 1");
  },

  rewrite(text, before, after) {
    const editor = new Editor(text);
    editor.change([], before, after);
    if (!same(json.parse(editor.text), after)) throw cannotEdit();
    return editor.text;
  },
};

/**
 * Edits the library's syntax tree in place of calling its `modify`, which damages a person's file: it deletes the
 * comments beside a removed entry, reformats the neighbours of a new one, and turns `{"a":1,}` into `{,}`.
 */
class Editor {
  private readonly lineEnd: string;
  private readonly step: string;

  constructor(public text: string) {
    this.lineEnd = lineEndOf(text);
    this.step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
    if (!parseTree(text, [], LENIENT_JSON))
      this.text += `${/[^\n]$/.test(text) ? this.lineEnd : ""}{}${this.lineEnd}`;
  }

  change(path: Path, before: unknown, after: unknown): void {
    if (same(before, after)) return;
    if (isTable(before) && isTable(after)) this.changeTable(path, before, after);
    else if (Array.isArray(before) && Array.isArray(after)) this.changeList(path, before, after);
    else {
      const node = this.nodeAt(path);
      this.splice(node.offset, endOf(node), this.render(after, this.indentAt(node.offset)));
    }
  }

  private changeTable(path: Path, before: Table, after: Table): void {
    for (const [key, value] of Object.entries(after)) {
      if (Object.hasOwn(before, key)) this.change([...path, key], before[key], value);
      else this.append(this.nodeAt(path), `${JSON.stringify(key)}: `, value);
    }
    for (const key of Object.keys(before).filter((name) => !Object.hasOwn(after, name))) {
      // A key may be there twice.
      const find = () => propertyOf(this.nodeAt(path), key);
      for (let property = find(); property; property = find()) this.remove(property);
    }
  }

  private changeList(path: Path, before: unknown[], after: unknown[]): void {
    let done = 0;
    for (const [index, item] of before.entries()) {
      const isNextFurtherOn = before.slice(index + 1).some((later) => same(later, after[done]));
      const goes = done === after.length || (isNextFurtherOn && !same(item, after[done]));
      if (goes) this.remove(this.nodeAt([...path, done]));
      else this.change([...path, done], item, after[done++]);
    }
    for (const item of after.slice(done)) this.append(this.nodeAt(path), "", item);
  }

  /** Appends after the last comment, so that each comment stays with its line. A trailing comma stays trailing. */
  private append(parent: Node, label: string, value: unknown): void {
    const close = endOf(parent) - 1;
    const at = this.text.slice(0, close).trimEnd().length;
    const last = parent.children?.at(-1);
    const hasComma = last !== undefined && this.commaAfter(last) !== undefined;
    const comma = hasComma ? "," : "";
    if (last && !this.text.slice(parent.offset, close).includes("\n")) {
      this.splice(at, at, ` ${label}${JSON.stringify(value)}${comma}`);
    } else {
      const outer = this.indentAt(parent.offset);
      const lastIndent = last ? this.indentAt(last.offset) : "";
      const indent = lastIndent.length > outer.length ? lastIndent : outer + this.step;
      const closing = !last && at === close ? this.lineEnd + outer : "";
      this.splice(at, at, `${this.lineEnd}${indent}${label}${this.render(value, indent)}${comma}${closing}`);
    }
    if (last && !hasComma) this.splice(endOf(last), endOf(last), ",");
  }

  private remove(item: Node): void {
    const parent = item.parent as Node;
    const previous = parent.children?.[parent.children.indexOf(item) - 1];
    const ownComma = this.commaAfter(item);
    const sharedComma = ownComma === undefined && previous ? this.commaAfter(previous) : undefined;
    const lengthBefore = this.text.length;
    if (ownComma !== undefined) this.splice(ownComma, ownComma + 1, "");
    const start = this.text.slice(0, item.offset).trimEnd().length;
    // Where more follows on the item's line, a comment before it would swallow that.
    const gap = this.text.slice(previous ? endOf(previous) : parent.offset, item.offset);
    const needsBreak =
      gap.match(COMMENT_OR_COMMA)?.at(-1)?.startsWith("//") &&
      !/^[ \t]*[\r\n]/.test(this.text.slice(endOf(item)));
    this.splice(needsBreak ? item.offset : start, endOf(item), "");
    if (sharedComma !== undefined) this.splice(sharedComma, sharedComma + 1, "");
    const close = endOf(parent) - 1 - (lengthBefore - this.text.length);
    if (this.text.slice(parent.offset + 1, close).trim() === "") this.splice(parent.offset + 1, close, "");
  }

  private nodeAt(path: Path): Node {
    let node = parseTree(this.text, [], LENIENT_JSON);
    for (const key of path)
      node = typeof key === "number" ? node?.children?.[key] : node && propertyOf(node, key)?.children?.[1];
    if (!node) throw cannotEdit();
    return node;
  }

  private commaAfter(item: Node): number | undefined {
    const found = UP_TO_COMMA.exec(this.text.slice(endOf(item)));
    return found ? endOf(item) + found[0].length - 1 : undefined;
  }

  private indentAt(offset: number): string {
    return /^[ \t]*/.exec(this.text.slice(this.text.lastIndexOf("\n", offset) + 1, offset))?.[0] ?? "";
  }

  private render(value: unknown, indent: string): string {
    return JSON.stringify(value, null, this.step).replaceAll("\n", this.lineEnd + indent);
  }

  private splice(start: number, end: number, text: string): void {
    this.text = this.text.slice(0, start) + text + this.text.slice(end);
  }
}

function endOf(node: Node): number {
  return node.offset + node.length;
}

/** When two properties have one name, readers take the last. */
function propertyOf(parent: Node, key: string): Node | undefined {
  return parent.children?.findLast((property) => property.children?.[0]?.value === key);
}
