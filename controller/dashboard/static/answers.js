// The three questions of someone on call: why this many replicas, why it is slow, and what it cost.

import { h } from './dom.js';
import { count, duration, money, number, sentence, sum } from './format.js';
import { card } from './parts.js';

const headline = (figure, unit) => h('p.headline', h('span.figure', figure), ' ', h('span.muted', unit));

export function whyReplicas(live) {
  const fixed = live.min === live.max;
  const reason = fixed ? `the minimum and the maximum are both ${live.min}` : live.decision?.reason;
  return card('why-replicas', `Why ${count(live.target, 'replica')}?`,
    headline(`${live.ready} / ${live.target}`, 'ready'),
    h('p', live.decision ? sentence(reason) : 'It has ended, or is about to start.'),
    h('p.foot', fixed ? 'It does not autoscale.' : `It scales from ${live.min} to ${live.max}.`));
}

export function whySlow(live) {
  const { latency_seconds: latency, request_rate: rate } = live.load ?? {};
  const [verdict, ...more] = live.diagnosis;
  return card('why-slow', 'Where does the time go?',
    latency ? headline(duration(latency.p95), 'at p95') : headline('–', ''),
    h('p', h('strong', verdict), ' ', more.join(' ')),
    latency && h('p.foot', `p50 ${duration(latency.p50)} and p99 ${duration(latency.p99)}, at ${number(rate)} requests a second.`));
}

export function whatCost(live, usage) {
  const day = (ago) => new Date(Date.parse(live.time) - ago * 86400_000).toISOString().slice(0, 10);
  const cost = sum(usage, (u) => u.cost);
  const ran = duration(sum(usage, (u) => u.replica_seconds));
  const [value, format] = cost ? [(u) => u.cost, money] : [(u) => u.replica_seconds, duration];
  const days = Array.from({ length: 30 }, (_, i) => day(29 - i)).map((date) => ({ date, amount: sum(usage.filter((u) => u.day === date), value) }));
  const most = Math.max(...days.map((d) => d.amount)) || 1;
  return card('what-cost', 'What did it cost?',
    cost ? headline(money(cost), 'in the last 30 days') : headline(ran, 'of replica time in the last 30 days'),
    cost
      ? h('p', `That is for ${ran} of replica time. What runs now costs ${money(live.hourly_cost)} an hour.`)
      : h('p', 'Set ', h('code', 'hourly_prices'), ' on its pool to see this as money.'),
    h('div.foot.days',
      h('div', { role: 'img', 'aria-label': 'By day' }, days.map((d) => h('i', { title: `${d.date}: ${format(d.amount)}`, style: `height: ${(d.amount / most) * 100}%` }))),
      `${format(days.at(-1).amount)} today (UTC)`));
}
