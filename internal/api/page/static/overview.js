import { link } from "./address.js";
import { shotsTopic } from "./api.js";
import { badge, card, h, note } from "./dom.js";
import { brief, bytes, count, counted, moment, span } from "./format.js";
import { framed } from "./readings.js";
import { listing, table } from "./tables.js";
import { faultList, verdictOf, watchRecentShots, watchReport } from "./verdicts.js";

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

const name = (each) => each.name;

function feedTable(feeds) {
  const cells = (feed) => [
    feed.name,
    feedHealth(feed),
    brief(feed.samples_per_second),
    count(feed.samples),
    feed.lost ? h("b.bad", count(feed.lost)) : "0",
    feed.type,
    feed.host ?? feed.address,
  ];
  const headings = ["Feed", "Health", "#Samples/s", "#Samples", "#Lost", "Type", "Where"];
  return card(
    "Feeds",
    listing("feeds", { headings, items: feeds, text: name, cells, order: (one, other) => !one.problem - !other.problem }),
  );
}

function topicTable(topics) {
  const cells = (topic) => [
    link(topic.name, "plot", { topic: topic.name }),
    count(topic.accepted),
    bytes(topic.spool_bytes),
    count(topic.published),
    topic.tiering_lag_records ? span(topic.tiering_lag_seconds) : "–",
    count(topic.tiered),
    topic.dead_letters ? link(count(topic.dead_letters), "letters", { topic: topic.name }) : "0",
  ];
  const headings = ["Topic", "#Accepted", "#In the spool", "#Published", "#Tiering lag", "#Tiered", "#Refused"];
  return card("Topics, since this daemon started", listing("topics", { headings, items: topics, text: name, cells }));
}

function itemTable(items) {
  const cells = (item) => [
    item.name,
    item.connected ? badge("good", "connected") : badge("bad", "disconnected"),
    item.age_seconds === null ? "never" : `${span(item.age_seconds)} ago`,
    item.severity,
    item.problem,
  ];
  const headings = ["Name", "State", "Last update", "Severity", "~Problem"];
  const order = (one, other) => one.connected - other.connected || !one.problem - !other.problem;
  return card("Process variables, nodes and registers", listing("variables", { headings, items, text: name, cells, order }));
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

function lastShot(site, machine) {
  const recent = watchRecentShots(machine);
  const judged = site.status.last_shots.find((last) => last.machine === machine);
  const open = recent.value?.items.findLast((shot) => !shot.end);
  const underWay = open && note("Shot ", link(open.shot_id, "shots", { machine, shot: open.shot_id }), " has not ended.");
  if (!judged)
    return card(
      machine,
      framed(recent, () => [note("No shot has ended yet."), underWay]),
    );
  const report = watchReport(site, machine, judged, judged.verdict === "whole");
  return card(
    [machine, ", ", link(`shot ${judged.shot_id}`, "shots", { machine, shot: judged.shot_id }), " ", verdictOf(report)],
    framed(report, (delivery) => [
      note(`Ended ${moment(delivery.end)} UTC.`),
      h("p", delivery.feeds.map((feed) => `${feed.name || "state"} ${brief(feed.samples)}`).join(" · ")),
      faultList(delivery, 4),
    ]),
    underWay,
  );
}

export function overview(site) {
  const { status, machines, closed } = site;
  const hosts = status.hosts ?? [];
  const feeds = [
    ...status.feeds,
    ...hosts.flatMap((host) => (host.silent ? [] : (host.feeds ?? [])).map((feed) => ({ ...feed, host: host.host }))),
  ];
  const items = feeds.flatMap((feed) => feed.pvs ?? []);
  const judged = status.services.includes("serve") ? machines.filter((machine) => !closed.includes(shotsTopic(machine))) : [];
  return [
    path(status, feeds),
    h(
      "div.row",
      judged.map((machine) => lastShot(site, machine)),
    ),
    feedTable(feeds),
    topicTable(status.topics),
    items.length > 0 && itemTable(items),
    hosts.length > 0 && hostTable(hosts),
    h("p.age.muted", `Read at ${status.time.slice(11, 19)} UTC.`),
  ];
}
