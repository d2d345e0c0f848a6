// The queue of pairs, and the answers to them. A pair leaves the screen only once its answer is on disk.
import { $, call, showProblem } from "./api.js";
import { loadClip, Player } from "./player.js";

const POLL_MS = 400;
const keyOf = (pair) => pair && `${pair.id}/${pair.condition}`;

export class Labelling {
  queue = { pairs: [], last: null };
  loaded = new Map();
  shown = null;
  secondLook = null;
  busy = false;
  version = 0; // rises with each answer and undo, so that a reply from before one is dropped

  constructor(about, participant, afterSecondLook) {
    Object.assign(this, { about, participant, afterSecondLook, player: new Player(about.fps) });
    for (const button of document.querySelectorAll("[data-choice]")) button.onclick = () => this.answer(button.dataset.choice);
    $("undo").onclick = () => this.undo();
    $("train-on").onclick = () => this.act("Training was not told", () => call("POST", "/api/train-on"));
    $("go").onclick = () => {
      this.begun = this.queue.pairs[0].condition;
      this.render();
    };
    setInterval(() => !this.shown && !this.busy && !document.hidden && this.refresh(), POLL_MS);
    // Asking keeps the pairs from others, so it stops when the person seems to have left.
    setInterval(() => this.shown && !this.busy && performance.now() - this.shownAt < 60000 && this.refresh(), 5 * POLL_MS);
  }

  async refresh() {
    const version = ++this.version;
    try {
      const queue = await call("POST", "/api/queue", { participant: this.participant });
      if (version !== this.version) return;
      // Once a pair is being watched it stays, even if its hold has run out.
      const watched = this.shown && !this.secondLook ? [this.shown] : [];
      this.queue = { ...queue, pairs: [...watched, ...queue.pairs.filter((pair) => keyOf(pair) !== keyOf(watched[0]))] };
      if (this.isCutOff) showProblem(null);
      this.isCutOff = false;
      await this.render();
    } catch (error) {
      if ($("problem").hidden) showProblem(error.message);
      this.isCutOff = true;
    }
  }

  clipsOf(pair) {
    const key = keyOf(pair);
    if (!this.loaded.has(key)) {
      const clips = Promise.all([loadClip(pair.left.video, "Left clip"), loadClip(pair.right.video, "Right clip")]);
      clips.catch(() => this.loaded.delete(key));
      this.loaded.set(key, clips);
    }
    return this.loaded.get(key);
  }

  // Why there is no pair to show, if there is none.
  obstacle(pair) {
    const { answered, total, training } = this.queue;
    if (pair && !pair.left.video) return `Your next part, ${pair.condition}, is not done in this browser. The page goes on after it.`;
    if (pair && this.about.kind === "study" && this.begun !== pair.condition) {
      return `Part ${Math.floor((answered * Object.keys(this.about.conditions).length) / total) + 1} of ${Object.keys(this.about.conditions).length}.`;
    }
    if (pair) return null;
    if (answered >= total) return "Every pair is answered. Thank you.";
    return training === "stopped" ? "The open pairs are with other people." : "No pair is open just now. The next will appear here.";
  }

  async render() {
    const { pairs, last, answered, total, training, waiting_for: awaited } = this.queue;
    Object.assign($("bar"), { max: total || 1, value: answered ?? 0 });
    $("count").textContent = `${answered} of ${total}`;
    $("training").textContent = { waiting: `Training is waiting for ${awaited} more.`, running: "Training is running.", stopped: "The run is stopped." }[training] ?? "";
    $("train-on").hidden = training !== "waiting" || !answered;
    $("undo").disabled = !last || !!this.secondLook;

    const pair = this.secondLook ?? pairs[0];
    const obstacle = this.obstacle(pair);
    if (obstacle) {
      this.shown = null;
      this.player.show([]);
      $("message-text").textContent = obstacle;
      const wasHidden = $("go").hidden;
      $("go").hidden = !pair?.left.video;
      $("message").hidden = false;
      $("pair").hidden = $("badge").hidden = $("note").hidden = true;
      if (wasHidden) $("go").focus();
    } else if (keyOf(pair) !== keyOf(this.shown)) {
      const clips = await this.clipsOf(pair);
      if (keyOf(pair) !== keyOf(this.secondLook ?? this.queue.pairs[0]) || keyOf(pair) === keyOf(this.shown)) return;
      this.present(pair, clips);
    }
    this.preload([pair, last, ...pairs].filter((other) => other?.left.video));
  }

  present(pair, clips) {
    [this.shown, this.shownAt] = [pair, performance.now()];
    $("message").hidden = $("go").hidden = true;
    $("pair").hidden = $("note").hidden = false;
    $("pair").dataset.pair = pair.id;
    $("note").value = "";
    $("badge").hidden = !pair.practice && !this.secondLook;
    $("badge").textContent = pair.practice ? "Practice" : "Second look";
    for (const button of document.querySelectorAll("[data-choice]")) {
      button.setAttribute("aria-pressed", !!this.secondLook && button.dataset.choice === pair.choice);
    }
    this.player.show(clips);
  }

  preload(pairs) {
    const wanted = pairs.map(keyOf);
    for (const [key, clips] of this.loaded) {
      if (wanted.includes(key)) continue;
      this.loaded.delete(key);
      clips.then((videos) => videos.forEach(unload), () => {});
    }
    // A moment later, so that loading does not compete with starting the pair on screen.
    setTimeout(() => pairs.forEach((pair) => this.clipsOf(pair)), 60);
  }

  async act(failure, action) {
    if (this.busy) return;
    this.busy = true;
    this.version++;
    try {
      await action();
      showProblem(null);
      await this.render();
    } catch (error) {
      showProblem(`${failure}. ${error.message}`);
    }
    this.busy = false;
    this.refresh();
  }

  answer(choice) {
    const pair = this.shown;
    if (!pair || keyOf(pair) !== keyOf(this.secondLook ?? this.queue.pairs[0])) return;
    const body = { participant: this.participant, condition: pair.condition, choice, note: $("note").value };
    body.seconds = Math.round(performance.now() - this.shownAt) / 1000;
    this.act("Your answer was not saved", async () => {
      this.queue.last = await call("PUT", `/api/pairs/${pair.id}/answer`, body);
      this.shown = null;
      if (this.secondLook) return this.afterSecondLook();
      this.queue.pairs.shift();
      this.queue.answered++;
      this.queue.waiting_for = Math.max(this.queue.waiting_for - 1, 0);
    });
  }

  undo() {
    const pair = this.queue.last;
    if (!pair || this.secondLook) return;
    this.act("Your answer was not taken back", async () => {
      const whose = new URLSearchParams({ participant: this.participant, condition: pair.condition });
      this.queue.pairs.unshift(await call("DELETE", `/api/pairs/${pair.id}/answer?${whose}`));
      [this.queue.last, this.shown, this.begun] = [null, null, pair.condition];
    });
  }

  // With null, back to the queue. Either way the clock for the answer starts again.
  async lookAgain(id) {
    const whose = new URLSearchParams({ participant: this.participant });
    this.secondLook = id === null ? null : await call("GET", `/api/pairs/${id}?${whose}`);
    this.shown = null;
    await this.render();
  }
}

function unload(video) {
  URL.revokeObjectURL(video.src);
  video.onerror = null;
  video.removeAttribute("src");
  video.load(); // frees its decoder, of which a browser has few
}
