import { get, shotsTopic } from "./api.js";
import { badge, card, h, link, note, show, table } from "./dom.js";
import { count, counted, moment, nanoseconds, seriesName, span } from "./format.js";
import { seriesId } from "./plot.js";

const lengthOf = (from, to) => span(Number(nanoseconds(to) - nanoseconds(from)) / 1e9);

/**
 * Working out a delivery reads what Kafka has not yet handed to Parquet. So it waits for a pulse to
 * leave the spool, and is asked again only a few times, ever more rarely, for samples that come late.
 */
export function deliveries() {
  const known = new Map();
  return async (machine, shot, status, eager) => {
    const [version, now] = [JSON.stringify(shot), Date.now()];
    let entry = known.get(machine);
    if (entry?.version !== version) {
      entry = { version, wait: 4000, due: entry && !eager ? now + 2000 : now };
      known.set(machine, entry);
    }
    const calm = status.kafka.up && status.spool.unconfirmed < 2 ** 24;
    if (status.services.includes("serve") && now >= entry.due && (calm || (eager && !entry.delivery))) {
      entry.delivery = await get(["shots", machine, shot.shot_id]);
      entry.wait *= entry.delivery.verdict === "pending" ? 1 : 2;
      entry.due = Date.now() + entry.wait;
    }
    return entry.delivery;
  };
}

const verdicts = {
  whole: ["good", "delivered"],
  hidden: ["muted", "not visible to you"],
  pending: ["warn", "not known yet"],
  in_doubt: ["warn", "in doubt"],
  short: ["bad", "short"],
  missing: ["bad", "missing"],
};
const badgeOf = (name) => badge(...(verdicts[name] ?? ["warn", name]));

/** Only a shot that is whole, in all of its topics, is "all delivered". */
export function verdict({ verdict: name, missing, series }) {
  if (name === "whole") return series.length ? badge("good", "all delivered") : badge("warn", "no samples");
  if (name === "hidden") return badge("warn", "only a part is visible");
  if (name !== "short" && name !== "missing") return badgeOf(name);
  return badge("bad", `${missing.filter((fault) => fault.verdict === name).length} ${name}`);
}

export function missingList({ missing, warnings, hidden_topics: hidden }, most) {
  const subject = (fault) => [fault.feed, fault.topic, seriesName(fault)].filter(Boolean).join(" ");
  return [
    missing.slice(0, most).map((fault) => h("p", badgeOf(fault.verdict), " ", h("b", subject(fault)), `: ${fault.why}`)),
    missing.length > most && note(`And ${missing.length - most} more.`),
    hidden.length > 0 && h("p.warn", `This is only of the topics that you may read. It leaves out ${counted(hidden.length, "topic")}.`),
    warnings.filter((warning) => !missing.some(({ why }) => why === warning)).map((warning) => h("p.warn", warning)),
  ];
}

function detail(delivery, topics) {
  const { shot_id: shot, start, trigger, end } = delivery;
  const rows = delivery.series.map((series) => {
    const topic = topics.find(({ name }) => name === series.topic);
    const name = link(seriesName(series), "plot", { topic: series.topic, shot, series: seriesId(topic, series) });
    return [
      link(series.topic, "plot", { topic: series.topic, shot }),
      name,
      series.feed,
      badgeOf(series.verdict),
      count(series.count),
      lengthOf(series.first, series.last),
      series.unit,
    ];
  });
  const feeds = delivery.feeds.map((feed) => [feed.name || "(state)", badgeOf(feed.verdict), count(feed.series), count(feed.samples)]);
  return [
    card(
      [`Shot ${shot} `, !end && delivery.verdict === "pending" ? badge("warn", "under way") : verdict(delivery)],
      note(`Start ${moment(start)} · trigger ${moment(trigger)} · end ${moment(end)} UTC`),
      delivery.corrections && note(`Corrected by ${delivery.corrections.join(", ")}.`),
      missingList(delivery, 50),
      table(["Feed", "Result", "#Series", "#Samples"], feeds),
    ),
    card("Series", table(["Topic", "Series", "Feed", "Result", "#Samples", "#Over", "Unit"], rows)),
  ];
}

export function shots(root, parameters, { machines, topics, closed = [] }) {
  const machine = parameters.get("machine") ?? machines.find((name) => !closed.includes(shotsTopic(name))) ?? machines[0];
  const [list, shown, deliveryOf] = [h("div"), h("div.stack"), deliveries()];
  const search = h("input", { type: "search", placeholder: "Go to a shot", ariaLabel: "Go to a shot" });
  const onsubmit = (event) => {
    event.preventDefault();
    link("", "shots", { machine, shot: search.value.trim() }).click();
  };
  const tabs = machines.map((name) => link(name, "shots", { machine: name }, name === machine));
  root.append(h("div.split", h("section", h("div.controls", tabs), h("form.controls", { onsubmit }, search), list), shown));
  return async (status) => {
    const recent = machine ? (await get(["shots", machine], { last: 200 })).reverse() : [];
    const chosen = parameters.get("shot") || (recent.find((shot) => shot.end) ?? recent[0])?.shot_id;
    const rows = recent.map(({ shot_id: shot, start, trigger, end }) => [
      link(shot, "shots", { machine, shot }, shot === chosen),
      moment(start ?? trigger),
      start && end ? lengthOf(start, end) : end ? "–" : "open",
    ]);
    show(list, table(["Shot", "Start, UTC", "#Length"], rows, "No shot has been announced. See ingestd shot start."));
    const delivery =
      chosen && (await deliveryOf(machine, recent.find((shot) => shot.shot_id === chosen) ?? { shot_id: chosen }, status, true));
    if (delivery) show(shown, detail(delivery, topics));
  };
}
