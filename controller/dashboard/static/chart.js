// Charts over time. The lines are SVG, stretched to fit; the labels are HTML, so that they are not stretched with them.

import { h } from './dom.js';
import { clock, number } from './format.js';

// Frame is the time axis that all of a page's charts share, and the point that the reader has picked on it.
export class Frame {
  constructor(points, step, picked, pick) {
    this.points = points;
    this.times = points.map((p) => Date.parse(p.time));
    this.end = this.times.at(-1);
    this.start = Math.min(this.times[0], this.end - 8 * step);
    this.index = picked == null ? null : this.nearest(picked);
    this.pick = pick;
  }

  x(time) { return ((time - this.start) / (this.end - this.start)) * 100; }

  nearest(time) { return this.times.reduce((best, t, i) => (Math.abs(t - time) < Math.abs(this.times[best] - time) ? i : best), 0); }

  // ticks returns a few round times, in the reader's zone.
  ticks() {
    const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200].map((s) => s * 1000);
    const step = steps.find((s) => (this.end - this.start) / s <= 3.5) ?? 86400_000;
    const zone = new Date(this.end).getTimezoneOffset() * 60_000;
    const ticks = [];
    for (let t = Math.ceil((this.start - zone) / step) * step + zone; t <= this.end; t += step) {
      if (this.x(t) < 94) ticks.push([this.x(t), clock(t, step < 60_000)]);
    }
    return ticks;
  }

  onpoint = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    this.pick(this.start + ((event.clientX - left) / width) * (this.end - this.start));
  };

  onkeydown = (event) => {
    const last = this.times.length - 1;
    const at = this.index ?? last;
    const to = { ArrowLeft: Math.max(at - 1, 0), ArrowRight: Math.min(at + 1, last), Home: 0, End: last }[event.key];
    if (to === undefined && event.key !== 'Escape') return;
    event.preventDefault();
    this.pick(this.times[to]);
  };
}

// ceiling returns a round number above highest whose half is round too.
function ceiling(highest, whole) {
  if (whole && highest < 10) return Math.floor(highest / 2) * 2 + 2;
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * [1.2, 1.6, 2, 3, 4, 6, 8, 10, 12].find((n) => n * unit >= highest * 1.02);
}

// trace returns the outline of the values and the area beneath it. A missing value leaves a gap: unknown is not zero.
function trace(xs, ys, stepped) {
  let line = '', area = '';
  for (let i = 0; i < ys.length; i++) {
    if (ys[i] == null) continue;
    const from = xs[i];
    let path = `M${from} ${ys[i]}h0`;
    for (; ys[i + 1] != null; i++) path += stepped ? `H${xs[i + 1]}V${ys[i + 1]}` : `L${xs[i + 1]} ${ys[i + 1]}`;
    line += path;
    area += `${path}V100H${from}Z`;
  }
  return { line, area };
}

const canvas = (...shapes) => h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' }, shapes);
const tenths = (n) => Math.round(n * 10) / 10;

// chart draws series, each with a label, a tone, a function from a point to its value, and optionally filled, dashed or stepped.
// One that is rare is not drawn where it stays at zero. The legend gives the values at the picked point, or else at the latest.
export function chart(frame, { id, title, unit, series, format = number, whole = false, least = 1 }) {
  const values = series.map((s) => frame.points.map(s.value));
  const highest = Math.max(0, ...values.flat().filter((v) => v != null));
  const top = highest <= least && !whole ? least : ceiling(highest, whole);
  const xs = frame.times.map((t) => tenths(frame.x(t)));
  const y = (v) => (v == null ? null : tenths(100 - (v / top) * 100));
  const at = frame.index ?? frame.points.length - 1;
  const heights = (s, all) => all.map((v, i) => (s.rare && !v && !all[i - 1] && !all[i + 1] ? null : y(v)));
  const traces = series.map((s, i) => ({ ...s, ...trace(xs, heights(s, values[i]), s.stepped), now: values[i][at] }));
  const told = (s) => (s.now == null ? '–' : format(s.now));
  const leave = (event) => { if (event.pointerType !== 'touch') frame.pick(null); }; // a finger leaves as soon as it has picked

  return h('figure.card.chart', { id },
    h('figcaption', h('h3', title), h('span.muted.small', frame.index == null ? unit : clock(frame.times[at]))),
    h('ul.legend', traces.map((s) => h(`li.${s.tone}`, h(`i${s.dashed ? '.dashed' : ''}`), `${s.label} `, h('b', told(s))))),
    h('div.plot', {
      tabindex: 0, role: 'slider', 'aria-label': `${title} over time`, 'aria-valuemax': frame.points.length - 1, 'aria-valuenow': at,
      'aria-valuetext': `${clock(frame.times[at])}: ${traces.map((s) => `${s.label} ${told(s)}`).join(', ')}`,
      onpointerdown: frame.onpoint, onpointermove: frame.onpoint, onkeydown: frame.onkeydown, onpointerleave: leave, onblur: leave,
    },
    [0, 0.5, 1].map((share) => h('div.rule', { style: `bottom: ${share * 100}%` }, h('span', format(top * share)))),
    canvas(
      traces.map((s) => s.filled && h(`path.area.${s.tone}`, { d: s.area })),
      traces.toReversed().map((s) => h(`path.line.${s.tone}${s.dashed ? '.dashed' : ''}`, { d: s.line }))),
    h('div', frame.ticks().map(([x, text]) => h('span.tick', { style: `left: ${x}%` }, text))),
    frame.index != null && h('div.cursor', { style: `left: ${xs[at]}%` },
      traces.map((s) => s.now != null && h(`i.${s.tone}`, { style: `top: ${y(s.now)}%` })))));
}

export function sparkline(values) {
  const top = Math.max(...values);
  const { line, area } = trace(values.map((_, i) => tenths((i / Math.max(values.length - 1, 1)) * 100)), values.map((v) => tenths(100 - (v / top) * 90)));
  return h('span.sparkline', canvas(h('path.area.first', { d: area }), h('path.line.first', { d: line })));
}
