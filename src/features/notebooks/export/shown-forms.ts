/** The forms in which a browser shows an output. */
export type Shown =
  | { form: "text"; stream: "stdout" | "stderr" | "result" | "error"; text: string }
  | { form: "picture"; url: string; text: string }
  /** The text of a chart is its plotly figure, as JSON. */
  | { form: "chart" | "html" | "markdown"; text: string }
  /** It needs its own scripts or the network. `file` has it whole, in the workdir. */
  | { form: "scripted"; text: string; file: string | undefined };
