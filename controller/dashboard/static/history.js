// Which charts a deployment has.

import { chart, Frame } from './chart.js';
import { h } from './dom.js';
import { duration, number, seconds } from './format.js';

const field = (label, tone, key, more) => ({ label, tone, value: (p) => p[key] ?? 0, ...more });

// A step in which no request ended has no latency, but one in which none queued has a wait of zero.
const percentiles = (key) => [['p50', 'first'], ['p95', 'second'], ['p99', 'third']].map(([label, tone]) => ({
  label, tone, value: (p) => (p.latency_seconds ? (p[key]?.[label] ?? 0) : null),
}));

const replicas = {
  id: 'chart-replicas', title: 'Replicas', whole: true,
  series: [field('ready', 'first', 'ready', { filled: true, stepped: true }), field('target', 'goal', 'target', { dashed: true, stepped: true })],
};
const requests = {
  id: 'chart-requests', title: 'Requests', unit: 'a second',
  series: [
    field('arrived', 'first', 'request_rate', { filled: true }),
    field('failed', 'failed', 'error_rate', { rare: true }),
    field('refused', 'third', 'refusal_rate', { rare: true }),
  ],
};
const latency = { id: 'chart-latency', title: 'Latency', unit: 'wait included', format: duration, least: 0.002, series: percentiles('latency_seconds') };
const wait = { id: 'chart-wait', title: 'Wait in the queue', format: duration, least: 0.002, series: percentiles('wait_seconds') };
const queue = {
  id: 'chart-queue', title: 'Queue', unit: 'requests', whole: true,
  series: [field('queued', 'third', 'queued', { filled: true }), { label: 'on replicas', tone: 'first', value: (p) => (p.open ?? 0) - (p.queued ?? 0) }],
};

function signalChart(metric, latest) {
  const of = (p) => p.signals?.find((s) => s.metric === metric);
  // A total is met by all the replicas together, so its target grows with them.
  const target = (p) => (of(p)?.target ? of(p).target * (latest.total ? p.ready : 1) : null);
  return {
    id: `signal-${metric}`, title: metric,
    unit: !latest.target ? 'not scaled on' : latest.total ? `${number(latest.target)} per replica` : 'mean per replica',
    format: latest.percent ? (v) => `${number(Math.round(v * 10) / 10)}%` : number,
    least: latest.percent ? 100 : 1,
    series: [
      { label: 'measured', tone: 'first', filled: true, value: (p) => of(p)?.value },
      ...(latest.target ? [{ label: 'target', tone: 'goal', dashed: true, stepped: true, value: target }] : []),
    ],
  };
}

export function charts({ step, points }, picked, pick) {
  if (points.length === 0) return h('p.card.nothing', `The first point comes within ${duration(seconds(step))}. History starts afresh when the controller restarts.`);
  const frame = new Frame(points, seconds(step) * 1000, picked, pick);
  const signals = [...new Map(points.flatMap((p) => p.signals ?? []).map((s) => [s.metric, s])).values()];
  const row = (...all) => h('div.row', all.map((settings) => chart(frame, settings)));
  return [
    row(replicas, ...signals.map((s) => signalChart(s.metric, s))),
    row(requests, latency, queue, wait),
  ];
}
