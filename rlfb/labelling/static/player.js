// Two clips on one clock. The shorter one holds its last frame.
import { $, videoUrl } from "./api.js";

const REST_MS = 500;

export async function loadClip(path, name) {
  const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, preload: "auto" });
  video.setAttribute("aria-label", name);
  video.src = await videoUrl(path);
  await new Promise((resolve, reject) => {
    video.onloadedmetadata = resolve; // phones load no more than this until it plays
    video.onerror = () => reject(new Error("This browser cannot play the clip, which is H.264."));
    video.load();
  });
  return video;
}

export class Player {
  videos = [];
  paused = false;
  endedAt = null;

  constructor(fps) {
    this.fps = fps;
    $("pause").onclick = () => this.setPaused(!this.paused);
    $("scrub").oninput = () => this.seek(+$("scrub").value);
    $("speed").onchange = () => this.changeSpeed(0);
    const tick = (now) => {
      if (this.videos.length && !this.paused) this.follow(now);
      requestAnimationFrame(tick);
    };
    requestAnimationFrame(tick);
  }

  get longest() {
    return this.videos.reduce((one, other) => (other.duration > one.duration ? other : one));
  }

  show(videos) {
    for (const video of this.videos) video.pause();
    this.videos = videos;
    if (!videos.length) return;
    $("left").replaceChildren(videos[0]);
    $("right").replaceChildren(videos[1]);
    $("scrub").max = Math.round(this.longest.duration * this.fps) - 1;
    this.changeSpeed(0);
    this.restart();
  }

  restart() {
    for (const video of this.videos) if (video.currentTime) video.currentTime = 0;
    this.setPaused(false, true);
  }

  follow(now) {
    const time = this.longest.currentTime;
    $("scrub").value = Math.floor(time * this.fps);
    if (this.videos.every((video) => video.ended)) {
      if (now - (this.endedAt ??= now) > REST_MS) this.restart();
      return;
    }
    for (const video of this.videos) {
      const isAdrift = Math.abs(video.currentTime - time) > 0.1 * Math.max(video.playbackRate, 1);
      if (isAdrift && time < video.duration && !video.seeking) video.currentTime = time;
    }
  }

  setPaused(paused, fromStart = false) {
    this.paused = paused;
    this.endedAt = null;
    $("pause").textContent = paused ? "Play" : "Pause";
    for (const video of this.videos) {
      if (paused) video.pause();
      else if (fromStart || !video.ended) video.play().catch(() => {}); // a later pause rejects it
    }
  }

  seek(frame) {
    this.setPaused(true);
    $("scrub").value = frame;
    for (const video of this.videos) video.currentTime = Math.min((+$("scrub").value + 0.5) / this.fps, video.duration);
  }

  step(frames) {
    this.seek(+$("scrub").value + frames);
  }

  changeSpeed(by) {
    const speed = $("speed");
    speed.selectedIndex = Math.min(Math.max(speed.selectedIndex + by, 0), speed.length - 1);
    for (const video of this.videos) video.playbackRate = +speed.value;
  }
}
