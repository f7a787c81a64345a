/** Passes a short text to every front end of a cluster. While NATS is away, nobody hears it. */
export interface Broadcast {
  tell(text: string): void;
  hear(listener: (text: string) => void): void;
}
