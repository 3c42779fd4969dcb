// What a shot has delivered. The header, the lists and a shot's own card all show one reading of its report.

import { hasSamples, machineOf, shotsTopic } from "./api.js";
import { daemonTime } from "./clock.js";
import { badge, h, note } from "./dom.js";
import { counted, nanoseconds, seriesName } from "./format.js";
import { watch, watched } from "./readings.js";

// Working out a report reads Kafka, so it waits for a pulse to leave the spool.
const pulseBytes = 2 ** 24;

/** A shot that is only listed, or is known to be whole, is read `rarely`. A change of its verdict in the status still has it read. */
export function watchReport({ status }, machine, shot, rarely = false) {
  const { verdict, faults } = status.last_shots.find((last) => last.machine === machine && last.shot_id === shot.shot_id) ?? {};
  return watch(["report", machine, shot.shot_id], (requests) => requests.json(["shots", machine, shot.shot_id]), {
    every: rarely ? 30_000 : 3000,
    share: rarely ? 500 : 20,
    version: `${verdict} ${faults}`,
    held: status.kafka.up && status.spool.unconfirmed > pulseBytes,
  });
}

/** The few latest shots of a machine, which several views offer. */
export const watchRecentShots = (machine) => watch(["recent", machine], (requests) => requests.page(["shots", machine], { last: 8 }));

const looks = {
  whole: ["good", "delivered"],
  hidden: ["muted", "not visible to you"],
  pending: ["warn", "not known yet"],
  in_doubt: ["warn", "in doubt"],
  short: ["bad", "short"],
  missing: ["bad", "missing"],
};
export const badgeOf = (verdict) => badge(...(looks[verdict] ?? ["warn", verdict]));

/** Only a shot that is whole, in all of its topics, is "all delivered". */
function lookOf({ verdict, missing, series, start, trigger, end }) {
  const isAhead = (time) => time && nanoseconds(time) > daemonTime();
  if (verdict === "pending" && isAhead(start ?? trigger)) return ["muted", "not yet due"];
  if (verdict === "pending" && (!end || isAhead(end))) return ["warn", "under way"];
  if (verdict === "whole") return series.length ? ["good", "all delivered"] : ["warn", "no samples"];
  if (verdict === "hidden") return ["warn", "only a part is visible"];
  if (verdict !== "short" && verdict !== "missing") return looks[verdict];
  return ["bad", `${missing.filter((fault) => fault.verdict === verdict).length} ${verdict}`];
}

function lookOfReading({ value, error }) {
  if (error) return ["muted", "cannot be read"];
  return value ? lookOf(value) : ["muted", "…"];
}

export const verdictOf = (reading) => badge(...lookOfReading(reading));

/** Returns the last shot of each machine, unless that is known to be whole. */
export function lastShotsInDoubt(site) {
  const closed = new Set(site.closed);
  const isOpen = (topic) => !closed.has(topic.name);
  const topicsOf = (machine) => site.topics.filter((topic) => hasSamples(topic) && machineOf(topic.name) === machine);
  const unseen = site.machines.filter((machine) => site.closed.includes(shotsTopic(machine)) && topicsOf(machine).some(isOpen));
  const judged = site.status.last_shots.flatMap((last) => {
    const { machine, shot_id: shot } = last;
    const hidden = !topicsOf(machine).every(isOpen);
    const reading = last.verdict === "whole" && !hidden ? watched(["report", machine, shot]) : watchReport(site, machine, last);
    const report = reading?.error ? null : reading?.value;
    const [tone, text] = report ? lookOf(report) : looks[hidden ? "pending" : last.verdict];
    return tone === "good" ? [] : [{ machine, shot, tone, text }];
  });
  return [...judged, ...unseen.map((machine) => ({ machine, tone: "muted", text: "its shots are not visible to you" }))];
}

export function faultList({ missing, warnings, hidden_topics: hidden }, most) {
  const subject = (fault) => [fault.feed, fault.topic, seriesName(fault)].filter(Boolean).join(" ");
  return [
    missing.slice(0, most).map((fault) => h("p", badgeOf(fault.verdict), " ", h("b", subject(fault)), `: ${fault.why}`)),
    missing.length > most && note(`And ${missing.length - most} more.`),
    hidden.length > 0 && h("p.warn", `This is only of the topics that you may read. It leaves out ${counted(hidden.length, "topic")}.`),
    warnings.filter((warning) => !missing.some(({ why }) => why === warning)).map((warning) => h("p.warn", warning)),
  ];
}
