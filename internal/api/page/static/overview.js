import { get } from "./api.js";
import { badge, card, h, link, note, show, table } from "./dom.js";
import { brief, bytes, count, counted, moment, span } from "./format.js";
import { deliveries, missingList, verdict } from "./shots.js";

const sum = (items, name) => items.reduce((total, item) => total + item[name], 0);
const stage = (title, tone, figure, detail) => card(title, h(`div.figure.${tone}`, figure), h("div.muted", detail));

function path(status, feeds) {
  const { kafka, spool, topics, problems } = status;
  const tone = (subject) => (problems.some((problem) => subject.test(problem)) ? "bad" : "");
  const lag = Math.max(0, ...topics.map((topic) => topic.tiering_lag_seconds));
  const room = spool.full_in_seconds
    ? `full in about ${span(spool.full_in_seconds)}`
    : `${bytes(spool.size)} of ${bytes(spool.max_size)} on disk`;
  return h(
    "div.path",
    stage(
      "Feeds",
      tone(/^(silence of |timing of )?feed /),
      `${brief(sum(feeds, "samples_per_second"))} samples/s`,
      `${count(sum(feeds, "lost"))} lost`,
    ),
    stage("Spool", tone(/^spool/), `${bytes(spool.unconfirmed)} waiting`, room),
    stage("Kafka", kafka.up ? "" : "bad", kafka.up ? "Up" : "Away", kafka.embedded ? "the embedded broker" : kafka.brokers.join(", ")),
    stage(
      "Parquet",
      tone(/tiering |other daemons/),
      lag ? `${span(lag)} behind` : "Up to date",
      `${counted(sum(topics, "tiering_lag_records"), "record")} waiting in Kafka`,
    ),
  );
}

function feedHealth(feed) {
  if (feed.problem) return h("span", { title: feed.problem }, badge("bad", feed.silent ? "silent" : "fault"));
  if (feed.samples_per_second > 0) return badge("good", "delivering");
  return badge("muted", feed.connections ? "connected" : "idle");
}

function feedTable(feeds) {
  const rows = feeds.map((feed) => [
    feed.name,
    feedHealth(feed),
    brief(feed.samples_per_second),
    count(feed.samples),
    feed.lost ? h("b.bad", count(feed.lost)) : "0",
    feed.type,
    feed.host ?? feed.address,
  ]);
  return card("Feeds", table(["Feed", "Health", "#Samples/s", "#Samples", "#Lost", "Type", "Where"], rows));
}

function topicTable(topics) {
  const rows = topics.map((topic) => [
    link(topic.name, "plot", { topic: topic.name }),
    count(topic.accepted),
    bytes(topic.spool_bytes),
    count(topic.published),
    topic.tiering_lag_records ? span(topic.tiering_lag_seconds) : "–",
    count(topic.tiered),
    topic.dead_letters ? link(count(topic.dead_letters), "letters", { topic: topic.name }) : "0",
  ]);
  return card(
    "Topics, since this daemon started",
    table(["Topic", "#Accepted", "#In the spool", "#Published", "#Tiering lag", "#Tiered", "#Dead letters"], rows),
  );
}

function pvTable(pvs) {
  const rows = pvs
    .toSorted((one, other) => one.connected - other.connected)
    .map((pv) => [
      pv.name,
      pv.connected ? badge("good", "connected") : badge("bad", "disconnected"),
      pv.age_seconds === null ? "never" : `${span(pv.age_seconds)} ago`,
      pv.severity,
    ]);
  return card("Process variables", table(["PV", "State", "Last update", "Severity"], rows));
}

function hostTable(hosts) {
  const rows = hosts.map((host) => [
    host.host,
    host.silent ? badge("bad", "silent") : badge("good", "heard"),
    host.services.join(", "),
    host.problems.join("; "),
  ]);
  return card("Other daemons", table(["Host", "State", "Services", "~Problems"], rows));
}

async function lastShot(machine, status, deliveryOf) {
  const recent = await get(["shots", machine], { last: 2 });
  const [open, over] = [recent.findLast((shot) => !shot.end), recent.findLast((shot) => shot.end)];
  const delivery = over && (await deliveryOf(machine, over, status));
  return card(
    [machine, over && [", ", link(`shot ${over.shot_id}`, "shots", { machine, shot: over.shot_id }), " "], delivery && verdict(delivery)],
    note(over ? `Ended ${moment(over.end)} UTC.` : "No shot has ended yet.", open && ` Shot ${open.shot_id} is under way.`),
    delivery && h("p", delivery.feeds.map((feed) => `${feed.name || "state"} ${brief(feed.samples)}`).join(" · ")),
    delivery && missingList(delivery, 4),
  );
}

export function overview(root, _, { machines }) {
  const [top, middle, bottom, deliveryOf] = [h("div"), h("div.row"), h("div.stack"), deliveries()];
  root.append(top, middle, bottom);
  const explain = (machine) => (error) => error.status !== 403 && card(machine, h("p.warn", error.message));
  let loading;
  return async (status) => {
    const hosts = status.hosts ?? [];
    const feeds = [
      ...status.feeds,
      ...hosts.flatMap((host) => (host.silent ? [] : (host.feeds ?? [])).map((feed) => ({ ...feed, host: host.host }))),
    ];
    const pvs = feeds.flatMap((feed) => feed.pvs ?? []);
    show(top, path(status, feeds));
    show(bottom, feedTable(feeds), topicTable(status.topics), pvs.length > 0 && pvTable(pvs), hosts.length > 0 && hostTable(hosts));
    // The shots can take long while Kafka hangs, which is when the rest matters most.
    if (loading) return;
    loading = Promise.all(machines.map((machine) => lastShot(machine, status, deliveryOf).catch(explain(machine)))).then((cards) => {
      show(middle, cards);
      loading = null;
    });
  };
}
