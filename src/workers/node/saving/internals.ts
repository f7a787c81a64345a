/** What only V8's inspector can see: closures, bound arguments and private fields. */
import type { Runtime, Session } from "node:inspector";

const HOLDER = "sessionwell holder";

interface Listing {
  result: Runtime.PropertyDescriptor[];
  internalProperties?: Runtime.InternalPropertyDescriptor[];
  privateProperties?: Runtime.InternalPropertyDescriptor[];
}

interface Scope {
  description: string;
  object: Record<string, unknown>;
}

export class Internals {
  private session: Session | undefined;
  /** Values pass to and from the inspector through this. */
  private readonly holder: { value?: unknown } = Object.create(null);
  private holderId: string | undefined;

  /** The variables around a function, other than the globals. An inner one hides an outer one. */
  scopeOf(fn: object): Map<string, unknown> {
    const scopes = (this.slotsOf(fn).get("[[Scopes]]") ?? []) as Scope[];
    const inner = Array.from(scopes).filter(({ description }) => !/^(Global|Script)/.test(description));
    return new Map(inner.reverse().flatMap(({ object }) => Object.entries(object)));
  }

  /** Internal slots and private fields. */
  slotsOf(target: object): Map<string, unknown> {
    const { internalProperties = [], privateProperties = [] } = this.list(target);
    const wanted = [...internalProperties, ...privateProperties].filter(({ name }) =>
      /^(#|\[\[(Scopes|Bound|Target))/.test(name),
    );
    return new Map(wanted.map(({ name, value }) => [name, value && this.fetch(value)]));
  }

  /** `Reflect.ownKeys` would make a string of every index, which takes seconds for a large array. */
  keysBesideIndexes(target: object): (string | symbol)[] {
    const named = this.list(target).result.filter(({ symbol }) => !symbol);
    return [...named.map(({ name }) => name), ...Object.getOwnPropertySymbols(target)];
  }

  close(): void {
    this.session?.disconnect();
  }

  private list(target: object): Listing {
    this.holder.value = target;
    const { objectId } = this.callOnHolder("function () { return this.value }");
    return this.post("Runtime.getProperties", {
      objectId,
      ownProperties: true,
      nonIndexedPropertiesOnly: true,
    });
  }

  private fetch({ objectId, value, unserializableValue }: Runtime.RemoteObject): unknown {
    this.callOnHolder("function (value) { this.value = value }", { objectId, value, unserializableValue });
    return this.holder.value;
  }

  private callOnHolder(functionDeclaration: string, ...given: Runtime.CallArgument[]): Runtime.RemoteObject {
    this.holderId ??= this.introduceHolder();
    const call = { objectId: this.holderId, functionDeclaration, arguments: given };
    return this.post<Runtime.CallFunctionOnReturnType>("Runtime.callFunctionOn", call).result;
  }

  private introduceHolder(): string | undefined {
    Reflect.set(globalThis, HOLDER, this.holder);
    try {
      const expression = `this["${HOLDER}"]`;
      return this.post<Runtime.EvaluateReturnType>("Runtime.evaluate", { expression }).result.objectId;
    } finally {
      Reflect.deleteProperty(globalThis, HOLDER);
    }
  }

  /** The inspector answers synchronously, because the session is connected to its own thread. */
  private post<T>(method: string, parameters: object): T {
    if (!this.session) {
      this.session = new (getBuiltinModule("node:inspector").Session)();
      this.session.connect();
    }
    let answer: { error: Error | null; result: unknown } | undefined;
    this.session.post(method, parameters, (error, result) => {
      answer = { error, result };
    });
    if (!answer || answer.error) throw new Error(`the inspector failed: ${answer?.error?.message}`);
    return answer.result as T;
  }
}

const { getBuiltinModule } = process;
