import { psql } from "./postgres.mjs";

/** Copies a hibernated session's rows, as the sessions numbered `from` to `to`, each a second older than the last. */
export function copyHibernated(url, sessionId, from, to) {
  const id = `left('${sessionId}', -12) || lpad(n::text, 12, '0')`;
  const age = `to_char((now() - n * interval '1 second') at time zone 'utc', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`;
  const copy = (table, key, changes) => {
    const columns = psql(
      url,
      `select attname from pg_attribute where attrelid = '${table}'::regclass and attnum > 0 and not attisdropped`,
    ).split("\n");
    const values = columns.map((column) => ({ [key]: id, ...changes })[column] ?? column);
    return `insert into ${table} (${columns}) select ${values} from ${table}, generate_series(${from}, ${to}) n where ${key} = '${sessionId}';`;
  };
  psql(
    url,
    copy("sessions", "session_id", { created_at: age }) +
      copy("placements", "session_id", { record: `replace(record, '${sessionId}', ${id})` }),
  );
  psql(url, "vacuum analyze sessions, placements");
}
