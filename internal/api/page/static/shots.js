import { get, shotsTopic } from "./api.js";
import { badge, card, h, link, note, show, table } from "./dom.js";
import { count, moment, nanoseconds, seriesName, span } from "./format.js";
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
      entry.wait *= entry.delivery.uncertain ? 1 : 2;
      entry.due = Date.now() + entry.wait;
    }
    return entry.delivery;
  };
}

export function verdict({ missing, series, uncertain }) {
  if (missing.length) return uncertain ? badge("warn", "not known yet") : badge("bad", `${missing.length} missing`);
  return series.length ? badge("good", "all delivered") : badge("warn", "no samples");
}

export function missingList({ missing, warnings, uncertain }, most) {
  const explained = warnings.map((warning) => h("p.warn", warning));
  if (uncertain) return explained;
  return [
    missing
      .slice(0, most)
      .map((each) => h("p", h("b.bad", [each.feed, each.topic, seriesName(each)].filter(Boolean).join(" ")), `: ${each.why}`)),
    missing.length > most && note(`And ${missing.length - most} more.`),
    explained,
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
      count(series.count),
      lengthOf(series.first, series.last),
      series.unit,
    ];
  });
  const feeds = delivery.feeds.map((feed) => [
    feed.name || "(state)",
    feed.samples ? badge("good", "delivered") : delivery.uncertain ? badge("warn", "not known yet") : badge("bad", "nothing"),
    count(feed.series),
    count(feed.samples),
  ]);
  return [
    card(
      [`Shot ${shot} `, end ? verdict(delivery) : badge("warn", "under way")],
      note(`Start ${moment(start)} · trigger ${moment(trigger)} · end ${moment(end)} UTC`),
      missingList(delivery, 50),
      table(["Feed", "Result", "#Series", "#Samples"], feeds),
    ),
    card("Series", table(["Topic", "Series", "Feed", "#Samples", "#Over", "Unit"], rows)),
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
