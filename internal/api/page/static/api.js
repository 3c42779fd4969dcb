export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function call(parts, parameters) {
  const token = sessionStorage.getItem("token");
  const url = `v1/${parts.map(encodeURIComponent).join("/")}?${new URLSearchParams(parameters)}`;
  const response = await fetch(url, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(failure.error, response.status);
}

/** An integer that a number cannot hold is kept as its digits. */
const exactly = (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? context.source : value);

export const get = async (parts, parameters) => JSON.parse(await (await call(parts, parameters)).text(), exactly);

/** A plot takes what there is, so its caller must show the warning. */
export async function readSamples(topic, parameters) {
  const response = await call(["samples", topic], [...parameters, ["format", "jsonl"], ["allow_partial", true]]);
  const lines = (await response.text()).split("\n").filter(Boolean);
  const [warning, corrections] = ["Ingestd-Warning", "Ingestd-Corrections"].map((name) => response.headers.get(name));
  return { rows: lines.map((line) => JSON.parse(line)), warning, corrections: corrections?.split(",") };
}

export const machineOf = (topicName) => topicName.split(".")[0];
export const shotsTopic = (machine) => `${machine}.shots`;
export const hasSamples = (topic) => ["measurement", "state"].includes(topic.class) && topic.name !== shotsTopic(machineOf(topic.name));
