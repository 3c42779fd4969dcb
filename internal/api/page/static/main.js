import { get } from "./api.js";
import { letters, state, topics } from "./catalogue.js";
import { badge, card, h, note, show } from "./dom.js";
import { counted } from "./format.js";
import { overview } from "./overview.js";
import { plot } from "./plot.js";
import { shots } from "./shots.js";

// A view is given its root, its parameters and the topology, and returns what to call with each new status.
const views = { overview, shots, plot, state, topics, letters };
const refreshEvery = 2000;
const [health, problems, signOut, main] = ["#health", "#problems", "#sign-out", "main"].map((name) => document.querySelector(name));

let current;

function showHealth(found) {
  const summary = found.length ? counted(found.length, "problem") : "All is well";
  show(health, badge(found.length ? "bad" : "good", summary));
  show(
    problems,
    found.slice(0, 8).map((problem) => h("p", problem)),
    found.length > 8 && h("p", "For the rest, run ingestd status."),
  );
  document.title = found.length ? `${summary} · ingestd` : "ingestd";
}

function askForToken() {
  const input = h("input", { type: "password", ariaLabel: "Token", autocomplete: "off", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim());
    navigate();
  };
  const why = sessionStorage.getItem("token") ? "That is no principal's token." : "This daemon needs a principal's token.";
  main.replaceChildren(
    card("Sign in", note(why, " It is kept in this tab only."), h("form.controls", { onsubmit }, input, h("button", "Sign in"))),
  );
}

/** Status keeps coming while a view waits for something slow. */
async function refresh(view, status) {
  if (view.busy) return;
  view.busy = true;
  try {
    view.update ??= views[view.name](view.root, view.parameters, await get(["topology"]));
    await view.update(status);
    show(view.failure);
  } catch (error) {
    show(view.failure, h("p.bad", error.message));
  }
  view.busy = false;
}

async function follow(view) {
  while (current === view) {
    try {
      const status = document.hidden && view.update ? null : await get(["status"]);
      if (status) {
        showHealth(status.problems);
        refresh(view, status);
      }
    } catch (error) {
      if (error.status === 401) return askForToken();
      showHealth([error.status ? error.message : "The daemon does not answer, so what is shown is out of date."]);
    }
    await new Promise((resolve) => setTimeout(resolve, refreshEvery));
  }
}

function navigate() {
  signOut.hidden = !sessionStorage.getItem("token");
  const [, asked, query] = /^#?([^?]*)\??(.*)$/.exec(location.hash);
  const name = Object.hasOwn(views, asked) ? asked : "overview";
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  current = { name, parameters: new URLSearchParams(query), root: h("div.stack"), failure: h("div") };
  main.replaceChildren(current.root, current.failure);
  follow(current);
}

signOut.onclick = () => {
  sessionStorage.removeItem("token");
  navigate();
};
addEventListener("hashchange", navigate);
navigate();
