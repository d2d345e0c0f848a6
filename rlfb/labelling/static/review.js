// What the labels did.
import { $, call, videoUrl } from "./api.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [40, 396, 8, 90];
const percent = (share) => `${Math.round(100 * share)}%`;
let drawn = null;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function plot(rewards) {
  const [low, high] = [Math.min(...rewards), Math.max(...rewards)];
  const y = (reward) => BOTTOM - ((BOTTOM - TOP) * (reward - low)) / (high - low || 1);
  const x = (step) => LEFT + ((RIGHT - LEFT) * (step + 0.5)) / (rewards.length + 1);
  $("curve").setAttribute("points", rewards.map((reward, step) => `${x(step)},${y(reward)}`).join(" "));
  $("low").textContent = low.toFixed(1);
  $("high").textContent = high.toFixed(1);
}

function moveCursor() {
  const x = LEFT + (RIGHT - LEFT) * ($("episode").currentTime / $("episode").duration || 0);
  for (const end of ["x1", "x2"]) $("cursor").setAttribute(end, x);
  requestAnimationFrame(moveCursor);
}
moveCursor();

export async function showReview(lookAgain) {
  const review = await call("GET", "/api/review");
  if (!review || JSON.stringify(review) === drawn) return;
  const url = await videoUrl("/api/review/video");
  drawn = JSON.stringify(review);
  URL.revokeObjectURL($("episode").src);
  $("episode").src = url;
  $("no-review").hidden = true;
  $("lesson").hidden = false;
  const [steps, total] = [review.env_steps, review.total_steps].map((n) => n.toLocaleString("en"));
  $("lesson-steps").textContent = `From training, with its exploration, at step ${steps} of ${total}.`;
  plot(review.rewards);

  const n = review.heldout.reduce((sum, round) => sum + round.new, 0);
  const right = review.heldout.reduce((sum, round) => sum + round.new * round.accuracy, 0);
  $("agreement").textContent = n
    ? `The model predicted ${percent(right / n)} of ${n} labels before it had seen them. Guessing gives 50%.`
    : "This is known once there are labels that the model has not been fitted to.";
  $("heldout").hidden = !n;
  $("heldout").tBodies[0].replaceChildren(
    ...review.heldout.slice(-6).map((round) => {
      const row = element("tr", "");
      row.append(...[round.labels, round.new, percent(round.accuracy)].map((text) => element("td", text)));
      return row;
    }),
  );

  $("doubts-text").textContent = review.doubts.length
    ? "The model disagrees most with the answers to these. The figure is the chance that it gives the answer."
    : "The model agrees with every answer.";
  $("doubts").replaceChildren(
    ...review.doubts.map(({ pair, chance }) =>
      Object.assign(element("button", `Pair ${pair}: ${percent(chance)}`), { onclick: () => lookAgain(pair) }),
    ),
  );
}
