// The whole page is drawn anew from the address and the readings, whenever either changes and once a second.

import { current } from "./address.js";
import { setClock } from "./clock.js";
import { card, h, note, show } from "./dom.js";
import { healthOf } from "./health.js";
import { letters } from "./letters.js";
import { overview } from "./overview.js";
import { plot } from "./plot.js";
import { proposals } from "./proposals.js";
import { answers, hurryAll, pollWanted, standing, watch } from "./readings.js";
import { shots } from "./shots.js";
import { state } from "./state.js";
import { topics } from "./topics.js";
import { trend } from "./trend.js";

// A view is given the site, which is the daemon's status and topology, and returns its nodes.
const views = { overview, shots, plot, trend, state, proposals, topics, letters };
const [health, problems, signOut, main] = ["#health", "#problems", "#sign-out", "main"].map((name) => document.querySelector(name));

let lastProblems;

async function readStatus(requests) {
  const status = await requests.json(["status"]);
  setClock(status.time);
  const now = `${status.kafka.up} ${status.problems.length}`;
  if (now !== lastProblems) hurryAll();
  lastProblems = now;
  return status;
}

/** The page starts again, so that nothing of another principal's stays. */
function signInWith(token) {
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
  location.reload();
}

function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    signInWith(event.target.elements[0].value.replace(/\p{Cc}/gu, "").trim());
  };
  const input = h("input", { type: "password", ariaLabel: "Token", autocomplete: "off", required: true });
  const why = sessionStorage.getItem("token") ? "That is no principal's token." : "This daemon needs a principal's token.";
  return card("Sign in", note(why, " It is kept in this tab only."), h("form.controls", { onsubmit }, input, h("button", "Sign in")));
}

function drawView(name, site) {
  try {
    return h("div.stack", { key: name }, views[name](site));
  } catch (error) {
    console.error(error);
    return h("p.bad", "This address cannot be shown. Choose a view above.");
  }
}

function drawSite(name, status) {
  const { started, last_reload: reload } = status.value ?? {};
  const topology = started && watch(["topology", started, reload], (requests) => requests.json(["topology"]), { every: 60_000 });
  const site = topology?.value && { closed: [], ...topology.value, status: status.value };
  show(main, site ? drawView(name, site) : topology && standing(topology));
  return healthOf(status, site);
}

// A list that moved under a pressed pointer would lose the click.
let pressed = false;

function draw() {
  if (pressed || document.hidden) return;
  const name = Object.hasOwn(views, current().view) ? current().view : "overview";
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  const status = watch(["status"], readStatus, { deadline: 4000, share: 0, urgent: true });
  const refused = status.error?.status === 401;
  if (refused) show(main, signInForm());
  const { badges, alerts, summary } = refused ? {} : drawSite(name, status);
  show(health, badges);
  show(problems, alerts);
  document.title = summary ? `${summary} · ingestd` : "ingestd";
  main.classList.toggle("old", status.old && !refused);
  pollWanted();
}

let drawing;

function drawSoon() {
  clearTimeout(drawing);
  drawing = setTimeout(draw, 10);
}

// The release of a pointer is not always told, as when it opens a menu.
addEventListener("pointerdown", (event) => {
  pressed = event.button === 0 && !event.target.closest("select, input");
});
for (const name of ["pointerup", "pointercancel", "blur", "contextmenu"]) {
  addEventListener(name, () => {
    pressed = false;
    drawSoon();
  });
}
signOut.hidden = !sessionStorage.getItem("token");
signOut.onclick = () => {
  history.replaceState(null, "", location.pathname);
  signInWith(null);
};
answers.addEventListener("change", drawSoon);
addEventListener("hashchange", drawSoon);
addEventListener("visibilitychange", drawSoon);
setInterval(draw, 1000);
draw();
