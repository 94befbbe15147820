import { Failure, type FailureStatus } from "../proto/status.js";

// A failure as data, which the pure lifecycle can hold.

export interface Ending {
  status: FailureStatus;
  message: string;
}

export function failureFor({ status, message }: Ending, details?: Failure["details"]): Failure {
  return new Failure(status, message, details);
}
