import { Failure, type FailureStatus } from "../proto/status.js";

// A failure as data, which the pure lifecycle can hold. Its message may end with a "Next:" line for the caller.

export interface Ending {
  status: FailureStatus;
  message: string;
}

export function failureFor({ status, message }: Ending, details?: Failure["details"]): Failure {
  return new Failure(status, message, details);
}

export function splitNext(message: string): { cause: string; next?: string } {
  const [cause = "", next] = message.split("\nNext: ");
  return { cause, next };
}

export function causeOf({ message }: Pick<Ending, "message">): string {
  return splitNext(message).cause;
}
