// Dead letters: the input that was refused, and waits to be replayed.

import { link, parameter } from "./address.js";
import { card, h, note, openable } from "./dom.js";
import { count, moment, visible } from "./format.js";
import { framed, watch } from "./readings.js";
import { listing, table } from "./tables.js";

function inputOf({ bytes = "", size }) {
  const given = Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0));
  const cut = given.length < size ? ` … (the first ${count(given.length)} of ${count(size)} bytes)` : "";
  return h("code", openable(visible(new TextDecoder("utf-8", { ignoreBOM: true }).decode(given)) + cut, 200));
}

function queue(topic, version) {
  const read = (requests) => requests.json(["dlq", topic], { allow_partial: true, bytes: true });
  const tally = (each) => [each.reason, count(each.count - each.replayed), count(each.replayed), visible(each.detail)];
  const excerpt = (each) => [moment(each.time), each.feed, [h("b", each.reason), " ", visible(each.detail)], inputOf(each)];
  return card(
    topic,
    framed(watch(["letters", topic], read, { every: 10_000, version }), ({ reasons, latest }) => [
      table(["Reason", "#Waiting", "#Replayed", "~Latest detail"], reasons.map(tally), "It is empty."),
      reasons.length > 0 && [
        note("Once the cause is mended: ", h("code", `ingestd dlq replay ${topic}`)),
        h("h2", "Latest"),
        table(["Time, UTC", "Feed", "~Reason", "~Input"], latest.toReversed().map(excerpt)),
      ],
    ]),
  );
}

export function letters() {
  const backlogs = watch(["backlogs"], (requests) => requests.json(["dlq"], { allow_partial: true }));
  const order = (one, other) => other.waiting - one.waiting;
  const chosen = parameter("topic") ?? backlogs.value?.toSorted(order)[0]?.topic;
  const cells = ({ topic, waiting }) => [link(topic, "letters", { topic }, topic === chosen), count(waiting)];
  const none = "No topic that you may look into has any.";
  const list = (items) => listing("queues", { headings: ["Topic", "#Waiting"], items, cells, order, none, text: ({ topic }) => topic });
  const version = JSON.stringify(backlogs.value?.find(({ topic }) => topic === chosen));
  return h("div.split", card("Dead letters", framed(backlogs, list)), h("div.stack", chosen && queue(chosen, version)));
}
