import { readFileSync } from "node:fs";
import { Agent as PlainAgent } from "node:http";
import { Agent } from "node:https";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
  type S3ClientConfig,
} from "@aws-sdk/client-s3";
import { messageOf, Refusal } from "../../core/errors.ts";
import { explain, isMissingKey } from "./bucket-errors.ts";

const ATTEMPTS = 3; // @limit s3Attempts
/** A request times out on silence and not on duration, so that a slow link is no outage. */
const SILENCE_MS = 2500; // @limit s3SilenceMs
const LONGEST_REQUEST_MS = 120_000;

export interface ListedObject {
  key: string;
  bytes: number;
  writtenAtMs: number;
}

/** The objects under one prefix of a bucket. Every failure is a `Refusal`. Import it on demand: the SDK is large. */
export class Bucket {
  private constructor(
    private readonly client: S3Client,
    private readonly name: string,
    private readonly prefix: string,
  ) {}

  static async open({ bucket, prefix }: { bucket: string; prefix: string }): Promise<Bucket> {
    const config = configFrom(process.env);
    const client = new S3Client(config);
    // Most servers but Amazon's have no regions, and their users set none.
    const hasRegion = await client.config.region().catch(() => false);
    return new Bucket(hasRegion ? client : new S3Client({ ...config, region: "us-east-1" }), bucket, prefix);
  }

  get url(): string {
    return `s3://${this.name}/${this.prefix}`;
  }

  async get(key: string): Promise<Buffer | undefined> {
    for (let attempt = 1; ; attempt++) {
      const reply = await this.request((options) =>
        this.client.send(new GetObjectCommand(this.placeOf(key)), options).catch((error: unknown) => {
          if (!isMissingKey(error)) throw error;
        }),
      );
      try {
        const bytes = await reply?.Body?.transformToByteArray();
        return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      } catch (error) {
        // The SDK does not retry a body that breaks off.
        if (attempt > 1) throw explain(error, this.url);
      }
    }
  }

  async put(key: string, bytes: Buffer): Promise<void> {
    await this.request((options) =>
      this.client.send(new PutObjectCommand({ ...this.placeOf(key), Body: bytes }), options),
    );
  }

  async delete(key: string): Promise<void> {
    await this.request((options) => this.client.send(new DeleteObjectCommand(this.placeOf(key)), options));
  }

  async *list(folder: string): AsyncGenerator<ListedObject[]> {
    let ContinuationToken: string | undefined;
    do {
      const command = new ListObjectsV2Command({
        Bucket: this.name,
        Prefix: this.prefix + folder,
        ContinuationToken,
      });
      const page = await this.request((options) => this.client.send(command, options));
      yield (page.Contents ?? []).map(({ Key = "", Size = 0, LastModified }) => ({
        key: Key.slice(this.prefix.length),
        bytes: Size,
        writtenAtMs: LastModified?.getTime() ?? Date.now(),
      }));
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  close(): void {
    this.client.destroy();
  }

  private placeOf(key: string) {
    return { Bucket: this.name, Key: this.prefix + key };
  }

  private request<T>(send: (options: { abortSignal: AbortSignal }) => Promise<T>): Promise<T> {
    return send({ abortSignal: AbortSignal.timeout(LONGEST_REQUEST_MS) }).catch((error: unknown) => {
      throw explain(error, this.url);
    });
  }
}

/** The SDK reads the keys, the profile, the region and the endpoint itself. */
function configFrom(env: NodeJS.ProcessEnv): S3ClientConfig {
  // The SDK warns of its coming releases, which a bundle never meets, and that would break a log of JSON lines.
  env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const quiet = () => {};
  return {
    forcePathStyle: Boolean(env.AWS_ENDPOINT_URL || env.AWS_ENDPOINT_URL_S3),
    followRegionRedirects: true,
    maxAttempts: ATTEMPTS,
    // Not every server knows the newer checksums. The signature covers an upload, and we hash each download.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    logger: { debug: quiet, info: quiet, warn: quiet, error: quiet },
    requestHandler: {
      connectionTimeout: SILENCE_MS,
      socketTimeout: SILENCE_MS,
      httpAgent: new PlainAgent({ keepAlive: true }),
      httpsAgent: new Agent({
        keepAlive: true,
        ca: env.AWS_CA_BUNDLE ? readCa(env.AWS_CA_BUNDLE) : undefined,
      }),
    },
  };
}

function readCa(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new Refusal(
      "dependency_missing",
      `AWS_CA_BUNDLE cannot be read: ${messageOf(error)}.`,
      "Ask the operator to name a file of PEM certificates in it.",
    );
  }
}
