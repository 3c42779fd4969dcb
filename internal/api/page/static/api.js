// Requests to the daemon. Each has a deadline, and each failure is a sentence for people.

/** The status is missing if the daemon did not answer. */
export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// A browser has six connections to a host, and the status must always find one.
const mostAtOnce = 4;
const waiting = [];
let running = 0;

async function inTurn(work) {
  if (running < mostAtOnce) running++;
  else await new Promise((resolve) => waiting.push(resolve));
  try {
    return await work();
  } finally {
    if (waiting.length) waiting.shift()();
    else running--;
  }
}

/** A header takes bytes, so a token goes as its UTF-8. */
function authorization() {
  const token = sessionStorage.getItem("token");
  return token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
}

/** A list repeats its parameter, and null, undefined and false leave it out. */
export function queryOf(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return new URLSearchParams(pairs.filter(([, value]) => value !== null && value !== undefined && value !== false));
}

/** An integer that a number cannot hold is kept as its digits. */
const exactly = (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? context.source : value);
const parse = (text) => (/\d{16}/.test(text) && text.length < 2 ** 20 ? JSON.parse(text, exactly) : JSON.parse(text));

/** The requests of one reading, and the warnings that came with their answers. */
export class Requests {
  warnings = new Set();

  constructor({ signal, deadline = 60_000, urgent = false } = {}) {
    Object.assign(this, { signal, deadline, urgent });
  }

  async #fetch(parts, parameters, take) {
    const url = `v1/${parts.map(encodeURIComponent).join("/")}?${queryOf(parameters)}`;
    const signal = AbortSignal.any([AbortSignal.timeout(this.deadline), this.signal].filter(Boolean));
    try {
      const response = await fetch(url, { headers: authorization(), signal });
      if (!response.ok) {
        const refusal = await response.json().catch(() => ({ error: response.statusText }));
        throw new Failure(refusal.error, response.status);
      }
      const warning = response.headers.get("Ingestd-Warning");
      if (warning) this.warnings.add(new TextDecoder().decode(Uint8Array.from(warning, (letter) => letter.charCodeAt(0))));
      return { body: await take(response), headers: response.headers };
    } catch (error) {
      if (error instanceof Failure) throw error;
      throw new Failure(signal.aborted ? `No answer came within ${this.deadline / 1000} s.` : "The connection failed, or broke off.");
    }
  }

  #get(parts, parameters, take) {
    const work = () => this.#fetch(parts, parameters, take);
    return this.urgent ? work() : inTurn(work);
  }

  async json(parts, parameters = {}) {
    return parse((await this.#get(parts, parameters, (response) => response.text())).body);
  }

  /** One page of a list. */
  async page(parts, parameters) {
    const { body, headers } = await this.#get(parts, { ...parameters, allow_partial: true }, (response) => response.text());
    const next = headers.get("Ingestd-Next");
    return { items: parse(body), total: Number(headers.get("Ingestd-Total")), next: next && decodeURIComponent(next) };
  }

  /** Takes what there is, so the warnings must be shown. */
  async rows(parts, parameters) {
    const all = { ...parameters, format: "jsonl", allow_partial: true };
    const { body, headers } = await this.#get(parts, all, (response) => response.text());
    return { rows: body.split("\n").filter(Boolean).map(parse), corrections: headers.get("Ingestd-Corrections")?.split(",") ?? [] };
  }

  async file(parts, parameters) {
    return (await this.#get(parts, parameters, (response) => response.blob())).body;
  }
}

export const machineOf = (topicName) => topicName.split(".")[0];
export const shotsTopic = (machine) => `${machine}.shots`;
export const hasSamples = (topic) => ["measurement", "state"].includes(topic.class) && topic.name !== shotsTopic(machineOf(topic.name));
