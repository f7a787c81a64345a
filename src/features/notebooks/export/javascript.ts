/** Turns a JavaScript or TypeScript cell into code that can follow other cells, whose names it may declare again. */
import { createRequire } from "node:module";
import { type ImportDeclaration, type Program, parse, tokenizer, tokTypes } from "acorn";
import MagicString from "magic-string";
import { build } from "../../../core/build.ts";
import { attempt, messageOf } from "../../../core/errors.ts";
import type * as TypeScript from "../../../workers/node/typescript.ts";
import { commented } from "./comments.ts";
import type { CodeStep } from "./steps.ts";

const TYPE_IMPORT_OR_EXPORT =
  /\bimport type\b[^"';]*["'][^"'\n]*["']|\bexport (?=interface|type \w|declare)/g;

export function repeatable({ code, language }: CodeStep, keepsTypes = false): string {
  try {
    const { code: plain, map } =
      language === "typescript" ? transformer().transformCell(code) : { code, map: "" };
    const tree = parse(plain, {
      ecmaVersion: "latest",
      allowAwaitOutsideFunction: true,
      allowImportExportEverywhere: true,
    });
    // Without a source map the types were only blanked out, so the same edits fit the original.
    const edited = withVars(tree, plain, keepsTypes && !map ? withoutTypeImports(code, plain) : plain);
    return edited.replace(/^#!.*/, "");
  } catch (error) {
    // It ran nothing in the session either, and must not keep the rest of a script from being parsed.
    return `${commented(code, "//")}\nthrow new SyntaxError(${JSON.stringify(messageOf(error))});`;
  }
}

/** For `%%node`, whose cells Node's inspector runs. It has no `import()`, so node-repl.cjs gives `importModule`. */
export function forNodeRepl(step: CodeStep): string {
  const code = repeatable(step);
  const text = new MagicString(code);
  const tokens = attempt(() => [...tokenizer(code, { ecmaVersion: "latest" })]) ?? [];
  for (const [at, { type, end }] of tokens.entries()) {
    const isCall = tokens[at + 1]?.type === tokTypes.parenL && tokens[at - 1]?.type !== tokTypes.dot;
    if (type === tokTypes._import && isCall) text.appendLeft(end, "Module");
  }
  return text.toString();
}

/** The Node worker's own copy, since the transformer is several megabytes. */
function transformer(): typeof TypeScript {
  return createRequire(__filename)(`./runtime-${build.runtimeHash}/node/typescript.cjs`);
}

/** A script's cells are inside a function, where these cannot stand. `plain` is blank where the code is only types. */
function withoutTypeImports(code: string, plain: string): string {
  return code.replace(TYPE_IMPORT_OR_EXPORT, (found, at: number) =>
    /^\w/.test(plain.charAt(at)) ? found : plain.slice(at, at + found.length),
  );
}

function withVars(tree: Program, plain: string, shown: string): string {
  const text = new MagicString(shown);
  const hoisted: string[] = [];
  for (const statement of tree.body) {
    const node = statement.type === "ExportNamedDeclaration" ? statement.declaration : statement;
    if (node !== statement) text.remove(statement.start, node?.start ?? statement.end);
    if (node?.type === "VariableDeclaration") {
      text.update(node.start, node.start + node.kind.length, "var");
      for (const { init, end } of node.declarations)
        if (!init && node.kind === "let")
          text.appendLeft(end + (/^ *(?=[;,\n]|$)/.exec(plain.slice(end))?.[0].length ?? 0), " = undefined");
    } else if (node?.type === "ClassDeclaration") {
      text.prependRight(node.start, `var ${node.id.name} = `).appendLeft(node.end, ";");
    } else if (node?.type === "FunctionDeclaration") {
      hoisted.push(`var ${node.id.name} = ${shown.slice(node.start, node.end)};\n`);
      text.overwrite(node.start, node.end, ";");
    } else if (node?.type === "ImportDeclaration") {
      hoisted.push(`${asDynamicImport(node, plain)}\n`);
      text.overwrite(node.start, node.end, ";");
    }
  }
  return hoisted.join("") + text.toString().replace(/^(;\n*)+/, "");
}

function asDynamicImport({ source, specifiers, attributes }: ImportDeclaration, code: string): string {
  const slice = ({ start, end }: { start: number; end: number }) => code.slice(start, end);
  const options = attributes.length > 0 ? `, { with: { ${attributes.map(slice).join(", ")} } }` : "";
  const loaded = `await import(${source.raw}${options})`;
  const whole = specifiers.filter(({ type }) => type === "ImportNamespaceSpecifier");
  const parts = specifiers.flatMap((one) => {
    if (one.type === "ImportNamespaceSpecifier") return [];
    const name = one.type === "ImportSpecifier" ? slice(one.imported) : "default";
    return [name === one.local.name ? name : `${name}: ${one.local.name}`];
  });
  const targets = [
    ...whole.map(({ local }) => local.name),
    ...(parts.length > 0 ? [`{ ${parts.join(", ")} }`] : []),
  ];
  return targets.map((target) => `var ${target} = ${loaded};`).join(" ") || `${loaded};`;
}
