/** Reads the text of functions and classes. */
import { type AnyNode, type Class, type MethodDefinition, parseExpressionAt } from "acorn";
import { fullAncestor } from "acorn-walk";
import { Markers, targetsOf } from "../variables/markers.ts";
import { Refused } from "./format.ts";

export const OPTIONS = {
  ecmaVersion: "latest",
  checkPrivateFields: false,
  allowSuperOutsideMethod: true,
} as const;

export interface Definition {
  expression: string;
  /** Every name that the definition may take from outside. */
  names: Set<string>;
  /** What the definition takes from the object, class or call in which it was made. */
  borrowed: string | undefined;
  /** A #private name of a class around it. */
  foreignField: string | undefined;
  usesThis: boolean;
  /** The variables around it that it assigns to. */
  assigned: Set<string>;
  class?: ClassDefinition;
}

export interface ClassDefinition {
  /** The name that the expression gives its parent. */
  parent: string | undefined;
  /** For each method's text, its text in the expression. */
  methods: Map<string, string>;
  hasPrivateMembers: boolean;
  /** The #private fields of an instance. */
  fields: string[];
  refusal: string | undefined;
}

// What `withOpening` added to a restored class.
const OPENING = /\/\*restored\(\*\/.*?\/\*\)restored\*\//g;

export function readDefinition(text: string, isDeclared: boolean): Definition {
  const source = text.replace(OPENING, "");
  const asExpression = tryParse(source);
  const expression = asExpression ? source : `({${source}})`;
  const tree = asExpression ?? tryParse(expression);
  if (!tree) throw new Refused("a function whose text cannot be read by itself");
  if (tree.type === "ClassExpression") return readClass(source, tree);
  const method = tree.type === "ObjectExpression" ? tree.properties[0] : undefined;
  const fn = method?.type === "Property" ? method.value : tree;
  const facts = { names: identifiersIn(fn), ...borrowedBy(fn), assigned: assignedAround(fn) };
  const ownName = fn.type === "FunctionExpression" && fn.id;
  if (ownName && isDeclared && identifiersIn(fn.body, ...fn.params).has(ownName.name)) {
    // A declared function's name is a variable around it, which may by now hold a wrapper.
    facts.names.add(ownName.name);
    return { expression: replaced(expression, [[ownName, ""]]), ...facts };
  }
  if (method?.type !== "Property" || hasSteadyKey(method)) return { expression, ...facts };
  return { expression: replaced(expression, [[method.key, '"method"']]), ...facts };
}

function tryParse(source: string): AnyNode | undefined {
  try {
    const tree = parseExpressionAt(source, 0, OPTIONS) as AnyNode;
    return /Function|Class|Object/.test(tree.type) ? tree : undefined;
  } catch {
    return undefined;
  }
}

/** Takes out all that would run when the class is evaluated. Its static values are saved as properties. */
function readClass(source: string, tree: Class & AnyNode): Definition {
  const edits: [AnyNode, string][] = [];
  const kept: AnyNode[] = [];
  const facts: ClassDefinition = {
    parent: undefined,
    methods: new Map(),
    hasPrivateMembers: false,
    fields: [],
    refusal: undefined,
  };
  for (const [at, member] of tree.body.body.entries()) {
    const field = "key" in member && member.key.type === "PrivateIdentifier" && `#${member.key.name}`;
    if (member.type === "StaticBlock" || (member.type === "PropertyDefinition" && member.static)) {
      edits.push([member, field ? `;static ${field};` : ";"]);
      continue;
    }
    kept.push(member);
    facts.hasPrivateMembers ||= Boolean(field) && !member.static;
    if (field && member.type === "PropertyDefinition") facts.fields.push(field);
    const own: [AnyNode, string][] = hasSteadyKey(member) ? [] : [[member.key, `"member ${at}"`]];
    edits.push(...own);
    if (member.type === "MethodDefinition")
      facts.methods.set(methodText(source, member, []), methodText(source, member, own));
    else if (own.length > 0) facts.refusal = "a class with a field whose name is computed";
  }
  const names = identifiersIn(...kept);
  const { superClass, id } = tree;
  if (id) names.delete(id.name);
  if (superClass) {
    // The class's own name would hide a global of that name from the methods.
    const keepsName =
      superClass.type === "Identifier" && !names.has(superClass.name) && superClass.name !== id?.name;
    facts.parent = keepsName ? superClass.name : unusedName(source);
    edits.unshift([superClass, ` ${facts.parent}`.slice(source[superClass.start - 1] === " " ? 1 : 0)]);
  }
  const around = { borrowed: undefined, foreignField: borrowedPrivate(tree), usesThis: false };
  return {
    expression: replaced(source, edits),
    names,
    ...around,
    assigned: assignedAround(tree),
    class: facts,
  };
}

function unusedName(source: string): string {
  let name = "Parent";
  while (source.includes(name)) name += "_";
  return name;
}

function methodText(source: string, member: MethodDefinition, edits: [AnyNode, string][]): string {
  const text = replaced(source.slice(0, member.end), edits).slice(member.start);
  return member.static ? text.replace(/^static(\s|\/\*[\s\S]*?\*\/|\/\/.*)*/, "") : text;
}

function hasSteadyKey({ computed, key }: { computed: boolean; key: AnyNode }): boolean {
  if (!computed || key.type === "Literal") return true;
  return (
    key.type === "MemberExpression" &&
    !key.computed &&
    key.object.type === "Identifier" &&
    key.object.name === "Symbol"
  );
}

function replaced(source: string, edits: [AnyNode, string][]): string {
  return edits.reduceRight(
    (text, [{ start, end }, by]) => text.slice(0, start) + by + text.slice(end),
    source,
  );
}

/** Leaves out the names of properties. `visit` returns false to stay out of a node. */
export function walk(roots: AnyNode[], visit: (node: AnyNode) => unknown): void {
  const pending = [...roots];
  for (let node = pending.pop(); node; node = pending.pop()) {
    if (visit(node) === false) continue;
    const isNamed = "computed" in node && !node.computed;
    for (const [field, value] of Object.entries(node)) {
      if (isNamed && (field === "key" || field === "property") && value.type === "Identifier") continue;
      for (const child of [value].flat()) if (typeof child?.type === "string") pending.push(child);
    }
  }
}

function identifiersIn(...roots: AnyNode[]): Set<string> {
  const names = new Set<string>();
  walk(roots, (node) => {
    if (node.type === "Identifier") names.add(node.name);
  });
  const [{ type, id, params = [] } = {}] = roots as { type?: string; id?: AnyNode; params?: AnyNode[] }[];
  for (const own of type === "FunctionExpression" ? [id, ...params] : params)
    if (own?.type === "Identifier") names.delete(own.name);
  return names;
}

function assignedAround(tree: AnyNode): Set<string> {
  const [assigned, markers] = [new Set<string>(), new Markers()];
  fullAncestor(tree, (node, _state, path) => {
    for (const name of targetsOf(node))
      if (markers.declaringOf(name, path as AnyNode[]) < 0) assigned.add(name);
  });
  return assigned;
}

function borrowedBy(fn: AnyNode): Pick<Definition, "borrowed" | "foreignField" | "usesThis"> {
  let borrowed: string | undefined;
  let usesThis = false;
  const isArrow = fn.type === "ArrowFunctionExpression";
  walk([fn], (node) => {
    if (node.type === "Super") borrowed = "super";
    if (isArrow && node.type === "ThisExpression") usesThis = true;
    if (isArrow && node.type === "MetaProperty") borrowed = "new.target";
    if (isArrow && node.type === "Identifier" && node.name === "arguments") borrowed = "arguments";
    return node === fn || !/^(Function(Expression|Declaration)|ClassBody)$/.test(node.type);
  });
  return { borrowed, foreignField: borrowedPrivate(fn), usesThis };
}

function borrowedPrivate(tree: AnyNode): string | undefined {
  const [used, declared] = [new Set<string>(), new Set<string>()];
  walk([tree], (node) => {
    if (node.type === "PrivateIdentifier") used.add(node.name);
    if ("key" in node && node.key.type === "PrivateIdentifier") declared.add(node.key.name);
  });
  const foreign = [...used].find((name) => !declared.has(name));
  return foreign && `#${foreign}`;
}
