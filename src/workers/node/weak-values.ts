// Bound now, since a cell may give the name to something else.
const Reference = WeakRef;

/** A map that has an entry only while something else holds its value. */
export class WeakValues<Key, Value extends object> {
  private readonly entries = new Map<Key, WeakRef<Value>>();
  private readonly collected = new FinalizationRegistry<Key>((key) => {
    if (!this.get(key)) this.entries.delete(key);
  });

  set(key: Key, value: Value): void {
    this.entries.set(key, new Reference(value));
    this.collected.register(value, key);
  }

  get(key: Key): Value | undefined {
    return this.entries.get(key)?.deref();
  }

  /** Returns the live values, oldest first. */
  values(): Value[] {
    return [...this.entries.values()].flatMap((entry) => entry.deref() ?? []);
  }
}
