/** A secret as it is, in a URL, in a JSON string, and inside longer base64. */
export function encodingsOf(secret: string): string[] {
  const text = secret.toWellFormed();
  const inQuery = new URLSearchParams({ "": text }).toString().slice(1);
  return [secret, encodeURIComponent(text), inQuery, JSON.stringify(secret).slice(1, -1), ...inBase64(text)];
}

/** For each place in a group of three bytes, the characters that do not depend on what stands before or after. */
function inBase64(secret: string): string[] {
  return [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.from(" ".repeat(offset) + secret);
    const [start, end] = [Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3)];
    return (["base64", "base64url"] as const).map((alphabet) => bytes.toString(alphabet).slice(start, end));
  });
}
