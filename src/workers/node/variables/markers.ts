/**
 * The inspector shows a closure's variables, but not which closures share one, nor an arrow function's `this`.
 * So a cell's code gets a marker beside each variable that an inner function assigns to, and beside such a `this`.
 */
import type { AnyNode, BlockStatement, Node } from "acorn";
import { recursive } from "acorn-walk";
import type MagicString from "magic-string";
import { namesBoundBy } from "./variables.ts";

/** Followed by a variable's name, this names a function that is made anew with each instance of the variable. */
export const SHARED = "__shared_";
/** A function that returns `this`. */
export const THIS = "__this";

/** A generator's declaration is hoisted, but never out of its block. V8 keeps only what a function mentions. */
export function markerFor(name: string): string {
  return `;function*${SHARED}${name}(){${SHARED}${name}}`;
}

export const THIS_MARKER = `const ${THIS}=()=>(${THIS},this);`;

/** The variables that this node assigns to. */
export function targetsOf(node: AnyNode): string[] {
  if (node.type === "UpdateExpression") return namesBoundBy(node.argument);
  const assigns =
    node.type === "AssignmentExpression" || node.type === "ForInStatement" || node.type === "ForOfStatement";
  return assigns ? namesBoundBy(node.left) : [];
}

export class Markers {
  private readonly declared = new Map<AnyNode, Set<string>>();
  private readonly shared = new Map<AnyNode, Set<string>>();
  private readonly lendsThis = new Set<AnyNode>();

  /** Call this for each node, with the nodes that lead to it. */
  note(path: AnyNode[]): void {
    const node = path.at(-1) as AnyNode;
    if (node.type === "ThisExpression") this.noteThis(path);
    for (const name of targetsOf(node)) {
      const at = this.declaringOf(name, path);
      const scope = path[at];
      if (!scope || !path.slice(at + 1).some(isCalledLater)) continue;
      this.shared.set(scope, (this.shared.get(scope) ?? new Set<string>()).add(name));
    }
  }

  /** Where in `path` the variable is declared, or -1. */
  declaringOf(name: string, path: AnyNode[]): number {
    return path.findLastIndex((node) => {
      if (!/Function|Block|Switch|For|Catch/.test(node.type)) return false;
      if (!this.declared.has(node)) this.declared.set(node, new Set(declaredBy(node)));
      return this.declared.get(node)?.has(name);
    });
  }

  /** Call this for each node, after the edits inside it. */
  insert(node: AnyNode, edits: MagicString): void {
    if (this.lendsThis.has(node)) lendThis(node, edits);
    const names = this.shared.get(node);
    if (!names) return;
    const markers = [...names].map(markerFor).join("");
    const body = "body" in node && !Array.isArray(node.body) ? (node.body as AnyNode) : node;
    const isLoop = node.type.startsWith("For");
    if (!isLoop && /Block|Switch/.test(body.type)) edits.appendLeft(body.end - 1, markers);
    else edits.prependRight(body.start, isLoop ? "{" : "{return ").appendLeft(body.end, `${markers}}`);
  }

  private noteThis(path: AnyNode[]): void {
    const at = path.findLastIndex((node) => isCalledLater(node) && node.type !== "ArrowFunctionExpression");
    const lender = path[at];
    if (lender && path.slice(at + 1).some(isCalledLater)) this.lendsThis.add(lender);
  }
}

export function isScope({ type }: Node): boolean {
  return type.includes("Function") || type === "StaticBlock";
}

function isCalledLater(node: AnyNode): boolean {
  return isScope(node) || node.type === "PropertyDefinition";
}

function lendThis(node: AnyNode, edits: MagicString): void {
  if (node.type === "PropertyDefinition") {
    const { key, value, computed } = node;
    if (!value) return;
    // As a property, an arrow function still gets the field's name.
    const name = !computed && "name" in key ? `${key.type === "Identifier" ? "" : "#"}${key.name}` : "";
    edits.prependRight(value.start, `(${THIS}=>(()=>${THIS},{["${name}"]:`);
    edits.appendLeft(value.end, `}["${name}"]))(()=>this)${edits.original[node.end - 1] === ";" ? "" : ";"}`);
    return;
  }
  const { body } = (node.type === "StaticBlock" ? node : (node as { body: unknown }).body) as BlockStatement;
  const first = body.find((statement) => !("directive" in statement && statement.directive));
  if (first) edits.prependLeft(first.start, `;${THIS_MARKER}`);
}

function declaredBy(node: AnyNode): string[] {
  if (node.type === "BlockStatement") return node.body.flatMap(lexicalNames);
  if (node.type === "StaticBlock") return [...node.body.flatMap(lexicalNames), ...node.body.flatMap(varsIn)];
  if (node.type === "SwitchStatement")
    return node.cases.flatMap(({ consequent }) => consequent.flatMap(lexicalNames));
  if (node.type === "CatchClause") return namesBoundBy(node.param ?? null);
  if (node.type === "ForStatement") return node.init ? lexicalNames(node.init) : [];
  if (node.type === "ForInStatement" || node.type === "ForOfStatement") return lexicalNames(node.left);
  return "params" in node ? [...node.params.flatMap(namesBoundBy), ...varsIn(node.body)] : [];
}

function lexicalNames(node: AnyNode): string[] {
  if (node.type === "FunctionDeclaration" || node.type === "ClassDeclaration") return namesBoundBy(node.id);
  if (node.type !== "VariableDeclaration" || node.kind === "var") return [];
  return node.declarations.flatMap(({ id }) => namesBoundBy(id));
}

function varsIn(body: AnyNode): string[] {
  const names: string[] = [];
  recursive(body, undefined, {
    Function() {},
    Class() {},
    Expression() {},
    VariableDeclaration({ kind, declarations }) {
      if (kind === "var") names.push(...declarations.flatMap(({ id }) => namesBoundBy(id)));
    },
  });
  return names;
}
