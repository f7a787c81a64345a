/** Lets a tool call ask something of the client, in one way for both revisions of the protocol. */
import { isDeepStrictEqual } from "node:util";
import {
  type CallToolRequestParams,
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequest,
  type InputRequiredResult,
  inputRequired,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { Refusal } from "../../core/errors.ts";
import { newToken } from "../../core/ids.ts";
import { type Deferred, deferred, within } from "../../core/timing.ts";

const ANSWER_MS = 600_000; // @limit dialogMs
// The SDK's own schema would refuse every root for the sake of one that is no file.
const ANY_ANSWER = {
  "~standard": { version: 1, vendor: "sessionwell", validate: (value: unknown) => ({ value }) },
} as const;

type Outcome = CallToolResult | InputRequiredResult;
type Waiting = Map<
  string,
  { params: CallToolRequestParams; resume(context: ServerContext): Promise<Outcome> }
>;

/** One tool call, with the client's answers to what is asked on the way. */
export interface Exchange {
  /** Of the request that now awaits the result. */
  readonly context: ServerContext;
  readonly capabilities: ClientCapabilities;
  /** Whether the client answers by calling again, as in 2026. It then tells of no change by itself. */
  readonly callsAgain: boolean;
  /** The answer, unchecked, or undefined for none. Throws when nobody is left to read the call's result. */
  ask(request: InputRequest): Promise<unknown>;
}

export class Exchanges {
  /** The calls that await an answer, each under a token that works once. The client holds nothing else. */
  private readonly waiting: Waiting = new Map();

  constructor(
    private readonly server: Server,
    private readonly callsAgain: boolean,
  ) {}

  async serve(
    params: CallToolRequestParams,
    context: ServerContext,
    work: (exchange: Exchange) => Promise<CallToolResult>,
  ): Promise<Outcome> {
    if (!this.callsAgain) return work(new Direct(this.server, context));
    const token = context.mcpReq.requestState<string>();
    if (token === undefined) return new InRounds(this.waiting, params, context).begin(work);
    const call = this.waiting.get(token);
    this.waiting.delete(token);
    if (call?.params.name === params.name && isDeepStrictEqual(call.params.arguments, params.arguments))
      return call.resume(context);
    throw noOpenQuestion();
  }
}

class Direct implements Exchange {
  readonly callsAgain = false;

  constructor(
    private readonly server: Server,
    readonly context: ServerContext,
  ) {}

  get capabilities(): ClientCapabilities {
    return this.server.getClientCapabilities() ?? {};
  }

  ask(request: InputRequest): Promise<unknown> {
    const options = { timeout: ANSWER_MS, signal: this.context.mcpReq.signal };
    return this.server.request(request, ANY_ANSWER, options).catch(() => undefined);
  }
}

class InRounds implements Exchange {
  readonly callsAgain = true;
  private round: Deferred<Outcome | Promise<Outcome>> = deferred();

  constructor(
    private readonly waiting: Waiting,
    private readonly params: CallToolRequestParams,
    public context: ServerContext,
  ) {}

  get capabilities(): ClientCapabilities {
    const envelope: Record<string, unknown> = this.context.mcpReq.envelope ?? {};
    return envelope[CLIENT_CAPABILITIES_META_KEY] ?? {};
  }

  async begin(work: (exchange: Exchange) => Promise<Outcome>): Promise<Outcome> {
    const first = this.round;
    const result = work(this);
    // Once the call is abandoned, its last round has been answered, and the failure goes nowhere.
    const end = () => this.round.resolve(result);
    result.then(end, end);
    return first.promise;
  }

  async ask(request: InputRequest): Promise<unknown> {
    const [token, resumed] = [newToken(), deferred<true>()];
    const resume = async (context: ServerContext) => {
      this.context = context;
      this.round = deferred();
      resumed.resolve(true);
      return this.round.promise;
    };
    this.waiting.set(token, { params: this.params, resume });
    this.round.resolve(inputRequired({ inputRequests: { answer: request }, requestState: token }));
    if (await within(ANSWER_MS, resumed.promise)) return this.context.mcpReq.inputResponses?.answer;
    this.waiting.delete(token);
    throw noOpenQuestion();
  }
}

function noOpenQuestion(): Refusal {
  return new Refusal(
    "conflict",
    "That answer is to no open question, so nothing was done. A question is answered once, within 10 minutes.",
    "Make the call again.",
  );
}
