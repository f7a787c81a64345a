/**
 * A variable may take the name of one of Node's globals, as `function process` does. In a script that
 * hides the global from the script alone, so modules must go on finding Node's.
 */
const GLOBAL = globalThis;
const { defineProperty, getOwnPropertyDescriptor: descriptorOf } = Object;
const NODE_GLOBALS = new Set(
  Object.getOwnPropertyNames(GLOBAL).filter((name) => descriptorOf(GLOBAL, name)?.configurable),
);

interface Shadow {
  variable: unknown;
  original: unknown;
  get(): unknown;
}

const shadows = new Map<string, Shadow>();

export function isNodeGlobal(name: string): boolean {
  return NODE_GLOBALS.has(name);
}

export function defineShadow(name: string, variable: unknown): void {
  const original = Reflect.get(GLOBAL, name);
  const get = () =>
    shadow.variable === shadow.original || isCalledByModule(get) ? shadow.original : shadow.variable;
  const set = (value: unknown) => {
    shadow[isCalledByModule(set) ? "original" : "variable"] = value;
  };
  const shadow: Shadow = { variable, original, get };
  shadows.set(name, shadow);
  defineProperty(GLOBAL, name, { get, set, configurable: true });
}

/** Gives the name back to Node. */
export function removeShadow(name: string): void {
  defineProperty(GLOBAL, name, { value: Reflect.get(GLOBAL, name), writable: true, configurable: true });
}

/** A global as cells see it. */
export function variableNamed(name: string): PropertyDescriptor | undefined {
  const found = descriptorOf(GLOBAL, name);
  const shadow = shadows.get(name);
  return shadow && found?.get === shadow.get ? { value: shadow.variable } : found;
}

function isCalledByModule(accessor: (value: unknown) => unknown): boolean {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: string } = {};
  Error.stackTraceLimit = 2;
  // A built-in such as `Reflect.get` may stand between, and has no file.
  Error.prepareStackTrace = (_error, frames) =>
    frames.map((frame) => frame.getScriptNameOrSourceURL()).find(Boolean);
  try {
    Error.captureStackTrace(holder, accessor);
    return holder.stack?.startsWith("<") === false;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
  }
}
