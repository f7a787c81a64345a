import type { AnyNode, Node, Program } from "acorn";
import { ancestor } from "acorn-walk";
import type { Edits } from "./edits.ts";
import { isScope } from "./variables/markers.ts";

/** The global through which rewritten code reaches the worker. */
export const HOOKS = "__sessionwell";
/** The flag that every loop reads. As a constant global of its own, it costs the least. */
export const DUE = "__sessionwellDue";
/** A cell's own `Run`, in its top-level code. */
export const RUN = "__run";

// Both snippets do nothing where the function's text is sent to a thread, a child or a browser.
const GUARD = `if(typeof ${DUE}=="object"&&${DUE}[0])${HOOKS}.poll();`;
const REMEMBER_RUN = `const ${RUN}=globalThis.${HOOKS}?.run;`;

const LOOPS = /^(While|DoWhile|For|ForIn|ForOf)Statement$/;

export function isLoop({ type }: Node): boolean {
  return LOOPS.test(type);
}

/** The loops that wait, in any function. They outlive their run unless they ask whether it was stopped. */
export function waitingLoops(program: Program): Set<Node> {
  const loops = new Set<Node>();
  const mark = (_node: Node, _state: unknown, path: Node[]) => {
    for (const node of path.slice(path.findLastIndex(isScope) + 1))
      if (LOOPS.test(node.type)) loops.add(node);
  };
  ancestor(program, {
    AwaitExpression: mark,
    ForOfStatement: (node, state, path) => node.await && mark(node, state, path),
  });
  return loops;
}

/** Makes a loop stoppable. Returns the closing edits, to be made after the edits inside the loop. */
export function guardLoop(path: AnyNode[], waits: boolean, edits: Edits): (() => void) | undefined {
  const loop = path.at(-1);
  if (!loop || !LOOPS.test(loop.type) || !("body" in loop)) return undefined;
  const body = loop.body as Node;
  const remembersRun = waits && path.some(isScope);
  // `continue label` needs the label to stay on the loop.
  const labelled = path[path.findLastIndex((node) => node !== loop && node.type !== "LabeledStatement") + 1];
  if (remembersRun) edits.appendLeft((labelled ?? loop).start, `{${REMEMBER_RUN}`);
  edits.appendLeft(body.start, `{${GUARD}${waits ? `${RUN}?.check();` : ""}`);
  return () => {
    edits.appendLeft(body.end, "}");
    if (remembersRun) edits.appendLeft(loop.end, "}");
  };
}
