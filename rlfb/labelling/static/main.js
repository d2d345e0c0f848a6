import { $, call, showProblem } from "./api.js";
import { Labelling } from "./labelling.js";
import { showReview } from "./review.js";

const REVIEW_MS = 2000;
const YEAR_SECONDS = 365 * 24 * 3600;
const report = (error) => showProblem(error.message);

// The name goes into the address, so that it survives a reload and the next person at the same browser is asked again.
async function participantOf(about) {
  const url = new URL(location);
  url.searchParams.delete("token"); // a cookie holds it by now
  let name = url.searchParams.get("participant");
  if (!name && about.kind === "study") {
    $("sign-in").hidden = false;
    $("name").focus();
    await new Promise((resolve) => {
      $("sign-in").onsubmit = (event) => {
        event.preventDefault();
        if ((name = $("name").value.trim())) resolve();
      };
    });
    $("sign-in").hidden = true;
    url.searchParams.set("participant", name);
  }
  history.replaceState(null, "", url);
  return name || guestOf(about);
}

// In a run, each tab is a labeller with pairs of its own. In a ranking, a browser answers each pair once, on whichever
// port the ranking is opened again: ports share cookies, but not localStorage, where earlier releases kept the name.
function guestOf(about) {
  const fresh = `guest-${Math.random().toString(36).slice(2, 8)}`;
  if (about.kind === "run") return (sessionStorage.participant ??= fresh);
  const name = document.cookie.match(/(?:^|; )rlfb_guest=([\w-]+)/)?.[1] ?? localStorage.participant ?? fresh;
  document.cookie = `rlfb_guest=${name}; Max-Age=${YEAR_SECONDS}; SameSite=Strict; Path=/`;
  return name;
}

async function main() {
  const about = await call("GET", "/api/about");
  $("instruction").textContent = about.instruction;
  const labelling = new Labelling(about, await participantOf(about), () => open("review"));
  const review = () => showReview((pair) => open("label", pair)).catch(report);

  async function open(view, secondLook = null) {
    for (const name of ["label", "review"]) {
      $(name).hidden = name !== view;
      $(`to-${name}`).toggleAttribute("aria-current", name === view);
    }
    $(`to-${view}`).setAttribute("aria-current", "page");
    await labelling.lookAgain(secondLook).catch(report);
    if (view === "review") await review();
  }

  $("tabs").hidden = about.kind !== "run";
  for (const view of ["label", "review"]) $(`to-${view}`).onclick = () => open(view);
  setInterval(() => !$("review").hidden && review(), REVIEW_MS);

  const { player } = labelling;
  const actions = {
    ArrowLeft: () => labelling.answer("left"),
    ArrowRight: () => labelling.answer("right"),
    ArrowUp: () => labelling.answer("equal"),
    ArrowDown: () => labelling.answer("skip"),
    z: () => labelling.undo(),
    Backspace: () => labelling.undo(),
    " ": () => player.setPaused(!player.paused),
    ",": () => player.step(-1),
    ".": () => player.step(1),
    "-": () => player.changeSpeed(-1),
    "+": () => player.changeSpeed(1),
    "=": () => player.changeSpeed(1),
  };
  addEventListener("keydown", (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.target === $("note") && ["Enter", "Escape"].includes(key)) event.target.blur();
    const isTaken = event.target.matches("input, select") || (key === " " && event.target.matches("button"));
    const isShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
    if ($("label").hidden || !actions[key] || isTaken || isShortcut) return;
    event.preventDefault();
    if (!event.repeat || ",.".includes(key)) actions[key](); // a held key must not answer pairs unseen
  });
  // After the mouse has used a control, the arrow keys and the space bar are for labelling again.
  addEventListener("pointerup", (event) => event.target.matches("button, #scrub") && setTimeout(() => event.target.blur()));
  let isByPointer = false;
  $("speed").addEventListener("pointerdown", () => (isByPointer = true));
  $("speed").addEventListener("change", () => {
    if (isByPointer) $("speed").blur();
    isByPointer = false;
  });

  $("label").hidden = false;
  await labelling.refresh();
}

main().catch(report);
