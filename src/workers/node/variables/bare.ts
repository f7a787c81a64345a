const { create, keys, setPrototypeOf } = Object;
const { isArray } = Array;

/** Makes plain data safe to stringify, also after a cell has given all arrays or objects a `toJSON`. */
export function bare<T>(data: T): T {
  return "toJSON" in Array.prototype ? (withoutPrototypes(data) as T) : data;
}

function withoutPrototypes(data: unknown): unknown {
  if (typeof data !== "object" || data === null) return data;
  const copy = isArray(data) ? setPrototypeOf([], null) : create(null);
  for (const key of keys(data)) copy[key] = withoutPrototypes((data as Record<string, unknown>)[key]);
  return copy;
}
