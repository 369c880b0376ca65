// Requests to the server, and the files that are sent to it.

export async function postRequest(endpoint, payload, signal) {
  const body = payload instanceof Blob ? payload : JSON.stringify(payload);
  const options = { method: "POST", body, signal };
  const response = await fetch(`/api/${endpoint}`, options).catch(() => {
    throw new Error("The server is gone. Start randori play again, and reload.");
  });
  const result = await response.json().catch(() => ({ error: response.statusText }));
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(result.error);
  return result;
}

export const isJsonLinesFile = (file) => /\.jsonl(\.gz)?$/i.test(file.name);

// Streams the file, so that its size does not matter.
async function* readLines(file) {
  let stream = file.stream();
  if (/\.gz$/i.test(file.name)) stream = stream.pipeThrough(new DecompressionStream("gzip"));
  const reader = stream.pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    yield* lines;
  }
  yield partialLine;
}

// Returns game `gameNumber`, from 1, of a JSON Lines file.
export async function readJsonLinesGame(file, gameNumber) {
  let gameCount = 0;
  for await (const line of readLines(file)) {
    if (line.trim() && ++gameCount === gameNumber) return new Blob([line]);
  }
  throw new Error(`${file.name} has no game ${gameNumber}; its game count is ${gameCount}.`);
}
