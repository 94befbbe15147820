/** The browser learns only the code. The message is for the server's log. */
export class Refusal extends Error {
  constructor(
    readonly code: "denied" | "expired" | "no_role" | "name_taken" | "disabled" | "failed",
    message: string,
  ) {
    super(message);
  }
}
