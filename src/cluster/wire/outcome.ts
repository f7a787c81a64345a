/** How a call ended, as it travels through NATS. */
import * as z from "zod";
import { asRefusal, REFUSAL_CODES, Refusal } from "../../core/errors.ts";

/** The session is another device's, or this one takes no more. Nothing was done, so the caller may ask another. */
export class NotOwner extends Error {}

/** At most one of the fields is set. With none, the call returned undefined. */
export const outcome = z.object({
  value: z.unknown().optional(),
  notOwner: z.string().optional(),
  refusal: z
    .object({
      code: z.enum(REFUSAL_CODES).catch("internal"),
      message: z.string(),
      remedy: z.string(),
      details: z.record(z.string(), z.unknown()),
    })
    .optional(),
});

export type Outcome = z.infer<typeof outcome>;

export function failed(error: unknown): Outcome {
  if (error instanceof NotOwner) return { notOwner: error.message };
  const { code, message, remedy, details } = asRefusal(error);
  return { refusal: { code, message, remedy, details } };
}

export function returned({ value, notOwner, refusal }: Outcome): unknown {
  if (notOwner !== undefined) throw new NotOwner(notOwner);
  if (refusal) throw new Refusal(refusal.code, refusal.message, refusal.remedy, refusal.details);
  return value;
}
