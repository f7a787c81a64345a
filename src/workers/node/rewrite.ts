/** Turns a cell into scripts whose top-level names are properties of `globalThis`. Lines never move. */
import {
  type AnyNode,
  type ExportDefaultDeclaration,
  type Identifier,
  type ImportDeclaration,
  type Literal,
  type Node,
  type Program,
  parse,
  type VariableDeclaration,
} from "acorn";
import { base } from "acorn-walk";
import { attempt } from "../../core/errors.ts";
import { blanked, Edits } from "./edits.ts";
import { guardLoop, HOOKS, isLoop, RUN, waitingLoops } from "./guards.ts";
import { isScope, Markers } from "./variables/markers.ts";
import { isNodeGlobal } from "./variables/shadows.ts";
import { namesBoundBy } from "./variables/variables.ts";

export interface Import {
  specifier: string;
  attributes: Record<string, string>;
  /** Without `exported`, the name is for the whole module. */
  bindings: { name: string; exported?: string }[];
  line: number;
}

export interface Rewritten {
  imports: Import[];
  names: string[];
  /** A script that declares the top-level functions. */
  functions: string;
  /** A function of the `Run`, which gives `[the last expression]`. The cell's first line is its second. */
  body: string;
  endsInCall: boolean;
  /** Whether the cell has a guard, or could keep the worker busy after its synchronous start. */
  needsTicker: boolean;
}

const SYNTAX = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowReturnOutsideFunction: true,
  preserveParens: true,
} as const;

export function rewrite(code: string): Rewritten {
  const source = code.replace(/^#!/, "//");
  // A cell in braces is an object if it can be one, and else a block.
  const object = /^\s*\{.*\}\s*$/s.test(source) ? attempt(() => new Rewriter(`(${source})`)) : undefined;
  return (object?.isOneGroup ? object : new Rewriter(source)).rewrite();
}

class Rewriter {
  private readonly program: Program;
  private readonly edits: Edits;
  private readonly waitingLoops: Set<Node>;
  private readonly path: AnyNode[] = [];
  private readonly markers = new Markers();
  private readonly names = new Set<string>();
  private readonly imports: Import[] = [];
  private readonly functions: { node: Node; name: string; text: string }[] = [];
  private counted = { upTo: 0, lines: 1 };
  private awaits = false;
  private hasLoopsOrFunctions = false;

  constructor(private readonly source: string) {
    this.program = parse(source, SYNTAX);
    this.edits = new Edits(source);
    this.waitingLoops = waitingLoops(this.program);
  }

  get isOneGroup(): boolean {
    const [first, second] = this.program.body;
    return (
      !second && first?.type === "ExpressionStatement" && first.expression.type === "ParenthesizedExpression"
    );
  }

  rewrite(): Rewritten {
    const { program, edits } = this;
    const last = program.body.findLast((statement) => !doesNothing(statement));
    const value = last?.type === "ExpressionStatement" ? last.expression : undefined;
    this.path.push(program);
    for (const statement of program.body) {
      // A blocking child that was interrupted just returns.
      if (this.awaits) edits.appendLeft(statement.start, `;${RUN}.check(true);`);
      if (value && statement === last) edits.appendLeft(value.start, ";return[(");
      this.visit(statement);
    }
    if (value) edits.appendLeft(value.end, ")]");
    const functions = this.functionsScript();
    return {
      imports: this.imports,
      names: [...this.names],
      functions,
      body: `(${this.awaits ? "async" : ""}(${RUN})=>{\n${edits}\n})`,
      endsInCall: value?.type === "CallExpression",
      needsTicker: this.awaits || this.hasLoopsOrFunctions,
    };
  }

  private visit(node: AnyNode, kind: string = node.type): void {
    const walk = (base as Record<string, (node: Node, state: null, next: Next) => void>)[kind];
    const isNew = node !== this.path.at(-1);
    if (isNew) this.path.push(node);
    if (isNew) this.markers.note(this.path);
    const close = isNew ? this.open(node) : undefined;
    walk?.(node, null, (child, _state, override) => this.visit(child, override));
    if (isNew) this.markers.insert(node, this.edits);
    close?.();
    if (isNew) this.path.pop();
  }

  /** Makes the edits at a node's start, and returns those at its end. */
  private open(node: AnyNode): (() => void) | undefined {
    const { edits, path } = this;
    if (isScope(node) || isLoop(node)) this.hasLoopsOrFunctions = true;
    const isOutermost = () => path.at(-2)?.type === "Program" || path.at(-2)?.type.startsWith("Export");
    if (node.type === "MetaProperty" && node.meta.name === "import")
      edits.replaceInPlace(node, `${HOOKS}.meta`);
    else if (node.type === "VariableDeclaration") {
      const isGlobal = node.kind === "var" ? !path.some(isScope) : isOutermost();
      if (isGlobal && !node.kind.includes("using")) return this.assignInstead(node);
    } else if (node.type === "FunctionDeclaration" && node.id && isOutermost()) {
      const { name } = node.id;
      this.names.add(name);
      return () => {
        this.functions.push({ node, name, text: edits.slice(node.start, node.end) });
        edits.replaceInPlace(node, ";");
      };
    } else if (node.type === "ClassDeclaration" && node.id && isOutermost()) {
      this.names.add(node.id.name);
      edits.appendLeft(node.start, `;${node.id.name}=`);
      return () => edits.appendLeft(node.end, ";");
    } else if (node.type === "AwaitExpression" && !path.some(isScope)) {
      this.awaits = true;
      edits.appendLeft(node.argument.start, ` ${RUN}.wait(`);
      return () => edits.appendLeft(node.argument.end, ")");
    } else if (path.length === 2 && /^(Import|Export).*Declaration$/.test(node.type)) {
      return this.openModuleSyntax(node);
    } else if (node.type === "ForOfStatement" && node.await && !path.some(isScope)) this.awaits = true;
    return guardLoop(path, this.waitingLoops.has(node), edits);
  }

  private assignInstead(node: VariableDeclaration): (() => void) | undefined {
    const parent = this.path.at(-2);
    const isTarget = parent && "left" in parent && parent.left === node;
    const isInHead = isTarget || (parent?.type === "ForStatement" && parent.init === node);
    // After "0," a pattern in braces is no block.
    this.edits.replaceInPlace(
      { start: node.start, end: node.start + node.kind.length },
      isTarget ? "" : "0,",
    );
    for (const { id, init } of node.declarations) {
      for (const name of namesBoundBy(id)) this.names.add(name);
      if (!init && node.kind === "let") this.edits.appendLeft(id.end, "=void 0");
      // `for (async of` is no JavaScript.
      if (isTarget && id.type === "Identifier" && id.name === "async")
        this.edits.replaceInPlace(id, "(async)");
    }
    const hasSemicolon = this.source[node.end - 1] === ";";
    return isInHead || hasSemicolon ? undefined : () => this.edits.appendLeft(node.end, ";");
  }

  /** Every top-level name is shared already, so `export` means nothing. */
  private openModuleSyntax(node: AnyNode): (() => void) | undefined {
    if (node.type === "ImportDeclaration") this.imports.push(this.importOf(node));
    const inner = (node as Partial<ExportDefaultDeclaration>).declaration;
    const isNamed = inner && (node.type === "ExportNamedDeclaration" || ("id" in inner && inner.id));
    const isValue = inner && !isNamed;
    this.edits.replaceInPlace({ start: node.start, end: inner?.start ?? node.end }, isValue ? ";0," : ";");
    return isValue ? () => this.edits.appendLeft(node.end, ";") : undefined;
  }

  private importOf({ source, specifiers, attributes, start }: ImportDeclaration): Import {
    const bindings = specifiers.map((specifier) => {
      const { name } = specifier.local;
      this.names.add(name);
      if (specifier.type === "ImportNamespaceSpecifier") return { name };
      return {
        name,
        exported: specifier.type === "ImportSpecifier" ? textOf(specifier.imported) : "default",
      };
    });
    return {
      specifier: textOf(source),
      attributes: Object.fromEntries(attributes.map(({ key, value }) => [textOf(key), textOf(value)])),
      bindings,
      line: this.lineAt(start),
    };
  }

  /** Counts lines on from the last call, so offsets must come in order. */
  private lineAt(offset: number): number {
    const { upTo, lines } = this.counted;
    this.counted = { upTo: offset, lines: lines + this.source.slice(upTo, offset).split("\n").length - 1 };
    return this.counted.lines;
  }

  /** In a script of their own, the cell's functions are hoisted, global, and close over nothing. */
  private functionsScript(): string {
    const isStrict = this.program.body.some((node) => "directive" in node && node.directive === "use strict");
    let script = "";
    let at = 0;
    for (const { node, name, text } of this.functions) {
      // A declaration would replace Node's global for modules too.
      script += blanked(this.source.slice(at, node.start)) + (isNodeGlobal(name) ? `${name}=${text};` : text);
      at = node.end;
    }
    return script && `${isStrict ? '"use strict";' : ""}\n${script}`;
  }
}

type Next = (node: AnyNode, state: null, override?: string) => void;

/** The transformer puts a namespace's `var` after the cell's last expression. */
function doesNothing(node: AnyNode): boolean {
  if (node.type === "VariableDeclaration")
    return node.kind === "var" && node.declarations.every(({ init }) => !init);
  return node.type === "EmptyStatement";
}

function textOf(node: Identifier | Literal): string {
  return node.type === "Identifier" ? node.name : String(node.value);
}
