import { isDeepStrictEqual } from "node:util";

const PROSE = ["description", "title"];
const LOWER_BOUNDS = ["minimum", "exclusiveMinimum", "minLength", "minItems"];
const UPPER_BOUNDS = ["maximum", "exclusiveMaximum", "maxLength", "maxItems"];

/** A JSON schema without its wording, which is free to change. */
export function withoutProse(schema) {
  const { properties, items, anyOf, ...rest } = schema;
  for (const keyword of PROSE) delete rest[keyword];
  const fields = Object.entries(properties ?? {}).map(([name, field]) => [name, withoutProse(field)]);
  return {
    ...rest,
    ...(properties && { properties: Object.fromEntries(fields) }),
    ...(items && { items: withoutProse(items) }),
    ...(anyOf && { anyOf: anyOf.map(withoutProse) }),
  };
}

/**
 * What would break a caller that was written for `was`. Either `side` may gain fields and enum values. An "input"
 * may accept more, and an "output" may promise more. Any other difference counts as a break.
 */
export function breaksIn(was, now, side, path) {
  if (!now) return [`${path} is gone`];
  const inner = (one, other, step) => breaksIn(one, other, side, path + step);
  if (was.anyOf || now.anyOf) {
    const [olds, news] = [was, now].map(
      ({ anyOf, ...rest }) => anyOf?.map((one) => ({ ...rest, ...one })) ?? [rest],
    );
    const fitted =
      side === "input"
        ? olds.map((old) => news.map((one) => inner(old, one, "")))
        : news.map((one) => olds.map((old) => inner(old, one, "")));
    return fitted.flatMap((tries) => (tries.some((found) => found.length === 0) ? [] : tries[0]));
  }
  return [...new Set([...Object.keys(was), ...Object.keys(now)])].flatMap((keyword) => {
    const [old, current] = [was[keyword], now[keyword]];
    if (keyword === "properties")
      return Object.entries(old ?? {}).flatMap(([name, field]) => inner(field, current?.[name], `.${name}`));
    if (["items", "additionalProperties"].includes(keyword) && old) return inner(old, current, "[]");
    if (keyword === "prefixItems" && old?.length === current?.length)
      return old.flatMap((item, at) => inner(item, current[at], `[${at}]`));
    return isHarmless(keyword, old, current, side)
      ? []
      : [`${path}: ${keyword} was ${JSON.stringify(old)}, and is ${JSON.stringify(current)}`];
  });
}

function isHarmless(keyword, old, current, side) {
  if (isDeepStrictEqual(old, current)) return true;
  const [narrow, wide] = side === "input" ? [old, current] : [current, old];
  if (keyword === "required") return (wide ?? []).every((name) => narrow?.includes(name));
  if (keyword === "enum") return old && current ? old.every((value) => current.includes(value)) : !wide;
  if (LOWER_BOUNDS.includes(keyword)) return wide === undefined || wide <= narrow;
  if (UPPER_BOUNDS.includes(keyword)) return wide === undefined || wide >= narrow;
  return false;
}

/** Both are as test/fixtures/interface.json is. */
export function breaksBetween(was, now) {
  const inTools = Object.entries(was.tools).flatMap(([name, old]) => {
    const tool = now.tools[name];
    if (!tool) return [`${name} is gone`];
    const hints = Object.keys(old.annotations).filter(
      (hint) => old.annotations[hint] !== tool.annotations[hint],
    );
    return [...onBothSides(name, old, tool), ...hints.map((hint) => `${name}: ${hint} has changed`)];
  });
  const inCommands = Object.entries(was.commands).flatMap(([name, old]) => {
    const command = now.commands[name];
    if (!command) return [`${name} is gone`];
    return [
      ...old.flags.filter((flag) => !command.flags.includes(flag)).map((flag) => `${name} ${flag} is gone`),
      ...(command.needs > old.needs || command.takes < old.takes ? [`${name} has other arguments`] : []),
    ];
  });
  const inReports = Object.entries(was.reports).flatMap(([path, old]) =>
    onBothSides(path, old, now.reports[path] ?? {}),
  );
  const inNames = Object.entries(was.names).flatMap(([kind, names]) =>
    names.filter((name) => !now.names[kind]?.includes(name)).map((name) => `${kind} ${name} is gone`),
  );
  return [...inTools, ...inCommands, ...inReports, ...inNames];
}

function onBothSides(name, was, now) {
  return ["input", "output"].flatMap((side) => breaksIn(was[side], now[side], side, `${name} ${side}`));
}
