// The header: whether the daemon answers, its problems, and each last shot that is not whole.

import { address } from "./address.js";
import { daemonTime } from "./clock.js";
import { badge, h } from "./dom.js";
import { counted, timeOfDay } from "./format.js";
import { lastShotsInDoubt } from "./verdicts.js";

const mostProblems = 8;

function silence({ at, error }) {
  const since = at ? `has not answered since ${timeOfDay(daemonTime(at))} UTC` : "does not answer";
  const why = error?.status ? ` It says: ${error.message}` : "";
  return {
    summary: "No answer",
    badges: badge("bad", "No answer"),
    alerts: h("p", `The daemon ${since}, so what is shown is out of date.${why}`),
  };
}

/** Is called after the view is drawn, so that it can show the very verdicts that the view has. */
export function healthOf(status, site) {
  if (status.old) return silence(status);
  if (!site) return {};
  const { problems } = site.status;
  const shots = lastShotsInDoubt(site).map(({ machine, shot, tone, text }) => ({
    text: `${[machine, shot].filter(Boolean).join(" ")}: ${text}`,
    tone,
    href: address("shots", { machine, shot }),
  }));
  const summary = problems.length ? counted(problems.length, "problem") : shots[0]?.text;
  return {
    summary,
    badges: [
      problems.length > 0 && badge("bad", summary),
      shots.map(({ text, tone, href }) => h("a", { href }, badge(tone, text))),
      !summary && badge("good", "All is well"),
    ],
    alerts: [
      problems.slice(0, mostProblems).map((problem) => h("p", problem)),
      problems.length > mostProblems && h("p", "For the rest, run ingestd status."),
    ],
  };
}
