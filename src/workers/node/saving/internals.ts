/** What only V8's inspector can see or change: closures, bound arguments, private fields and weak collections. */
import type { Debugger, Runtime, Session } from "node:inspector";
import { bare } from "../variables/bare.ts";
import { sourceOf } from "./reflection.ts";

const HOLDER = "sessionwell holder";
const HOLDER_IN_CODE = `this["${HOLDER}"]`;
const SLOTS = /^\[\[(Scopes|Bound|Target|Handler|Promise)/;

const MOST_ARGUMENTS = 8;
/** It fits any parameter's pattern, and leaves no default to be evaluated. */
const ANYTHING: object = new Proxy(
  {},
  {
    get: (_, key) =>
      key === Symbol.iterator ? () => Array(MOST_ARGUMENTS).fill(ANYTHING).values() : ANYTHING,
  },
);

interface Listing {
  result: Runtime.PropertyDescriptor[];
  internalProperties?: Runtime.InternalPropertyDescriptor[];
  privateProperties?: Runtime.InternalPropertyDescriptor[];
}

type Variables = Record<string, unknown>;

export interface Closure {
  /** The variables around the function, innermost first, without the globals. */
  scopes: Variables[];
  /** Whether the outermost are an ES module's, and so may be imports. */
  isInModule: boolean;
  scriptId: string | undefined;
}

export class Internals {
  private session: Session | undefined;
  /** Values pass to and from the inspector through this. */
  private readonly holder: { value?: unknown } = Object.create(null);
  private holderId: string | undefined;

  closureOf(fn: object): Closure {
    const { internalProperties = [] } = this.list(fn);
    const slot = (name: string) => internalProperties.find((each) => each.name === name)?.value;
    const list = slot("[[Scopes]]");
    const all = (list ? this.fetch(list) : []) as { description: string; object: Variables }[];
    const inner = Array.from(all).filter(({ description }) => !/^(Global|Script)/.test(description));
    return {
      scopes: inner.map(({ object }) => object),
      isInModule: inner.at(-1)?.description.startsWith("Module") === true,
      scriptId: slot("[[FunctionLocation]]")?.value?.scriptId,
    };
  }

  /** The variables around a function, other than the globals. An inner one hides an outer one. */
  scopeOf(fn: object): Map<string, unknown> {
    return new Map(this.closureOf(fn).scopes.reverse().flatMap(Object.entries));
  }

  slotsOf(target: object): Map<string, unknown> {
    const wanted = (this.list(target).internalProperties ?? []).filter(({ name }) => SLOTS.test(name));
    return new Map(wanted.map(({ name, value }) => [name, value && this.fetch(value)]));
  }

  /** The #private fields, those of a parent class first. */
  fieldsOf(target: object): [name: string, value: unknown][] {
    const { privateProperties = [] } = this.list(target);
    return privateProperties.flatMap(({ name, value }) => (value ? [[name, this.fetch(value)]] : []));
  }

  /** A WeakMap's keys and values in turn, or a WeakSet's values. */
  weakEntriesOf(collection: object): unknown[] {
    const list = this.list(collection).internalProperties?.find(({ name }) => name === "[[Entries]]")?.value;
    const entries = Array.from((list ? this.fetch(list) : []) as { key?: unknown; value: unknown }[]);
    return entries.flatMap((entry) => ("key" in entry ? [entry.key, entry.value] : [entry.value]));
  }

  /** `Reflect.ownKeys` would make a string of every index, which takes seconds for a large array. */
  keysBesideIndexes(target: object): (string | symbol)[] {
    const named = this.list(target).result.filter(({ symbol }) => !symbol);
    return [...named.map(({ name }) => name), ...Object.getOwnPropertySymbols(target)];
  }

  /** Returns whether it worked. Only a debugger's code may name a #private field from outside its class. */
  setField(target: object, name: string, value: unknown): boolean {
    if (!/^#[\w$\u0080-\u{10ffff}]+$/u.test(name)) return false;
    Object.assign(this.holder, { target, content: value });
    const expression = `void (this.target.${name} = this.content)`;
    this.whilePausedIn(ownThis, ({ callFrameId }) =>
      this.send("Debugger.evaluateOnCallFrame", { callFrameId, expression, silent: true }),
    );
    return this.fieldsOf(target).some(([each, now]) => each === name && Object.is(now, value));
  }

  /** Sets a variable around `fn`, and returns whether it worked. */
  setVariable(fn: object, variableName: string, value: unknown): boolean {
    const { objectId, value: plain, unserializableValue } = this.remote(value);
    const newValue = { objectId, value: plain, unserializableValue };
    this.whilePausedIn(fn, ({ callFrameId, scopeChain }) => {
      const own = scopeChain.findIndex(({ type }) => type === "local");
      const setIn = (scopeNumber: number) =>
        !this.send("Debugger.setVariableValue", { callFrameId, scopeNumber, variableName, newValue })?.error;
      scopeChain.some(({ type }, at) => at > own && type !== "global" && setIn(at));
    });
    return Object.is(this.scopeOf(fn).get(variableName), value);
  }

  close(): void {
    this.session?.disconnect();
  }

  /** Calls `fn`, pauses before its first step, and ends the call there. With a `timeout`, nothing else is ended. */
  private whilePausedIn(fn: object, work: (frame: Debugger.CallFrame) => void): void {
    const onPause = ({ params }: { params: Debugger.PausedEventDataType }) => {
      work(params.callFrames[0] as Debugger.CallFrame);
      this.send("Debugger.resume", { terminateOnResume: true });
    };
    this.post("Debugger.enable", { maxScriptsCacheSize: 0 });
    const { objectId } = this.remote(fn);
    const breakpoint = this.post<object>("Debugger.setBreakpointOnFunctionCall", { objectId });
    this.session?.on("Debugger.paused", onPause);
    Object.assign(this.holder, { given: Array(MOST_ARGUMENTS).fill(ANYTHING) });
    // A generator starts only at `next`.
    const call = `${HOLDER_IN_CODE}.value(...${HOLDER_IN_CODE}.given)`;
    const expression = sourceOf(fn).startsWith("class") ? `new ${call}` : `${call}.next()`;
    this.withHolder(() => this.send("Runtime.evaluate", { expression, timeout: 10_000, silent: true }));
    this.session?.off("Debugger.paused", onPause);
    this.post("Debugger.removeBreakpoint", breakpoint);
  }

  private remote(value: unknown): Runtime.RemoteObject {
    this.holder.value = value;
    return this.callOnHolder("function () { return this.value }");
  }

  private list(target: object): Listing {
    return this.post("Runtime.getProperties", {
      objectId: this.remote(target).objectId,
      ownProperties: true,
      nonIndexedPropertiesOnly: true,
    });
  }

  private fetch({ objectId, value, unserializableValue }: Runtime.RemoteObject): unknown {
    if (!objectId && !unserializableValue) return value;
    this.callOnHolder("function (value) { this.value = value }", { objectId, unserializableValue });
    return this.holder.value;
  }

  private callOnHolder(functionDeclaration: string, ...given: Runtime.CallArgument[]): Runtime.RemoteObject {
    this.holderId ??= this.withHolder(() =>
      this.post<Runtime.EvaluateReturnType>("Runtime.evaluate", { expression: HOLDER_IN_CODE }),
    ).result.objectId;
    const call = { objectId: this.holderId, functionDeclaration, arguments: given };
    return this.post<Runtime.CallFunctionOnReturnType>("Runtime.callFunctionOn", call).result;
  }

  private withHolder<T>(work: () => T): T {
    Reflect.set(GLOBAL, HOLDER, this.holder);
    try {
      return work();
    } finally {
      Reflect.deleteProperty(GLOBAL, HOLDER);
    }
  }

  private post<T>(method: string, parameters: object): T {
    const answer = this.send(method, parameters);
    if (!answer || answer.error) throw new Error(`the inspector failed: ${answer?.error?.message}`);
    return answer.result as T;
  }

  /** The inspector answers synchronously, because the session is connected to its own thread. */
  private send(method: string, parameters: object): { error: Error | null; result: unknown } | undefined {
    if (!this.session) {
      this.session = new (getBuiltinModule("node:inspector").Session)();
      this.session.connect();
    }
    let answer: { error: Error | null; result: unknown } | undefined;
    // Node puts the parameters in an object of its own, which would inherit a `toJSON` too.
    const toJson = Reflect.getOwnPropertyDescriptor(Object.prototype, "toJSON");
    if (toJson) Reflect.deleteProperty(Object.prototype, "toJSON");
    try {
      this.session.post(method, bare(parameters), (error, result) => {
        answer = { error, result };
      });
    } finally {
      if (toJson) Reflect.defineProperty(Object.prototype, "toJSON", toJson);
    }
    return answer;
  }
}

function ownThis(this: unknown): unknown {
  return this;
}

const { getBuiltinModule } = process;
const GLOBAL = globalThis;
