/** What `session_inspect` shows of a session: by default, only what an agent needs to write its next cell. */
import { fitting, MB, REPLY_CHARACTERS, sentences, shorten } from "../../core/text.ts";
import type { Returned } from "../../core/tool.ts";
import type { SessionDetails, Variable } from "../../device/device.ts";
import { findSecrets } from "../../infra/secrets/screen.ts";
import type { inspected } from "./shapes.ts";

type Inspection = Returned<typeof inspected>;

const BRIEF_RUNS = 3;
const BRIEF_COLUMNS = 40;
const BRIEF_DEFINITIONS = 10;
const DEFINITION =
  /^(type|\w*Meta|function|builtin_function_or_method|method|ufunc|_ArrayFunctionDispatcher)$/;
const NAMES_CHARACTERS = 400;
/** The libraries among which an agent chooses. An interpreter's other packages mostly came as dependencies. */
const MAIN_LIBRARIES = new Set(
  `altair duckdb jax lightgbm matplotlib numpy openpyxl pandas plotly polars pyarrow pyspark pytest requests
  scikit_learn scipy seaborn sqlalchemy statsmodels sympy tensorflow torch transformers xgboost`.split(/\s+/),
);

export function inspectionOf(sessionId: string, details: SessionDetails, isFull: boolean): Inspection {
  const room = isFull ? 4 * REPLY_CHARACTERS : REPLY_CHARACTERS;
  // One star import brings hundreds of functions and classes, which would crowd out the data.
  const definitions = details.variables.filter(
    ({ language, type, value }) => language === "python3" && value === undefined && DEFINITION.test(type),
  );
  const onlyNamed = new Set(isFull || definitions.length <= BRIEF_DEFINITIONS ? [] : definitions);
  const described = isFull
    ? details.variables
    : withFewerColumns(details.variables.filter((one) => !onlyNamed.has(one)));
  const variables = fitting(described, room / 2).map(withoutSecret);
  const runs = details.runs.filter(({ state }, index) => isFull || index < BRIEF_RUNS || state === "running");
  const packages = fitting(
    details.packages.filter(({ name, language }) => isFull || language || MAIN_LIBRARIES.has(name)),
    room - JSON.stringify([variables, runs]).length,
  );
  const inMb = (bytes: number) => Number((bytes / MB).toFixed(2));
  return {
    session_id: sessionId,
    state: details.state,
    variables,
    runs,
    packages,
    memory_mb: details.memoryBytes === null ? null : inMb(details.memoryBytes),
    disk_mb: inMb(details.diskBytes),
    checkpoint_at: details.checkpoint?.at ?? null,
    checkpoint_mb: inMb(details.checkpoint?.bytes ?? 0),
    note: sentences(
      details.note,
      onlyNamed.size > 0 &&
        `full=true lists ${onlyNamed.size} classes and imported functions: ${shorten(definitions.map(({ name }) => name).join(", "), NAMES_CHARACTERS)}.`,
      variables.length + onlyNamed.size < details.variableCount &&
        `Of ${details.variableCount} variables, only these fit. Code can list the rest.`,
      packages.length < details.packages.length &&
        `Of ${details.packages.length} packages, ${isFull ? "importlib.metadata" : "full=true"} lists the rest.`,
    ),
  };
}

/** An analysis holds many copies of one frame, so their columns are listed once. */
function withFewerColumns(variables: Variable[]): Inspection["variables"] {
  const firstWith = new Map<string, string>();
  return variables.map(({ columns, ...variable }) => {
    if (!columns?.length) return variable;
    const key = JSON.stringify([columns, variable.shape?.[1]]);
    const same_columns_as = firstWith.get(key);
    if (same_columns_as) return { ...variable, same_columns_as };
    firstWith.set(key, variable.name);
    const more = (variable.shape?.[1] ?? columns.length) - BRIEF_COLUMNS;
    return {
      ...variable,
      columns: more > 0 ? [...columns.slice(0, BRIEF_COLUMNS), `and ${more} more`] : columns,
    };
  });
}

/** Nobody asked to see this value, so one that code has read from a credentials file stays out of the chat. */
export function withoutSecret<T extends Variable>(variable: T): T {
  const { name, value } = variable;
  const isSecret = value !== undefined && findSecrets(`${name} = ${value}`).length > 0;
  return isSecret ? { ...variable, value: "[secret]" } : variable;
}
